package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"nestd/internal/daemon"
	"nestd/internal/gcp"
)

func flushCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flush",
		Short: "Write the open windows now",
		Long: "Have the running daemon close and write the windows that are open now, and wait until they are in their tables.\n" +
			"The daemon goes on running. If it is stopped, this command writes them itself, as drain does.",
		Example: "  nestd flush --config nestd.yaml\n  nestd flush --state gs://acme-nestd/state --pipeline taxi",
		Args:    cobra.NoArgs,
	}
	file, pipeline := configFlag(cmd), pipelineFlag(cmd)
	newClient := clientFlags(cmd, "the state's `place`, a directory or gs://BUCKET/PREFIX; the default is the config's")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := newClient(*pipeline)
		if err == nil && client.State == "" {
			client.State, err = stateOf(file, errors.New("a daemon with state: none cannot be reached; stop it with SIGTERM, which writes its windows"))
		}
		if err != nil {
			return err
		}
		flushed, err := client.Flush(cmd.Context())
		for _, f := range flushed {
			if t := f.Totals; t.Written+t.Duplicates+t.Dead == 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: nothing was held\n", f.Pipeline)
			} else {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: %d written + %d duplicates + %d dead; %d rows in %s\n", f.Pipeline, t.Written, t.Duplicates, t.Dead, t.Rows, f.Table)
			}
		}
		return err
	}
	return cmd
}

// clientFlags adds --state and --timeout to a command that asks something of a daemon.
func clientFlags(cmd *cobra.Command, stateUsage string) func(pipeline string) (daemon.Client, error) {
	state := cmd.Flags().String("state", "", stateUsage)
	timeout := cmd.Flags().Duration("timeout", 30*time.Minute, "give up if the work on the state takes longer than this `duration`")
	return func(pipeline string) (daemon.Client, error) {
		if *timeout <= 0 {
			return daemon.Client{}, errors.New("--timeout must be more than 0")
		}
		return daemon.Client{State: *state, Pipeline: pipeline, Timeout: *timeout, Endpoints: gcp.FromEnv(), Log: newLog(cmd.ErrOrStderr())}, nil
	}
}
