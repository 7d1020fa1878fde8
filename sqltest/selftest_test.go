package sqltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"nestd/internal/local/cloudstorage"
	"nestd/internal/local/warehouse"
	"nestd/internal/selftest"
)

// selftest runs the checks up to the one named last, or all of them, and makes sure that nothing is left.
func (s *standIn) selftest(t *testing.T, o selftest.Options, last string) (results []selftest.Result) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	o.Project, o.Endpoints, o.Progress = "test", s.endpoints, func(string) {}
	o.Report = func(r selftest.Result) {
		results = append(results, r)
		if r.Name == last {
			interrupt()
		}
	}
	if err := selftest.Run(ctx, o); err != nil && ctx.Err() == nil {
		t.Fatal(err)
	}
	if left := slices.Concat(s.PubSub.Names(), s.BigQuery.Datasets()); len(left)+len(s.Bucket.Contents()) > 0 {
		t.Errorf("%q and %d objects are left", left, len(s.Bucket.Contents()))
	}
	return results
}

const localBucket = "gs://" + cloudstorage.Name

func TestSelftestHoldsOnServicesThatBehave(t *testing.T) {
	for _, bucket := range []string{"", localBucket} {
		results := newStandIn(t).selftest(t, selftest.Options{Bucket: bucket, Location: "EU"}, "")
		for _, r := range results {
			if r.Verdict != selftest.Held && (r.Verdict != selftest.Skipped || bucket != "") {
				t.Errorf("with bucket %q, %s is %s: %s", bucket, r.Name, r.Verdict, r.Detail)
			}
			if !slices.ContainsFunc(misbehaviours, func(m misbehaviour) bool { return m.check == r.Name }) {
				t.Errorf("no test makes %s fail", r.Name)
			}
		}
		if len(results) == 0 {
			t.Error("no check ran")
		}
	}
}

func TestEachCheckFailsOnAServiceThatMisbehaves(t *testing.T) {
	for _, m := range misbehaviours {
		t.Run(m.check+": "+m.what, func(t *testing.T) {
			s := newStandIn(t)
			m.begin(s)
			results := s.selftest(t, m.options, m.check)
			if r := results[len(results)-1]; r.Name != m.check || r.Verdict != selftest.Failed || !strings.Contains(r.Detail, m.detail) || r.Follows == "" {
				t.Errorf("got %+v, want a failure that says %q", r, m.detail)
			}
		})
	}
}

// misbehaviour is a way in which Google might differ from what nestd assumes, and the check that must notice.
type misbehaviour struct {
	check, what string
	detail      string // a part of what the check says
	begin       func(*standIn)
	options     selftest.Options
}

// on adapts a hook to messages of one type.
func on[M proto.Message](change func(M)) func(proto.Message) {
	return func(message proto.Message) {
		if m, ok := message.(M); ok {
			change(m)
		}
	}
}

func rewriteRows(rewrite func([]byte) []byte) func(*standIn) {
	return func(s *standIn) {
		s.onRequest = on(func(r *storagepb.AppendRowsRequest) {
			rows := r.GetProtoRows().GetRows().GetSerializedRows()
			for i := range rows {
				rows[i] = rewrite(rows[i])
			}
		})
	}
}

// keepFirstRuns drops each field that comes back after another has come between.
func keepFirstRuns(row []byte) (kept []byte) {
	var seen []protowire.Number
	for len(row) > 0 {
		number, _, n := protowire.ConsumeField(row)
		if i := slices.Index(seen, number); i < 0 || i == len(seen)-1 {
			kept = append(kept, row[:n]...)
			seen = slices.Compact(append(seen, number))
		}
		row = row[n:]
	}
	return kept
}

func refuseQueries(matches func(warehouse.Query) bool) func(*standIn) {
	return func(s *standIn) {
		s.onQuery = func(q *warehouse.Query) error {
			if matches(*q) {
				return errors.New("not supported")
			}
			return nil
		}
	}
}

// forgetBefore deletes the objects under a folder just before each call of a kind.
func forgetBefore(method cloudstorage.Method, folder string) func(*standIn) {
	return func(s *standIn) {
		s.Bucket.SetFaults(func(called cloudstorage.Method, _ string) cloudstorage.Fault {
			for name := range s.Bucket.Contents() {
				if called == method && strings.Contains(name, folder) {
					s.Bucket.Tamper(name, nil)
				}
			}
			return cloudstorage.None
		})
	}
}

var misbehaviours = []misbehaviour{
	{check: "pings", what: "none is answered", detail: "no answer", options: selftest.Options{Timeout: 2 * time.Second}, begin: func(s *standIn) {
		s.onRequest = on(func(r *pubsubpb.StreamingPullRequest) { r.ProtocolVersion = 0 })
	}},
	{check: "creates", what: "the condition is ignored", detail: "was told", options: selftest.Options{Bucket: localBucket}, begin: forgetBefore(cloudstorage.Put, "/creates/")},
	{check: "listing", what: "new objects are left out", detail: "next listing", options: selftest.Options{Bucket: localBucket}, begin: forgetBefore(cloudstorage.List, "/listing/")},
	{check: "daemon", what: "the pull is refused", detail: "the daemon stopped", begin: func(s *standIn) {
		s.onRequest = on(func(r *pubsubpb.StreamingPullRequest) { r.StreamAckDeadlineSeconds = 0 })
	}},
	{check: "daemon", what: "rows are written twice", detail: `"v0" "v0"`, begin: func(s *standIn) {
		s.onRequest = on(func(r *storagepb.AppendRowsRequest) {
			rows := r.GetProtoRows().Rows
			r.Offset, rows.SerializedRows = nil, slices.Repeat(rows.SerializedRows, 2)
		})
	}},
	{check: "values", what: "a string changes", detail: `"text "`, begin: rewriteRows(func(row []byte) []byte {
		return bytes.ReplaceAll(row, []byte("😀"), []byte("????"))
	})},
	{check: "interleaving", what: "only an array's first run is kept", detail: "odd and even", begin: rewriteRows(keepFirstRuns)},
	{check: "expiry", what: "a null in a patch is ignored", detail: "still has an expiry", begin: func(s *standIn) {
		s.onREST = func(body []byte) []byte { return bytes.ReplaceAll(body, []byte(`"expirationMs":null,`), nil) }
	}},
	{check: "views", what: "one is refused", detail: "not supported", begin: refuseQueries(func(q warehouse.Query) bool {
		return strings.Contains(q.SQL, "events_daily")
	})},
	{check: "pruning", what: "the filter stops at a view", detail: "events_flat", begin: refuseQueries(func(q warehouse.Query) bool {
		return q.DryRun && strings.Contains(q.SQL, "events_flat")
	})},
	{check: "merge", what: "streamed rows cannot be changed", detail: "not supported", begin: refuseQueries(func(q warehouse.Query) bool {
		return strings.HasPrefix(q.SQL, "MERGE")
	})},
	{check: "offsets", what: "they are ignored", detail: "was accepted", begin: func(s *standIn) {
		s.onRequest = on(func(r *storagepb.AppendRowsRequest) { r.Offset = nil })
	}},
	{check: "fence", what: "appends go on", detail: "was accepted", begin: func(s *standIn) {
		s.instead = func(request proto.Message) proto.Message {
			if r, ok := request.(*storagepb.FinalizeWriteStreamRequest); ok && strings.Contains(r.Name, "/probes/") {
				return &storagepb.FinalizeWriteStreamResponse{RowCount: 1}
			}
			return nil
		}
	}},
	{check: "fence", what: "the count leaves out an append in flight", detail: "rows in the table", begin: func(s *standIn) {
		s.onResponse = on(func(r *storagepb.FinalizeWriteStreamResponse) { r.RowCount-- })
	}},
	{check: "rejection", what: "a PENDING stream's rows show", detail: "rows in the table", begin: func(s *standIn) {
		s.onRequest = on(func(r *storagepb.CreateWriteStreamRequest) { r.WriteStream.Type = storagepb.WriteStream_COMMITTED })
	}},
	{check: "edges", what: "NaN is rejected", detail: "rejected NaN", begin: func(s *standIn) {
		s.BigQuery.RejectRows(func(_ string, row json.RawMessage) bool { return bytes.Contains(row, []byte("NaN")) })
	}},
	{check: "leaves", what: "the whole array is billed", detail: "bill", begin: func(s *standIn) {
		s.onQuery = func(q *warehouse.Query) error {
			q.SQL = strings.Replace(q.SQL, "AS length,", "AS length, odd,", 1)
			return nil
		}
	}},
	{check: "recreation", what: "an old stream swallows rows", detail: "rows in the table", begin: func(s *standIn) {
		s.onResponse = on(func(r *storagepb.AppendRowsResponse) {
			if strings.Contains(r.GetError().GetMessage(), "not found") {
				r.Response = &storagepb.AppendRowsResponse_AppendResult_{}
			}
		})
	}},
}
