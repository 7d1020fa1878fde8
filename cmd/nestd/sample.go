package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"nestd/internal/gcp"
	"nestd/internal/sample"
)

func sampleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sample --topic TOPIC",
		Short: "Copy a topic's new messages to a file that init, plan, dev and backfill read",
		Long: "Sample prints a topic's new messages, one a line, with their attributes and schema. It reads them through a\n" +
			"temporary subscription that it removes, so it takes nothing from other subscribers. Ctrl-C ends it early.",
		Example: "  nestd sample --topic projects/my-project/topics/trips > sample.jsonl\n" +
			"  nestd sample --project my-project --topic trips --count 100000 --duration 1h > sample.jsonl",
		Args: cobra.NoArgs,
	}
	var o sample.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Topic, "topic", "", "the topic's `name`: projects/PROJECT/topics/TOPIC, or TOPIC with --project")
	flags.StringVar(&o.Project, "project", "", "the `project` of the temporary subscription (default: the topic's, or GOOGLE_CLOUD_PROJECT)")
	flags.IntVar(&o.Count, "count", 10000, "stop after this `number` of messages")
	flags.DurationVar(&o.Duration, "duration", time.Minute, "stop after this `time`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.Topic, o.Project, err = resolveTopic(o.Topic, o.Project); err != nil {
			return err
		}
		if o.Count < 1 || o.Duration <= 0 {
			return errors.New("--count and --duration must be above zero")
		}
		signal.Ignore(syscall.SIGPIPE) // so that the subscription is removed when a reader such as head exits
		o.Endpoints, o.Out = gcp.FromEnv(), cmd.OutOrStdout()
		o.Started = func(subscription string) {
			fmt.Fprintf(cmd.ErrOrStderr(), "Reading up to %d messages for %s, through %s\n", o.Count, o.Duration, subscription)
		}
		taken, err := sample.Take(cmd.Context(), o)
		switch {
		case err != nil:
			return err
		case taken == 0:
			return fmt.Errorf("nothing was published to %s meanwhile; a sample has only new messages, so give a longer --duration", o.Topic)
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %d messages, and removed the subscription.\n", taken)
		return nil
	}
	return cmd
}

var fullTopic = regexp.MustCompile(`^projects/([^/]+)/topics/[^/]+$`)

// resolveTopic gives the topic's full name, and the project for its subscription.
func resolveTopic(topic, project string) (_, _ string, err error) {
	if parts := fullTopic.FindStringSubmatch(topic); parts != nil {
		return topic, cmp.Or(project, parts[1]), nil
	}
	project = cmp.Or(project, os.Getenv("GOOGLE_CLOUD_PROJECT"))
	if topic == "" || project == "" || strings.Contains(topic, "/") {
		return "", "", errors.New("give --topic projects/PROJECT/topics/TOPIC, or --project PROJECT --topic TOPIC")
	}
	return "projects/" + project + "/topics/" + topic, project, nil
}
