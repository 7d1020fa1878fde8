package dead

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/warehouse"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// These tests answer queries in Go, from the embedded tables. The module in /sqltest runs the queries themselves.

func TestMain(m *testing.M) {
	const sleeper = "cloud.google.com/go/bigquery/storage/managedwriter.(*connection).getStream.func1" // outlives its connection
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction(sleeper))
}

const rowsTable, lettersTable = "test.shop.sales", "test.shop.sales_dead"

var published = time.Now().UTC().Truncate(time.Second)

type shop struct {
	*testing.T
	cloud      *local.Cloud
	endpoints  gcp.Endpoints
	serial     int
	attributes map[string]string // of the messages that it receives
	// deletions are the DELETE statements so far. They are not carried out, as if each replay had been interrupted before them.
	deletions []string
}

func openShop(t *testing.T) *shop {
	s := &shop{T: t, attributes: map[string]string{"via": "web"}}
	var err error
	s.cloud, err = local.Start(local.Options{BigQuery: warehouse.Options{Querier: s.answer}})
	s.must(err)
	t.Cleanup(s.cloud.Close)
	t.Setenv("GCE_METADATA_HOST", s.cloud.GRPCAddr)
	s.endpoints = gcp.Endpoints{PubSub: s.cloud.GRPCAddr, BigQuery: s.cloud.RESTURL, Storage: s.cloud.GRPCAddr}
	return s
}

func (s *shop) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// pipeline keeps each event's id as a hash, which is what answer reads. With strict, an event without a note is dead.
func (s *shop) pipeline(strict bool, more string) *spec.Pipeline {
	cfg, err := config.Parse("test", fmt.Appendf(nil, `{project: test, state: none, pipelines: {main: {subscription: sales, table: shop.sales,
		time: {from: at, also: ["@publish_time"]}, key: {till: STRING}, latest: {clerk: STRING, mood: STRING},
		arrays: {items: {when: {n: "*"}, fields: {n: INT64, note: {type: STRING, required: %t}, via: {type: STRING, from: "@attributes.via"}}}}, %s}}}`,
		strict, more), nil)
	s.must(err)
	return cfg.Pipelines[0]
}

// receive writes messages as a daemon would.
func (s *shop) receive(p *spec.Pipeline, texts ...string) {
	store, err := window.Open(daemon.StoreOptions("", zap.NewNop()))
	s.must(err)
	runner, err := daemon.Connect(s.Context(), s.endpoints, ingest.Options{Config: p, Store: store}, p.Table)
	s.must(err)
	defer func() { s.must(runner.Close()) }()
	var batch proto.Batch
	batch.Reset(time.Now(), runner.Layout().Streamable(time.Now()))
	for _, text := range texts {
		s.serial++
		runner.Layout().NewMapper().Map(&proto.Message{
			Data: []byte(text), ID: fmt.Append(nil, s.serial), PublishTime: published, Attributes: s.attributes,
		}, &batch)
	}
	var in ingest.Input
	in.Add(batch.Events, batch.Letters)
	s.must(runner.Ingest(&in))
	runner.Start(func(err error) { s.Error(err) })
	s.must(runner.Flush(s.Context()))
}

func (s *shop) box(p *spec.Pipeline) *Box {
	box, err := Open(s.Context(), s.endpoints, "test", p)
	s.must(err)
	return box
}

// replay wants "WRITTEN PRESENT SKIPPED STILL", and that no letter is added.
func (s *shop) replay(p *spec.Pipeline, want string) Report {
	s.Helper()
	letters := s.cloud.BigQuery.TableStats(lettersTable).Rows
	r, err := s.box(p).Replay(s.Context(), sql.DeadFilter{}, zap.NewNop())
	s.must(err)
	if got := fmt.Sprint(r.Written, r.Present, r.Skipped, r.Still); got != want {
		s.Errorf("written, present, skipped and still dead: got %s, want %s; %+v", got, want, r.Reasons)
	}
	if after := s.cloud.BigQuery.TableStats(lettersTable).Rows; after != letters {
		s.Errorf("%d letters became %d", letters, after)
	}
	return r
}

type storedRow struct {
	Till, Day string
	Clerk     *string `json:"_time_clerk"`
	Mood      *string `json:"_time_mood"`
	Items     []struct {
		N         json.Number
		Note, Via string
		ID        json.Number `json:"_id"`
	}
}

func (s *shop) rows() (rows []storedRow) {
	for _, text := range s.cloud.BigQuery.Rows(rowsTable) {
		rows = append(rows, storedRow{})
		s.must(json.Unmarshal(text, &rows[len(rows)-1]))
	}
	return rows
}

// expectItems wants each element as its till, n and note, sorted.
func (s *shop) expectItems(want ...string) {
	s.Helper()
	var got []string
	for _, row := range s.rows() {
		for _, item := range row.Items {
			got = append(got, row.Till+string(item.N)+item.Note)
			if item.Via != "web" {
				s.Errorf("%+v lost its attribute", item)
			}
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.Errorf("the table has %v, want %v", got, want)
	}
}

func (s *shop) answer(_ context.Context, q warehouse.Query) (result warehouse.Result, _ error) {
	if strings.HasPrefix(q.SQL, "DELETE") {
		s.deletions = append(s.deletions, q.SQL)
		return result, nil
	}
	if strings.Contains(q.SQL, lettersTable) {
		result.Schema, result.Rows = &bq.TableSchema{Fields: proto.DeadRow.Schema()}, s.cloud.BigQuery.Rows(lettersTable)
		slices.SortStableFunc(result.Rows, func(a, b json.RawMessage) int { return strings.Compare(messageID(a), messageID(b)) })
		return result, nil
	}
	layout, err := proto.NewLayout(s.pipeline(false, ""), proto.Numbering{})
	s.must(err)
	stamps, entities := map[int64][2]*string{}, layout.NewMapper()
	result.Schema = &bq.TableSchema{Fields: []*bq.TableFieldSchema{{Name: "entity", Type: "INT64"}, {Name: "id", Type: "INT64"}}}
	for _, row := range s.rows() {
		var batch proto.Batch
		batch.Reset(published, proto.AllDays)
		entities.Map(&proto.Message{Data: fmt.Appendf(nil, `{"n":0,"till":%q,"at":%q}`, row.Till, row.Day)}, &batch)
		entity := sql.EntityHash(layout, batch.Events[0])
		for _, item := range row.Items {
			result.Rows = append(result.Rows, fmt.Appendf(nil, `{"entity":%d,"id":%s}`, entity, item.ID))
		}
		stamps[entity] = [2]*string{later(stamps[entity][0], row.Clerk), later(stamps[entity][1], row.Mood)}
	}
	if strings.Contains(q.SQL, "MAX(_row.`_time_clerk`)") {
		result.Schema.Fields = append(result.Schema.Fields[:1], &bq.TableFieldSchema{Name: "a", Type: "TIMESTAMP"}, &bq.TableFieldSchema{Name: "b", Type: "TIMESTAMP"})
		result.Rows = nil
		for entity, times := range stamps {
			a, _ := json.Marshal(times[0])
			b, _ := json.Marshal(times[1])
			result.Rows = append(result.Rows, fmt.Appendf(nil, `{"entity":%d,"a":%s,"b":%s}`, entity, a, b))
		}
	}
	return result, nil
}

func messageID(letter json.RawMessage) string {
	text := string(letter[max(len(letter)-200, 0):])
	_, text, _ = strings.Cut(text, `"message_id":`)
	return text
}

func later(a, b *string) *string {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}
