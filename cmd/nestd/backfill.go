package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"nestd/internal/backfill"
	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/proto/spec"
)

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill [flags] FILE...",
		Short: "Write files straight into the table",
		Long: "Backfill nests the events of files, in any order, and writes them to the config's table. If it is interrupted,\n" +
			"run it again: it resumes, and repeats nothing. Files are as for init; - is standard input.",
		Example: "  nestd backfill --config nestd.yaml 'trips/*.jsonl.gz'\n" +
			"  gcloud storage cat 'gs://bucket/trips/*' | nestd backfill --config nestd.yaml -",
	}
	file, pipeline := configFlag(cmd), pipelineFlag(cmd)
	var o backfill.Options
	flags := cmd.Flags()
	flags.Int64Var(&o.MaxBad, "max-bad-records", 0, "write nothing if more than `N` records would be dead letters; -1 allows any number")
	flags.StringVar(&o.State, "state", "", "the `place`, a directory or gs://BUCKET/PREFIX, where events wait and progress is kept (default: nestd/backfill in the user's cache)")
	flags.BoolVar(&o.Again, "again", false, "write records even if an earlier backfill has")
	input := addInputFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if o.MaxBad < backfill.Unlimited {
			return errors.New("--max-bad-records takes a count, or -1 for any number")
		}
		cfg, layout, err := loadLayout(file, *pipeline)
		if err != nil {
			return err
		}
		if o.State, err = backfillState(o.State, cfg); err != nil {
			return err
		}
		if !cfg.Stateless() { // whose budget is of memory
			o.Budget = layout.Pipeline.Budget
		}
		stdin := interruptibleStdin(cmd, paths)
		defer stdin.Close()
		if o.Layout, o.Files, err = input.prepare(layout, paths, stdin, cmd.ErrOrStderr()); err != nil {
			return err
		}
		o.Paths = paths
		o.Endpoints, o.Now, o.Log = gcp.FromEnv(), time.Now(), newLog(cmd.ErrOrStderr())
		result, err := backfill.Run(cmd.Context(), o)
		if err != nil && cmd.Context().Err() != nil {
			return errors.New("interrupted; run the same command again to resume")
		} else if err == nil {
			printBackfill(cmd.OutOrStdout(), result, layout.Pipeline.Table)
		}
		return err
	}
	return cmd
}

func backfillState(dir string, cfg *config.Config) (string, error) {
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("no place for the backfill's state (%w); name a directory with --state", err)
		}
		return filepath.Join(cache, "nestd", "backfill"), nil
	}
	own, ownErr := filepath.Abs(dir)
	daemons, daemonsErr := filepath.Abs(cfg.State)
	if inside, err := filepath.Rel(daemons, own); !cfg.Stateless() && err == nil && filepath.IsLocal(inside) {
		return "", fmt.Errorf("%s is within the daemon's state; give --state another place", dir)
	}
	return dir, errors.Join(ownErr, daemonsErr)
}

// interruptibleStdin lets a signal end a wait for input. Its goroutine ends with standard input, or with the process.
func interruptibleStdin(cmd *cobra.Command, paths []string) io.ReadCloser {
	in, out := io.Pipe()
	if slices.Contains(paths, "-") {
		ctx := cmd.Context()
		stop := context.AfterFunc(ctx, func() { out.CloseWithError(ctx.Err()) })
		go func() {
			defer stop()
			_, err := io.Copy(out, cmd.InOrStdin())
			out.CloseWithError(err)
		}()
	}
	return in
}

func printBackfill(out io.Writer, r backfill.Result, table spec.Table) {
	switch {
	case r.Received == 0:
		fmt.Fprintln(out, "The input has no records.")
	case r.Earlier == r.Received:
		fmt.Fprintf(out, "Nothing to write: an earlier backfill already wrote these records to %s. --again writes them again.\n", table)
	default:
		if r.Earlier > 0 {
			fmt.Fprintf(out, "An earlier backfill already wrote %d of these records; they count as duplicates.\n", r.Earlier)
		}
		fmt.Fprintf(out, "Wrote %d rows to %s.\n", r.Rows, table)
	}
	if r.Loaded > 0 {
		fmt.Fprintf(out, "%d events were too old for the Write API, and went through load jobs.\n", r.Loaded)
	}
	if r.Dead > 0 {
		fmt.Fprintf(out, "Dead letters are in %s; `nestd dead list` shows why.\n", table.With(spec.DeadSuffix))
	}
	fmt.Fprintln(out, r)
}
