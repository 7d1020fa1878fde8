package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/goleak"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"nestd/ingest/table"
	"nestd/internal/config"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/broker"
	"nestd/internal/local/cloudstorage"
	"nestd/internal/local/warehouse"
	"nestd/proto"
	"nestd/window"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreCurrent()) }

// site is a deployment in good order, until a test spoils it.
type site struct {
	state, fields, maxAge string
	topic                 *pb.Topic
	subscription          *pb.Subscription
	noDataset             bool
	tables                map[string]*bq.Table
	bytesRead             func(query string) int64
	viewError             error
	bucket                cloudstorage.Settings
	spoil                 func(*broker.Subscription, *warehouse.Warehouse)
}

func (s *site) load(t *testing.T) (*config.Config, *proto.Layout) {
	cfg, err := config.Parse("test", fmt.Appendf(nil, `{project: test, state: %q, pipelines: {main: {subscription: sales, table: shop.sales,
		time: at, arrays: {items: {fields: {%s}}}, window: {max_age: %s}}}}`, s.state, s.fields, s.maxAge), nil)
	if err != nil {
		t.Fatal(err)
	}
	layout, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	if err != nil {
		t.Fatal(err)
	}
	return cfg, layout
}

func newSite(t *testing.T) *site {
	s := &site{state: t.TempDir(), fields: "n: INT64", maxAge: "26h", topic: &pb.Topic{Name: "projects/test/topics/sales"}}
	s.subscription = &pb.Subscription{
		Name: "projects/test/subscriptions/sales", Topic: s.topic.Name, RetainAckedMessages: true, ExpirationPolicy: &pb.ExpirationPolicy{},
	}
	_, layout := s.load(t)
	s.tables = map[string]*bq.Table{"sales": table.Definition(layout), "sales_dead": table.DeadDefinition(layout)}
	s.bytesRead = func(string) int64 { return 0 }
	s.spoil = func(*broker.Subscription, *warehouse.Warehouse) {}
	return s
}

// check also makes sure that the checks leave no trace.
func (s *site) check(t *testing.T) (findings []Finding) {
	cloud, err := local.Start(local.Options{BigQuery: warehouse.Options{Querier: func(_ context.Context, q warehouse.Query) (warehouse.Result, error) {
		if !q.DryRun {
			t.Errorf("a query ran: %s", q.SQL)
		}
		return warehouse.Result{Statistics: bq.JobStatistics2{TotalBytesProcessed: s.bytesRead(q.SQL)}}, s.viewError
	}}})
	if err != nil {
		t.Fatal(err)
	}
	defer cloud.Close()
	t.Setenv("GCE_METADATA_HOST", cloud.GRPCAddr)
	topicErr := cloud.PubSub.CreateTopic(s.topic)
	subscription, err := cloud.PubSub.CreateSubscription(s.subscription)
	err = errors.Join(topicErr, err, cloud.PubSub.Publish(t.Context(), s.topic.Name, &pb.PubsubMessage{Data: []byte("{}")}))
	if !s.noDataset {
		err = errors.Join(err, cloud.BigQuery.CreateDataset("test", "shop"))
		for name, definition := range s.tables {
			definition.TableReference = &bq.TableReference{ProjectId: "test", DatasetId: "shop", TableId: name}
			err = errors.Join(err, cloud.BigQuery.CreateTable(definition))
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	s.spoil(subscription, cloud.BigQuery)
	footprint := func() (marks []string) {
		marks, _ = filepath.Glob(filepath.Join(s.state, "*"))
		for _, name := range cloud.BigQuery.Tables() {
			marks = append(marks, name+cloud.BigQuery.Table(name).Etag)
		}
		return append(marks, fmt.Sprint(subscription.Stats(), cloud.BigQuery.Stats(), cloud.Bucket.Calls(cloudstorage.Put)))
	}

	before := footprint()
	cfg, layout := s.load(t)
	endpoints := gcp.Endpoints{PubSub: cloud.GRPCAddr, BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr, Buckets: cloud.RESTURL}
	checker := Checker{cfg, endpoints, func(f Finding) { findings = append(findings, f) }}
	cloud.Bucket.Configure(s.bucket)
	checker.State(t.Context())
	checker.Pipeline(t.Context(), layout)
	if after := footprint(); !slices.Equal(before, after) {
		t.Errorf("the checks changed\n%v to\n%v", before, after)
	}
	return findings
}

func TestFindings(t *testing.T) {
	stateless := func(s *site) { s.state, s.maxAge, s.subscription.RetainAckedMessages = "none", "30m", false }
	deny := func(permissions ...string) func(*site) {
		return func(s *site) {
			s.spoil = func(_ *broker.Subscription, w *warehouse.Warehouse) { w.Deny(permissions...) }
		}
	}
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		change func(*site)
		worst  Verdict
		says   string
	}{
		"all in order": {func(*site) {}, OK, "view sales_daily passes a dry run"},
		"stateless":    {stateless, OK, "unacked messages are retained for 7d"},

		"no subscription":      {func(s *site) { s.subscription.Name += "-2" }, Fail, "gcloud pubsub subscriptions create"},
		"push":                 {func(s *site) { s.subscription.PushConfig = &pb.PushConfig{PushEndpoint: "http://127.0.0.1/"} }, Fail, "a pull subscription of its own"},
		"detached":             {func(s *site) { s.subscription.Detached = true }, Fail, "lost its topic"},
		"ordered":              {func(s *site) { s.subscription.EnableMessageOrdering = true }, OK, "nestd can use"},
		"ordered in memory":    {func(s *site) { stateless(s); s.subscription.EnableMessageOrdering = true }, Fail, "without ordering"},
		"acked are not kept":   {func(s *site) { s.subscription.RetainAckedMessages = false }, Fail, "--message-retention-duration 7d --retain-acked-messages"},
		"retention is short":   {func(s *site) { s.maxAge = "7d" }, Fail, "--message-retention-duration 9d"},
		"no retention will do": {func(s *site) { s.maxAge = "40d" }, Fail, "max_age below 31d"},
		"short in memory": {func(s *site) {
			stateless(s)
			s.subscription.MessageRetentionDuration = durationpb.New(10 * time.Minute)
		}, Fail, "could expire"},
		"the topic retains": {func(s *site) {
			s.subscription.RetainAckedMessages, s.topic.MessageRetentionDuration = false, durationpb.New(2*day)
		}, OK, "retained for 2d"},
		"expires":      {func(s *site) { s.subscription.ExpirationPolicy = nil }, Warn, "--expiration-period never"},
		"dead letters": {func(s *site) { s.subscription.DeadLetterPolicy = &pb.DeadLetterPolicy{} }, Warn, "--clear-dead-letter-policy"},
		"exactly once": {func(s *site) { s.subscription.EnableExactlyOnceDelivery = true }, Warn, "--no-enable-exactly-once-delivery"},
		"may not pull": {func(s *site) { s.spoil = func(b *broker.Subscription, _ *warehouse.Warehouse) { b.Deny() } }, Fail, "roles/pubsub.subscriber"},

		"no bytes to price": {func(*site) {}, OK, "no query is priced"},
		"billed bytes": {func(s *site) {
			s.bytesRead = func(query string) int64 {
				return map[bool]int64{false: 2 << 20, true: 3 << 20}[strings.Contains(query, "WITH")]
			}
		}, OK, "(the sum of n) reads at most: table 2.0 MiB, _unnested 3.0 MiB, _flat 3.0 MiB, _daily 3.0 MiB"},
		"a table expires":   {func(s *site) { s.tables["sales_dead"].ExpirationTime = 4e12 }, Warn, "expiration_timestamp = NULL"},
		"partitions expire": {func(s *site) { s.tables["sales"].TimePartitioning.ExpirationMs = (30 * day).Milliseconds() }, Warn, "after 30d"},

		"no dataset":     {func(s *site) { s.noDataset = true }, Warn, "bq mk --dataset"},
		"no tables":      {func(s *site) { s.tables = nil }, Warn, "sales_dead does not exist"},
		"a new column":   {func(s *site) { s.fields, s.viewError = "n: INT64, m: BOOL", errors.New("no m") }, Warn, "once nestd has added items.m"},
		"another type":   {func(s *site) { s.fields = "n: STRING" }, Fail, "column items.n is INT64"},
		"a foreign view": {func(s *site) { s.tables["sales_flat"] = &bq.Table{} }, Fail, "rename or drop it"},
		"a broken view":  {func(s *site) { s.viewError = errors.New("no partition filter") }, Fail, "no partition filter"},
		"may not append": {deny(warehouse.TablesUpdateData), Fail, "updateData is missing on sales_dead"},
		"may not widen":  {deny(warehouse.TablesUpdate), Fail, "GRANT `roles/bigquery.dataEditor` ON SCHEMA `test.shop`"},
		"may not query":  {deny(warehouse.JobsCreate), Warn, "roles/bigquery.jobUser"},
		"may do nothing": {deny(), Fail, "roles/bigquery.dataEditor"},
		"an outage":      {func(s *site) { s.spoil = func(_ *broker.Subscription, w *warehouse.Warehouse) { w.Down() } }, Fail, tryAgain},

		"no directory":    {func(s *site) { s.state += "/a/b" }, Warn, "nestd will create it"},
		"state is a file": {func(s *site) { s.state = file }, Fail, "cannot write in"},
		"a stray store": {func(s *site) {
			store, err := window.Open(window.Options{Dir: s.state + "/old"})
			if err != nil || store.Close() != nil {
				t.Error("cannot make a store:", err)
			}
		}, Warn, "--pipeline old"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.change(s)
			expectFindings(t, s.check(t), c.worst, c.says)
		})
	}
}

func expectFindings(t *testing.T, findings []Finding, wantWorst Verdict, says string) {
	t.Helper()
	worst, text := OK, ""
	for _, f := range findings {
		if f.Verdict == Fail || worst == OK {
			worst = f.Verdict
		}
		text += f.String() + "\n"
	}
	if worst != wantWorst || !strings.Contains(text, says) {
		t.Errorf("want %s at worst, and %q; got\n%s", wantWorst, says, text)
	}
}
