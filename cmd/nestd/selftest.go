package main

import (
	"errors"
	"fmt"
	"io"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"nestd/internal/gcp"
	"nestd/internal/selftest"
)

func selftestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "selftest --project PROJECT",
		Short: "Prove that nestd works in your project, on temporary resources",
		Long: "Selftest makes a temporary topic, subscription and dataset, runs the daemon through a restart, and reads every\n" +
			"value back. It then tries what nestd assumes of Google's services, and prints held or FAILED for each, with what\n" +
			"follows. It removes all that it made, after Ctrl-C too, and touches nothing else.",
		Example: "  nestd selftest --project my-project\n  nestd selftest --project my-project --location EU --bucket gs://my-bucket",
		Args:    cobra.NoArgs,
	}
	var o selftest.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Project, "project", "", "the `id` of the project to test, which pays for it")
	flags.StringVar(&o.Location, "location", "", "the `location` of the temporary dataset (default: BigQuery's)")
	flags.StringVar(&o.Bucket, "bucket", "", "keep the state under a temporary prefix of this `gs://BUCKET`, and test the bucket too")
	flags.DurationVar(&o.Timeout, "timeout", 3*time.Minute, "the longest `time` that one check may take")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.Project == "" {
			return errors.New("give --project with the id of the project to test")
		}
		if o.Timeout <= 0 {
			return errors.New("--timeout must be above zero")
		}
		signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP) // so that the resources are removed when a reader or a terminal goes away
		out, verdicts := cmd.OutOrStdout(), map[selftest.Verdict]int{}
		o.Endpoints = gcp.FromEnv()
		o.Progress = func(line string) { fmt.Fprintln(out, line) }
		o.Report = func(r selftest.Result) {
			verdicts[r.Verdict]++
			printResult(out, r)
		}
		if err := selftest.Run(cmd.Context(), o); err != nil {
			return err
		}
		fmt.Fprintf(out, "%d held, %d failed, %d unknown, %d skipped\n",
			verdicts[selftest.Held], verdicts[selftest.Failed], verdicts[selftest.Unknown], verdicts[selftest.Skipped])
		if verdicts[selftest.Failed]+verdicts[selftest.Unknown] > 0 {
			return errors.New("not every check held; each one above says what was seen")
		}
		return nil
	}
	return cmd
}

func printResult(out io.Writer, r selftest.Result) {
	const margin = "         "
	fmt.Fprintf(out, "%-8s %s: %s\n", r.Verdict, r.Name, r.Claim)
	if r.Detail != "" {
		fmt.Fprintln(out, margin+r.Detail)
	}
	if r.Follows != "" {
		fmt.Fprintln(out, margin+"So "+r.Follows)
	}
}
