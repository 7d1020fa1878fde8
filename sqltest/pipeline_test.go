package sqltest

import (
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/table"
	"nestd/internal/config"
	"nestd/internal/local/rows"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

// layoutOf reads one pipeline's keys. Its table is p.d.t.
func layoutOf(t *testing.T, pipeline string) *proto.Layout {
	t.Helper()
	text := "project: p\nstate: dir\npipelines:\n  test:\n    subscription: events\n    table: d.t\n    " + strings.ReplaceAll(pipeline, "\n", "\n    ")
	cfg, err := config.Parse("test.yaml", []byte(text), os.LookupEnv)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	l, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	check(t, err)
	return l
}

// inTable gives the same layout for a companion table.
func inTable(l *proto.Layout, suffix string) *proto.Layout {
	moved, pipeline := *l, *l.Pipeline
	moved.Pipeline, pipeline.Table = &pipeline, pipeline.Table.With(suffix)
	return &moved
}

func schemaOf(fields []*bq.TableFieldSchema) *rows.Column {
	schema := &rows.Column{Type: rows.Struct}
	for _, f := range fields {
		c := schemaOf(f.Fields)
		kind := strings.NewReplacer("FLOAT64", "DOUBLE", "RECORD", "STRUCT").Replace(f.Type)
		c.Name, c.Type = f.Name, storagepb.TableFieldSchema_Type(storagepb.TableFieldSchema_Type_value[kind])
		c.Mode = storagepb.TableFieldSchema_Mode(storagepb.TableFieldSchema_Mode_value[f.Mode])
		schema.Fields = append(schema.Fields, c)
	}
	return schema
}

// encode takes each line as a message. None may be a dead letter.
func encode(t *testing.T, l *proto.Layout, lines ...string) []proto.Event {
	t.Helper()
	events, letters := encodeAny(l, lines...)
	if letters != nil {
		t.Fatalf("%s is a dead letter", lines[letters[0]])
	}
	return events
}

// encodeAny also gives the indexes of the lines that are dead letters.
func encodeAny(l *proto.Layout, lines ...string) (events []proto.Event, letters []int) {
	var batch proto.Batch
	batch.Reset(time.Now(), proto.AllDays)
	mapper := l.NewMapper()
	for i, line := range lines {
		mapper.Map(&proto.Message{Data: []byte(line), ID: []byte(strconv.Itoa(i))}, &batch)
		if len(batch.Letters) > len(letters) {
			letters = append(letters, i)
		}
	}
	return batch.Events, letters
}

// fold gives the rows that the daemon writes if the events come within one window.
func (e engine) fold(l *proto.Layout, events []proto.Event) (messages [][]byte) {
	e.Helper()
	type identity struct {
		key string
		id  uint64
	}
	var keys []string
	seen, bodies := map[identity]bool{}, map[string][][]byte{}
	for _, event := range events {
		key := string(event.Key)
		if bodies[key] == nil {
			keys = append(keys, key)
		}
		if !seen[identity{key, event.ID}] {
			seen[identity{key, event.ID}], bodies[key] = true, append(bodies[key], event.Body)
		}
	}
	folder := l.NewFolder()
	for _, key := range keys {
		row, _, err := folder.Fold(nil, []byte(key), bodies[key], e.clock.Add(1000))
		check(e.T, err)
		messages = append(messages, row)
	}
	return messages
}

// scatter gives the rows of several windows. Each event is in one at random, and a third of them in a second too.
func (e engine) scatter(l *proto.Layout, events []proto.Event, random *rand.Rand) (messages [][]byte) {
	windows := make([][]proto.Event, 2+random.IntN(3))
	for _, event := range events {
		for range 1 + random.IntN(3)/2 {
			i := random.IntN(len(windows))
			windows[i] = append(windows[i], event)
		}
	}
	for _, window := range windows {
		messages = append(messages, e.fold(l, window)...)
	}
	return messages
}

func daysOf(events []proto.Event) (days []time.Time) {
	for _, event := range events {
		if day := proto.Date(event.Day); !slices.Contains(days, day) {
			days = append(days, day)
		}
	}
	return days
}

// createTable makes the table from the printed statement, with the columns of existing unless that is nil.
func (e engine) createTable(l *proto.Layout, existing []*bq.TableFieldSchema) {
	e.Helper()
	definition := table.Definition(l)
	if existing != nil {
		definition.Schema.Fields = existing
	}
	e.exec(sql.CreateTable(l.Pipeline.Table, definition))
}

// create makes the table and its views.
func (e engine) create(l *proto.Layout, existing []*bq.TableFieldSchema) {
	e.Helper()
	e.createTable(l, existing)
	views, err := sql.Views(l, sql.Existing{Columns: existing})
	check(e.T, err)
	for _, view := range views {
		view.Materialized = false // the engine has none
		e.exec(view.Create())
	}
}

// append adds rows of the layout to a table of the schema, or with nil of the layout's own.
func (e engine) append(l *proto.Layout, schema []*bq.TableFieldSchema, messages [][]byte) {
	e.Helper()
	if schema == nil {
		schema = l.Row.Schema()
	}
	descriptor, err := rows.Describe(l.Row.Descriptor())
	check(e.T, err)
	layout, err := rows.Bind(descriptor, schemaOf(schema))
	check(e.T, err)
	e.insert(quoted(l.Pipeline.Table), layout, messages)
}

// window appends the rows of one window of events.
func (e engine) window(l *proto.Layout, lines ...string) {
	e.Helper()
	e.append(l, nil, e.fold(l, encode(e.T, l, lines...)))
}

func (e engine) all(l *proto.Layout, suffix string) []string {
	e.Helper()
	return e.query("SELECT * FROM " + quoted(l.Pipeline.Table.With(suffix)))
}

// convert is the statement that nests p.d.history. The engine's JSON_STRIP_NULLS ignores remove_empty, so a function does that part.
func (e engine) convert(l *proto.Layout) string {
	e.exec(`CREATE OR REPLACE FUNCTION remove_empty(text STRING) RETURNS STRING LANGUAGE js AS """
		return JSON.stringify(JSON.parse(text, (key, value) => {
			if (Array.isArray(value)) value = value.filter(item => item !== undefined);
			return value !== null && typeof value === "object" && Object.keys(value).length === 0 ? undefined : value;
		})) || "null";"""`)
	return strings.NewReplacer("JSON_STRIP_NULLS(", "PARSE_JSON(remove_empty(TO_JSON_STRING(JSON_STRIP_NULLS(", "remove_empty => TRUE)", "remove_empty => TRUE))))").
		Replace(sql.Convert(l, spec.Table{Project: "p", Dataset: "d", Name: "history"}))
}
