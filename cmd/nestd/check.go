package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/internal/live"
	"nestd/proto"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate a config, and print its SQL, schema or .proto",
		Long: "Check validates a config without calling any service. With --live it also tries the state's directory or bucket, and each\n" +
			"pipeline's subscription, tables, views and permissions, as whoever runs it; that changes nothing and takes no message.",
		Example: `  nestd check --config nestd.yaml
  nestd check --config nestd.yaml --live
  nestd check --config nestd.yaml --print schema > schema.json
  nestd check --config nestd.yaml --print convert --from analytics.flat_trips`,
		Args: cobra.NoArgs,
	}
	file, pipeline := configFlag(cmd), pipelineFlag(cmd)
	what := cmd.Flags().String("print", "", "print `what`: ddl, schema, proto, views, compact, convert or dbt")
	from := cmd.Flags().String("from", "", "the flat `table` that --print convert nests")
	isLive := cmd.Flags().Bool("live", false, "try the services and the state too, and print the fix for each failure")
	cmd.MarkFlagsMutuallyExclusive("live", "print")
	_ = cmd.RegisterFlagCompletionFunc("print", cobra.FixedCompletions(artifacts, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, layouts, err := loadLayouts(file, *pipeline)
		if err != nil {
			return err
		}
		if *what != "" {
			return printArtifact(cmd.OutOrStdout(), *what, layouts, *from)
		}
		if *isLive {
			return checkLive(cmd.Context(), cmd.OutOrStdout(), cfg, layouts)
		}
		for _, l := range layouts {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: valid; reads %s, writes %s\n", l.Pipeline.Name, l.Pipeline.Subscription, l.Pipeline.Table)
		}
		return nil
	}
	return cmd
}

func checkLive(ctx context.Context, out io.Writer, cfg *config.Config, layouts []*proto.Layout) error {
	verdicts := map[live.Verdict]int{}
	checker := live.Checker{Config: cfg, Endpoints: gcp.FromEnv(), Report: func(f live.Finding) {
		verdicts[f.Verdict]++
		fmt.Fprintln(out, f)
	}}
	fmt.Fprintln(out, "state")
	checker.State(ctx)
	for _, l := range layouts {
		fmt.Fprintln(out, "pipeline", l.Pipeline.Name)
		checker.Pipeline(ctx, l)
	}
	fmt.Fprintf(out, "%d ok, %d warned, %d failed\n", verdicts[live.OK], verdicts[live.Warn], verdicts[live.Fail])
	if verdicts[live.Fail] > 0 {
		return errors.New("the live check failed; each FAIL above gives its fix")
	}
	return nil
}
