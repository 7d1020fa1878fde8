package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"nestd/internal/daemon"
	"nestd/internal/gcp"
)

func drainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Write all that a state holds, then exit",
		Long: "Write all that a state holds, then exit. It uses the config saved in the state, reads no subscription, and\n" +
			"can be interrupted and run again. A directory's daemon must be stopped first; a bucket's stands by meanwhile.",
		Example: "  nestd drain --state /var/lib/nestd\n  nestd drain --state gs://acme-nestd/state\n  nestd drain --config nestd.yaml --pipeline taxi",
		Args:    cobra.NoArgs,
	}
	file, pipeline := configFlag(cmd), pipelineFlag(cmd)
	var drain daemon.Drain
	cmd.Flags().StringVar(&drain.State, "state", "", "the state's `place`, a directory or gs://BUCKET/PREFIX; the default is the config's")
	cmd.Flags().StringVar(&drain.Table, "table", "", "write to the table of this `name` in the same dataset, if the pipeline's own cannot take the rows")
	showRefusalsFlag(cmd, &drain.ShowRefusals)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if drain.State == "" {
			if drain.State, err = stateOf(file, errNothingToDrain); err != nil {
				return err
			}
		}
		drain.Pipeline, drain.Endpoints, drain.Log = *pipeline, gcp.FromEnv(), newLog(cmd.ErrOrStderr())
		done, err := drain.Run(cmd.Context())
		for _, d := range done {
			if d.Received == 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "%s: nothing was held\n", d.Pipeline)
				continue
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %d held = %d written + %d duplicates + %d dead; %d rows in %s\n",
				d.Pipeline, d.Received, d.Written, d.Duplicates, d.Dead, d.Rows, d.Table)
		}
		return err
	}
	return cmd
}

var errNothingToDrain = errors.New("the config has state: none, which leaves nothing to drain; give --state DIR if it had a directory before")

// stateOf gives the config's state, or the error stateless if it has none.
func stateOf(file *daemon.File, stateless error) (string, error) {
	if file.Path == "" {
		return "", errors.New("no state; give --state DIR, --state gs://BUCKET/PREFIX or --config FILE")
	}
	cfg, err := file.Load()
	if err != nil {
		return "", err
	} else if cfg.Stateless() {
		return "", stateless
	}
	return cfg.State, nil
}
