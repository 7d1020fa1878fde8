package selftest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/internal/query"
	"nestd/window/bucket"
	"nestd/window/bucket/gcs"
)

// sandbox is the temporary resources of one run, which share a random name, and the clients that reach them.
type sandbox struct {
	Options
	name string // of the topic, the subscription, the dataset and the prefix

	topics        *pubsub.TopicAdminClient
	subscriptions *pubsub.SubscriptionAdminClient
	rest          *bq.Service
	jobs          *query.Jobs
	objects       *gcs.Prefix // nil without a bucket
	prefix        bucket.Location
	state         string // the daemon's

	made    []resource
	closers []func() error
}

// newSandbox checks the options and makes the clients. It calls no service.
func newSandbox(ctx context.Context, o Options) (_ *sandbox, err error) {
	b := &sandbox{Options: o, name: "nestd_selftest_" + strings.ToLower(rand.Text()[:12]), state: "unused"}
	if _, _, err := b.config(eventsTable); err != nil {
		return nil, fmt.Errorf("%q is not a project id; use the id, not the display name", o.Project)
	}
	if o.Bucket != "" {
		b.prefix, err = bucket.ParseURL(o.Bucket)
		if err != nil {
			return nil, err
		}
		b.prefix.Prefix = path.Join(b.prefix.Prefix, b.name)
	}
	if err := b.connect(context.WithoutCancel(ctx)); err != nil { // the clients outlive an interrupt, to clean up
		return nil, errors.Join(err, b.remove(ctx))
	}
	return b, nil
}

func (b *sandbox) connect(ctx context.Context) (err error) {
	if b.rest, err = b.Endpoints.REST(ctx); err != nil {
		return err
	}
	b.jobs = &query.Jobs{Service: b.rest, Project: b.Project, Location: b.Location, Purpose: "selftest"}
	if b.topics, err = pubsub.NewTopicAdminClient(ctx, b.Endpoints.PubSubOptions()...); err != nil {
		return gcp.SignInError(err)
	}
	b.closers = append(b.closers, b.topics.Close)
	if b.subscriptions, err = pubsub.NewSubscriptionAdminClient(ctx, b.Endpoints.PubSubOptions()...); err != nil {
		return gcp.SignInError(err)
	}
	b.closers = append(b.closers, b.subscriptions.Close)
	if b.Bucket == "" {
		return nil
	}
	if b.objects, err = gcs.Open(ctx, b.prefix, b.Endpoints.BucketOptions()...); err != nil {
		return err
	}
	b.closers = append(b.closers, b.objects.Close)
	return nil
}

func (b *sandbox) topic() string        { return "projects/" + b.Project + "/topics/" + b.name }
func (b *sandbox) subscription() string { return "projects/" + b.Project + "/subscriptions/" + b.name }

// create makes each resource. An interrupt waits for the call under way, or its resource could appear after its removal.
func (b *sandbox) create(ctx context.Context) error {
	for _, r := range []resource{b.stateResource(), b.topicResource(), b.subscriptionResource(), b.datasetResource()} {
		if ctx.Err() != nil {
			return errors.New("interrupted before any check had run")
		}
		err := callToTheEnd(ctx, r.create)
		if alreadyExists(err) { // the name is random, so an earlier attempt made it
			err = nil
		}
		if err == nil || fault.Classify(err).Temporary() { // after an outage, it may exist
			b.made = append(b.made, r)
		}
		switch {
		case err == nil:
			b.Progress("created " + r.name)
		case fault.Classify(err) == fault.Denied:
			return fmt.Errorf("may not create %s; enable its API, and grant this account %s: %w", r.name, r.role, err)
		case fault.Classify(err) == fault.SignIn:
			return gcp.SignInError(err)
		default:
			return fmt.Errorf("cannot create %s: %w", r.name, err)
		}
	}
	return nil
}

// remove deletes what create made, whether or not ctx has ended, and closes the clients.
func (b *sandbox) remove(ctx context.Context) (left error) {
	for _, r := range slices.Backward(b.made) {
		if err := callToTheEnd(ctx, r.remove); err != nil && fault.Classify(err) != fault.Missing {
			left = errors.Join(left, fmt.Errorf("%s may be left; remove it with `%s`: %w", r.name, r.removeByHand, err))
		} else {
			b.Progress("removed " + r.name)
		}
	}
	for _, closeClient := range b.closers {
		left = errors.Join(left, closeClient())
	}
	return left
}

// callToTheEnd retries a call for up to a minute, and ignores the end of ctx.
func callToTheEnd(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	return fault.Retry(ctx, call)
}

func alreadyExists(err error) bool {
	rest, ok := errors.AsType[*googleapi.Error](err)
	return ok && rest.Code == http.StatusConflict || status.Code(err) == codes.AlreadyExists
}

// table gives the name of one of the dataset's tables, quoted for SQL. The project's id has been checked.
func (b *sandbox) table(name string) string { return "`" + b.Project + "." + b.name + "." + name + "`" }

// query gives each row of a result as its cells, joined by spaces.
func (b *sandbox) query(ctx context.Context, sql string) (lines []string, err error) {
	err = b.jobs.Run(ctx, sql, func(row query.Row) error {
		lines = append(lines, strings.Join(row, " "))
		return nil
	})
	return lines, err
}

// expect runs a query, and returns a contradiction unless its rows are those wanted. what describes the rows.
func (b *sandbox) expect(ctx context.Context, what, sql string, want ...string) error {
	got, err := b.query(ctx, sql)
	if err == nil && !slices.Equal(got, want) {
		return contradictionf("%s: got %q, want %q", what, got, want)
	}
	return err
}
