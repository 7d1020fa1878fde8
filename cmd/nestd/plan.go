package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/internal/plan"
)

func planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan [flags] FILE...",
		Short: "Show what each window setting would give in rows, bytes, freshness and dollars",
		Long: "Plan replays a sample in virtual time through the daemon's own code, under the configured window and others.\n" +
			"It calls no service. Files are as for init; - is standard input. Whole days make the best sample.",
		Example: "  nestd plan --config nestd.yaml events.jsonl.gz\n" +
			"  nestd plan --config nestd.yaml --events-per-day 50M --html plan.html events.jsonl.gz\n" +
			"  nestd plan --config nestd.yaml --window 2h --window max_age=6h,idle=30m --json events.jsonl.gz",
	}
	file, pipeline := configFlag(cmd), pipelineFlag(cmd)
	var o plan.Options
	input := addInputFlags(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Windows, "window", nil, "a `setting` to try, such as 1h or max_age=4h,idle=30m; repeat it for several (default: 12h to 5m)")
	flags.Func("events-per-day", "price this `traffic`, such as 2000000 or 2M", func(text string) (err error) {
		o.EventsPerDay, err = parseTraffic(text)
		return err
	})
	flags.Func("keep", "price a table that holds this `duration` of events (default: partition.expire, or 365d)", func(text string) (err error) {
		if o.Keep, err = config.ParseDuration(text); err == nil && o.Keep < 24*time.Hour {
			return errors.New("give a day or more, such as 90d")
		}
		return err
	})
	asJSON := flags.Bool("json", false, "print JSON instead of tables")
	page := flags.String("html", "", "also write a page with a chart to this `file`")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		cfg, layout, err := loadLayout(file, *pipeline)
		if err != nil {
			return err
		}
		if err := checkPage(*page); err != nil {
			return err
		}
		stdin := interruptibleStdin(cmd, paths)
		defer stdin.Close()
		layout, reading, err := input.prepare(layout, paths, stdin, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		reader, err := files.Open(paths, reading)
		if err != nil {
			return err
		}
		defer reader.Close()
		o.Layout, o.State, o.Now, o.Progress = layout, plan.StateOf(cfg.State), time.Now(), cmd.ErrOrStderr()
		report, err := plan.Run(cmd.Context(), reader, o)
		if err != nil && cmd.Context().Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		if *asJSON {
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			err = encoder.Encode(report)
		} else {
			err = report.WriteText(cmd.OutOrStdout())
		}
		if err == nil && report.Backlog.Written == 0 && len(report.DeadLetters) > 0 {
			err = fmt.Errorf("the config takes no event of the sample: %s: %s", report.DeadLetters[0].First, report.DeadLetters[0].Reason)
		}
		return errors.Join(err, writePage(*page, report))
	}
	return cmd
}

// checkPage saves the sample that `--html FILE…` with a forgotten name would overwrite.
func checkPage(path string) error {
	info, err := os.Stat(path)
	if exists := err == nil && info.Mode().IsRegular() && info.Size() > 0; exists && !strings.Contains(strings.ToLower(path), ".htm") {
		return fmt.Errorf("--html would overwrite %s; name the page, as in --html plan.html", path)
	}
	return nil
}

func writePage(path string, report *plan.Report) error {
	if path == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(path, page.Bytes(), 0o666)
}

var traffic = regexp.MustCompile(`^(\d{1,3}(?:[,_]\d{3})+|[\d.]+(?:e\+?\d+)?)([kmbg]?)$`)

func parseTraffic(text string) (int64, error) {
	const most = 1e12
	if parts := traffic.FindStringSubmatch(strings.ToLower(text)); parts != nil {
		n, err := strconv.ParseFloat(strings.NewReplacer(",", "", "_", "").Replace(parts[1]), 64)
		n *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9}[parts[2]]
		if err == nil && n >= 1 && n <= most {
			return int64(math.Round(n)), nil
		}
	}
	return 0, errors.New("give a count from 1 to 1000B, such as 2000000, 2e6 or 2M")
}
