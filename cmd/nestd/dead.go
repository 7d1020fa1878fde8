package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/dead"
	"nestd/internal/gcp"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

func deadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "dead",
		Short:   "List and replay dead letters",
		Example: "  nestd dead list --config nestd.yaml --since 2h\n  nestd dead replay --config nestd.yaml --reason bad_value",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(deadListCommand(), deadReplayCommand())
	return cmd
}

func deadListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Count dead letters by reason, and show the newest",
		Example: `  nestd dead list --config nestd.yaml --since 2h
  nestd dead list --config nestd.yaml --reason 'field fare' --data --limit 3
  nestd dead list --config nestd.yaml --reason bad_day --json --data | jq -r .data > old.jsonl`,
		Args: cobra.NoArgs,
	}
	choice, flags := letterFlags(cmd), cmd.Flags()
	limit := flags.Uint("limit", 10, "show this `many` of the newest; 0 shows all, as --json does unless this is given")
	asJSON := flags.Bool("json", false, "print each letter as a line of JSON, and no summary")
	data := flags.Bool("data", false, "show each event's data and its message's attributes too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		box, layout, filter, err := choice.open(cmd.Context())
		if err != nil {
			return err
		}
		printer := dead.Printer{Out: cmd.OutOrStdout(), Zone: layout.Zone, Data: *data}
		filter.Data, filter.Newest = *data, true
		if !*asJSON || flags.Changed("limit") {
			filter.Limit = int(*limit)
		}
		if *asJSON {
			return box.Each(cmd.Context(), filter, printer.JSON)
		}
		return listLetters(cmd.Context(), box, filter, printer, layout.Pipeline)
	}
	return cmd
}

func listLetters(ctx context.Context, box *dead.Box, filter sql.DeadFilter, printer dead.Printer, p *spec.Pipeline) error {
	counts, err := box.Summary(ctx, filter)
	if err != nil {
		return err
	}
	var total int64
	for _, c := range counts {
		total += c.Number
	}
	fmt.Fprintf(printer.Out, "%s: matching letters in %s: %d\n", p.Name, p.Table.With(spec.DeadSuffix), total)
	if err := printer.Counts(counts); err != nil || total == 0 {
		return err
	}
	fmt.Fprintln(printer.Out, "\nThe newest:")
	return box.Each(ctx, filter, printer.Text)
}

func deadReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay",
		Short: "Write the dead letters that the config now takes",
		Long: "Replay reads each letter's data under the config as it is now, and writes the events that the table lacks.\n" +
			"It deletes the letters that it has written. It can run beside the daemon, and be interrupted and repeated; run one at a time.",
		Example: `  nestd dead replay --config nestd.yaml
  nestd dead replay --config nestd.yaml --reason bad_value --since 2026-03-01 --until '2026-03-02 06:00'`,
		Args: cobra.NoArgs,
	}
	choice := letterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		box, layout, filter, err := choice.open(cmd.Context())
		if err != nil {
			return err
		}
		report, err := box.Replay(cmd.Context(), filter, newLog(cmd.ErrOrStderr()))
		if err != nil {
			return fmt.Errorf("the replay stopped after writing %d events, and can be run again: %w", report.Written, err)
		}
		return printReplay(dead.Printer{Out: cmd.OutOrStdout()}, report, layout.Pipeline)
	}
	return cmd
}

func printReplay(printer dead.Printer, r dead.Report, p *spec.Pipeline) error {
	if r.Still > 0 {
		fmt.Fprintln(printer.Out, "Still dead:")
	}
	if err := printer.Counts(r.Reasons); err != nil {
		return err
	}
	if r.Rows > 0 {
		fmt.Fprintf(printer.Out, "Rows added to %s: %d. `nestd compact --from %s --to %s` merges them with their entities' others.\n",
			p.Table, r.Rows, proto.Date(r.Days.First).Format(time.DateOnly), proto.Date(r.Days.Last).Format(time.DateOnly))
	}
	if r.Cleared > 0 {
		fmt.Fprintf(printer.Out, "Dead letters deleted, since the table has their events: %d.\n", r.Cleared)
	}
	_, err := fmt.Fprintf(printer.Out, "%s: %d letters held %d events = %d written + %d already in the table + %d skipped + %d still dead\n",
		p.Name, r.Letters, r.Events(), r.Written, r.Present, r.Skipped, r.Still)
	return err
}

// letterChoice is the flags that choose dead letters.
type letterChoice struct {
	file                 *daemon.File
	pipeline             *string
	reason, since, until string
}

func letterFlags(cmd *cobra.Command) *letterChoice {
	c := &letterChoice{file: configFlag(cmd), pipeline: pipelineFlag(cmd)}
	var causes []string
	for _, cause := range proto.Causes {
		causes = append(causes, string(cause))
	}
	cmd.Flags().StringVar(&c.reason, "reason", "", "only letters of this cause, such as bad_value, or with this `text` in their reason")
	cmd.Flags().StringVar(&c.since, "since", "", "only letters made from this `time` on: an age such as 2h or 7d, or a date or time in the pipeline's timezone")
	cmd.Flags().StringVar(&c.until, "until", "", "only letters made before this `time`; a date means its start")
	_ = cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(causes, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return c
}

func (c *letterChoice) open(ctx context.Context) (_ *dead.Box, _ *proto.Layout, filter sql.DeadFilter, _ error) {
	cfg, layout, err := loadLayout(c.file, *c.pipeline)
	if err != nil {
		return nil, nil, filter, err
	}
	if filter, err = c.filter(time.Now(), layout.Zone); err != nil {
		return nil, nil, filter, err
	}
	box, err := dead.Open(ctx, gcp.FromEnv(), cfg.Project, layout.Pipeline)
	return box, layout, filter, err
}

func (c *letterChoice) filter(now time.Time, zone *time.Location) (f sql.DeadFilter, err error) {
	if cause := proto.Cause(strings.ToLower(strings.TrimSpace(c.reason))); slices.Contains(proto.Causes, cause) {
		f.Causes = []proto.Cause{cause}
	} else {
		f.Reason = c.reason
	}
	if f.Since, err = parseTimeFlag("--since", c.since, now, zone); err != nil {
		return f, err
	}
	if f.Until, err = parseTimeFlag("--until", c.until, now, zone); err == nil && !f.Until.IsZero() && !f.Since.Before(f.Until) {
		err = errors.New("--since is not before --until, so no letter could match; for one day, give --until the day after")
	}
	return f, err
}

// parseTimeFlag reads an age, or any spelling that an event's time may have. It gives the zero time for "".
func parseTimeFlag(flag, text string, now time.Time, zone *time.Location) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := config.ParseDuration(text); err == nil {
		return now.Add(-age), nil
	}
	wire, err := value.NewParser(value.Spec{Type: value.Timestamp, Zone: zone}).Append(nil, value.Token{Kind: value.KindString, Text: []byte(text)})
	if err != nil {
		return time.Time{}, fmt.Errorf("%s %q is not an age or a time with one meaning; write it like 2h, 7d, 2026-03-01 or '2026-03-01 14:30'", flag, text)
	}
	micros, _ := protowire.ConsumeVarint(wire)
	return time.UnixMicro(int64(micros)), nil
}
