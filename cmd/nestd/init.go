package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"nestd/internal/files"
	"nestd/internal/infer"
)

type initFlags struct {
	infer.Options
	schema, message string
}

func initCommand() *cobra.Command {
	var f initFlags
	command := &cobra.Command{
		Use:   "init [flags] FILE...",
		Short: "Write a config from sample events or a schema",
		Long: "Init prints a commented config that nests the sample, and says on standard error what it chose and saves.\n" +
			"Files are JSON, CSV, Parquet, Avro or saved Pub/Sub messages; - is standard input. Whole days make the best sample.",
		Example: "  nestd init events.jsonl.gz > nestd.yaml\n  nestd init --key company,taxi_id --time started 'trips/*.csv' > nestd.yaml\n" +
			"  nestd init --schema trip.proto > nestd.yaml",
		RunE: f.run,
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.Key, "key", nil, "the `fields` that name the entity, or none")
	flags.StringVar(&f.Time, "time", "", "the `field` with the event's time, or @publish_time")
	flags.StringVar(&f.TimeOfDay, "time-of-day", "", "the `field` with the time of day, if that of --time has only the date; or none")
	flags.StringVar(&f.TimeFormat, "time-format", "", "the strftime `format` of times that init cannot read, such as '%d.%m.%Y %H:%M'")
	flags.StringVar(&f.Zone, "timezone", "UTC", "the `zone` in which days end and times without a zone are read")
	flags.StringVar(&f.ID, "id", "", "the `field` with the event's unique id, or none")
	flags.StringVar(&f.Events, "events", "", "the `path` of the list that holds the events, or none")
	flags.StringVar(&f.schema, "schema", "", "a .proto or .avsc `file` that defines the events; a sample is then optional")
	flags.StringVar(&f.message, "message", "", "the `name` of the Protobuf message, if the schema has several")
	flags.Var(&f.DateOrder, "date-order", "the order of dates that leave it open, such as 01/02/2026")
	flags.Var(&f.Decimal, "decimal", decimalUsage)
	return command
}

func (f *initFlags) run(command *cobra.Command, paths []string) (err error) {
	stderr := command.ErrOrStderr()
	if f.schema != "" {
		if f.Schema, err = infer.ReadSchema(f.schema, f.message); err != nil {
			return err
		}
	} else if f.message != "" {
		return errors.New("--message needs --schema")
	}
	var reader *files.Reader
	if len(paths) > 0 || f.Schema == nil {
		stdin := interruptibleStdin(command, paths)
		defer stdin.Close()
		if reader, err = files.Open(paths, files.Options{Stdin: stdin, Stderr: stderr}); err != nil {
			return err
		}
		defer reader.Close()
	}
	f.Now, f.Progress = time.Now(), stderr
	if file, ok := command.InOrStdin().(*os.File); ok && term.IsTerminal(int(file.Fd())) && !slices.Contains(paths, "-") {
		f.AskOrder = func(field, example string) (infer.DateOrder, error) {
			answers := interruptibleStdin(command, []string{"-"})
			defer answers.Close()
			return askDateOrder(answers, stderr, field, example)
		}
	}
	result, err := infer.Config(command.Context(), reader, f.Options)
	if err != nil && command.Context().Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return err
	}
	if _, err := command.OutOrStdout().Write(result.YAML); err != nil {
		return err
	}
	for _, choice := range result.Choices {
		fmt.Fprintln(stderr, choice)
	}
	if reader != nil {
		fmt.Fprintln(stderr, result.Summary())
	}
	for _, warning := range result.Warnings {
		fmt.Fprintln(stderr, "warning:", warning)
	}
	return nil
}

func askDateOrder(in io.Reader, out io.Writer, field, example string) (order infer.DateOrder, err error) {
	answers := bufio.NewScanner(in)
	for {
		fmt.Fprintf(out, "In %s, does %s have the day first (dmy), the month (mdy) or the year (ymd)? ", field, example)
		if !answers.Scan() {
			return "", errors.New("no answer: give the order with --date-order dmy, mdy or ymd")
		}
		if order.Set(answers.Text()) == nil {
			return order, nil
		}
	}
}
