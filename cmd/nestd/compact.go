package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"nestd/internal/compact"
	"nestd/internal/gcp"
	"nestd/internal/sql"
)

func compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "compact",
		Short: "Merge each entity's rows of a day into one",
		Long: "Compact runs one MERGE for each day on which an entity has several rows, and rewrites only those entities.\n" +
			fmt.Sprintf("By default it looks at today and the %d days before. It is safe to repeat, and to run beside the daemon.", compact.RecentDays),
		Example: `  nestd compact --config nestd.yaml
  nestd compact --config nestd.yaml --from 2026-01-01 --to 2026-03-31 --dry-run`,
		Args: cobra.NoArgs,
	}
	file, pipeline, flags := configFlag(cmd), pipelineFlag(cmd), cmd.Flags()
	var day, from, to time.Time
	flags.Var((*dateFlag)(&day), "day", "only this day, as YYYY-MM-DD")
	flags.Var((*dateFlag)(&from), "from", "the first day")
	flags.Var((*dateFlag)(&to), "to", "the last day (default: today)")
	dryRun := flags.Bool("dry-run", false, "count the rows and estimate the cost, but change nothing")
	cmd.MarkFlagsMutuallyExclusive("day", "from")
	cmd.MarkFlagsMutuallyExclusive("day", "to")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if from.IsZero() && !to.IsZero() {
			return errors.New("--to needs --from; for a single day, use --day")
		}
		cfg, layouts, err := loadLayouts(file, *pipeline)
		if err != nil {
			return err
		}
		service, err := gcp.FromEnv().REST(cmd.Context())
		if err != nil {
			return err
		}
		var failures error // one pipeline's does not keep the others from being compacted
		for _, l := range layouts {
			recent := compact.Recent(l, time.Now())
			days := compact.Days{First: cmp.Or(day, from, recent.First), Last: cmp.Or(day, to, recent.Last)}
			compactor := &compact.Compactor{BigQuery: service, Project: cfg.Project, Layout: l, DryRun: *dryRun}
			if err := runCompactor(cmd.Context(), cmd.OutOrStdout(), compactor, days); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", l.Pipeline.Name, err))
			}
		}
		return failures
	}
	return cmd
}

func runCompactor(ctx context.Context, out io.Writer, c *compact.Compactor, days compact.Days) error {
	name, first, last := c.Layout.Pipeline.Name, days.First.Format(time.DateOnly), days.Last.Format(time.DateOnly)
	if days.First.After(days.Last) {
		return fmt.Errorf("--from %s is after the last day, %s; give a later --to", first, last)
	}
	merged := 0
	billed, err := c.Run(ctx, days, func(m compact.Merge) {
		merged++
		fmt.Fprintf(out, "%s %s: %s\n", name, m.Before.Day.Format(time.DateOnly), describeMerge(m, c.DryRun))
	})
	if err == nil {
		fmt.Fprintf(out, "%s %s to %s: days in need of merging: %d; %s billed in all\n", name, first, last, merged, humanize.IBytes(uint64(billed)))
	}
	return err
}

func describeMerge(m compact.Merge, dryRun bool) string {
	before, bytes := humanize.Comma(m.Before.Rows), humanize.IBytes(uint64(m.Bytes))
	if dryRun {
		return fmt.Sprintf("%s rows; entities with several: %s; merging would bill up to %s", before, humanize.Comma(m.Before.Mergeable), bytes)
	}
	text := fmt.Sprintf("%s rows before, %s after; %s billed", before, humanize.Comma(m.After.Rows), bytes)
	if cut := m.After.Split - m.After.Mergeable; cut > 0 {
		text += fmt.Sprintf("; entities that stay in pieces, since one row would pass %s or overflow a sum: %s", humanize.Bytes(sql.MaxRowBytes), humanize.Comma(cut))
	}
	if m.After.Mergeable > 0 {
		text += "; entities with rows that arrived meanwhile: " + humanize.Comma(m.After.Mergeable)
	}
	return text
}

// dateFlag is a day. It is zero until set.
type dateFlag time.Time

func (d *dateFlag) Set(text string) error {
	day, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return errors.New("not a date; write it as YYYY-MM-DD")
	}
	*d = dateFlag(day)
	return nil
}

func (d *dateFlag) String() string {
	if time.Time(*d).IsZero() {
		return ""
	}
	return time.Time(*d).Format(time.DateOnly)
}

func (*dateFlag) Type() string { return "date" }
