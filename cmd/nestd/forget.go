package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"nestd/internal/files"
	"nestd/internal/forget"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window/bucket"
)

func forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget [COLUMN=VALUE...]",
		Short: "Erase entities from the state, the table and the dead letters",
		Long: "Erase an entity, given by a value for each key column, or a file of entities, on all days.\n" +
			"The daemon may be running or stopped. The command can be interrupted and repeated.",
		Example: "  nestd forget --config nestd.yaml customer=17850 --dry-run\n  nestd forget --config nestd.yaml --file customers.csv",
	}
	file, pipeline := configFlag(cmd), pipelineFlag(cmd)
	lists := cmd.Flags().StringArray("file", nil, "a CSV or JSON `file` with the key's columns, and an entity in each record; - reads standard input")
	dryRun := cmd.Flags().Bool("dry-run", false, "count what would be erased, and erase nothing")
	newClient := clientFlags(cmd, "the state's `place`, if it is not the config's; none erases from BigQuery alone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, layout, err := loadLayout(file, *pipeline)
		if err != nil {
			return err
		}
		job := forget.Job{Layout: layout, DryRun: *dryRun, Project: cfg.Project}
		if job.Entities, err = entitiesOf(cmd, layout, args, *lists); err != nil {
			return err
		}
		if job.Client, err = newClient(layout.Pipeline.Name); err != nil {
			return err
		}
		job.Client.State = cmp.Or(job.Client.State, cfg.State)
		if job.Client.State == "none" {
			job.Client.State = ""
		}
		report, err := job.Run(cmd.Context())
		if err != nil {
			return fmt.Errorf("%w; the command can be run again", err)
		}
		printForgotten(cmd.OutOrStdout(), job, report)
		return nil
	}
	return cmd
}

func entitiesOf(cmd *cobra.Command, layout *proto.Layout, args, lists []string) ([]proto.Entity, error) {
	switch {
	case len(layout.Key) == 0:
		return nil, fmt.Errorf("pipeline %s has no key, and so no entities", layout.Pipeline.Name)
	case len(args) > 0 == (len(lists) > 0):
		return nil, errors.New("give either one entity as COLUMN=VALUE for each key column, or --file")
	case len(lists) > 0:
		return forget.ReadEntities(layout, lists, files.Options{Stdin: cmd.InOrStdin(), Stderr: cmd.ErrOrStderr()})
	}
	entity, err := forget.ParseEntity(layout, args)
	return []proto.Entity{entity}, err
}

func printForgotten(out io.Writer, job forget.Job, r forget.Report) {
	p, state := job.Layout.Pipeline, job.Client.State
	entities := "1 entity"
	if len(job.Entities) > 1 {
		entities = fmt.Sprint(len(job.Entities), " entities")
	}
	if job.DryRun {
		fmt.Fprintf(out, "%s: a dry run for %s would erase\n", p.Name, entities)
	} else {
		fmt.Fprintf(out, "%s: erased, of %s,\n", p.Name, entities)
	}
	if state != "" {
		fmt.Fprintf(out, "  %d held events and %d remembered ids from %s\n", r.State.Events, r.State.IDs, state)
	}
	fmt.Fprintf(out, "  %d rows from %s\n  %d dead letters from %s\n", r.Rows, p.Table, r.DeadLetters, p.Table.With(spec.DeadSuffix))
	if r.Unreadable > 0 {
		fmt.Fprintf(out, "\n%d other dead letters have no key that can be read. Look at them with `nestd dead list --data`.\n", r.Unreadable)
	}
	if state == "" {
		fmt.Fprintln(out, "\nNo state was erased. Events that a daemon holds now will still be written: run this again once they are.")
	}
	fmt.Fprint(out, `
Google still keeps:
  - the deleted rows, for the dataset's time travel (2 to 7 days) and then 7 days of fail-safe;
  - the key's values, in the text of these queries, in the project's job history and audit logs;
  - the messages, while Pub/Sub retains them; one that is delivered again is written again;
`)
	if bucket.IsURL(state) {
		fmt.Fprintln(out, "  - the state's deleted objects, if the bucket has soft delete (7 days by default) or versioning;")
	}
	fmt.Fprintln(out, "  - any snapshots, copies and exports of the tables or of the state.")
}
