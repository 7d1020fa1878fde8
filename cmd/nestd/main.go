// Command nestd nests flat Pub/Sub events into one BigQuery row per entity and day.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"nestd/internal/daemon"
)

func main() {
	daemon.TuneCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := profiled(func() error { return rootCommand().ExecuteContext(ctx) }); err != nil {
		if err != errLogged { //nolint:errorlint // it is never wrapped
			fmt.Fprintln(os.Stderr, "nestd:", err)
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "nestd",
		Short: "Nest flat Pub/Sub events into one BigQuery row per entity and day",
		Example: `  nestd dev                               # try it on generated taxi trips; no account needed
  nestd init events.jsonl > nestd.yaml    # write a config from your own events
  nestd plan --config nestd.yaml events.jsonl
  nestd run --config nestd.yaml`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(
		runCommand(),
		devCommand(),
		sampleCommand(),
		initCommand(),
		checkCommand(),
		selftestCommand(),
		planCommand(),
		backfillCommand(),
		compactCommand(),
		flushCommand(),
		drainCommand(),
		forgetCommand(),
		deadCommand(),
		versionCommand(),
	)
	addCompletion(root)
	return root
}
