// Package sqltest runs nestd's SQL on googlesqlite: Google's analyzer over SQLite. It is a module of its own
// because that engine takes minutes to build.
package sqltest

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/goccy/googlesqlite"

	"nestd/internal/local/rows"
	"nestd/proto/spec"
)

// engine is an empty database, for one test.
type engine struct {
	*testing.T
	db    *sql.DB
	clock *atomic.Int64 // the last row's _written
}

func newEngine(t *testing.T) engine {
	db, err := sql.Open("googlesqlite", t.TempDir()+"/db")
	check(t, err)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { db.Close() })
	e := engine{t, db, new(atomic.Int64)}
	e.clock.Store(time.Now().Add(-time.Hour).UnixMicro())
	return e
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fail keeps the end of the error, whose start is the whole of the SQLite translation.
func (e engine) fail(err error, statement string) {
	e.Helper()
	text := fmt.Sprint(err)
	e.Fatalf("%s\n%.600s", text[max(0, len(text)-280):], statement)
}

func (e engine) exec(statement string) {
	e.Helper()
	if _, err := e.db.Exec(statement); err != nil {
		e.fail(err, statement)
	}
}

// try gives each row of a query as a JSON array, in which a STRUCT is an array too.
func (e engine) try(query string) (lines []string, err error) {
	result, err := e.db.Query(query)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	names, err := result.Columns()
	for err == nil && result.Next() {
		cells, targets := make([]any, len(names)), make([]any, len(names)) // as database/sql has it
		for i := range cells {
			targets[i] = &cells[i]
		}
		if err = result.Scan(targets...); err == nil {
			var line []byte
			line, err = json.Marshal(cells)
			lines = append(lines, string(line))
		}
	}
	if err != nil {
		return nil, err
	}
	return lines, result.Err()
}

func (e engine) query(query string) []string {
	e.Helper()
	lines, err := e.try(query)
	if err != nil {
		e.fail(err, query)
	}
	return lines
}

func (e engine) expect(query string, want ...string) {
	e.Helper()
	e.sameRows(query, e.query(query), want)
}

// sameRows compares without regard to order.
func (e engine) sameRows(what string, got, want []string) {
	e.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if len(got) != len(want) {
		e.Errorf("%s: %d rows, want %d\n got %.2000s\nwant %.2000s", what, len(got), len(want), strings.Join(got, "\n"), strings.Join(want, "\n"))
		return
	}
	for i := range got {
		if got[i] != want[i] {
			same := 0
			for same < min(len(got[i]), len(want[i])) && got[i][same] == want[i][same] {
				same++
			}
			from := max(0, same-100)
			e.Errorf("%s: row %d, from byte %d:\n got %.300s\nwant %.300s", what, i, from, got[i][from:], want[i][from:])
			return
		}
	}
}

// merge runs a MERGE in two steps, since the engine executes only one whose source is a table. It has analyzed the
// whole statement by the time that it says so. meanwhile runs between the steps.
func (e engine) merge(statement string, meanwhile func()) {
	e.Helper()
	if _, err := e.db.Exec(statement); err == nil || !strings.Contains(err.Error(), "source must be a single-table reference") {
		e.fail(err, statement)
	}
	head, rest, _ := strings.Cut(statement, "\nUSING (\n")
	source, tail, _ := strings.Cut(rest, "\n) AS _new\n")
	e.exec("CREATE TABLE merge_source AS " + source)
	meanwhile()
	e.exec(head + "\nUSING merge_source AS _new\n" + tail)
	e.exec("DROP TABLE merge_source")
}

func quoted(table spec.Table) string { return "`" + table.String() + "`" }

// insert adds protobuf rows, read as the embedded BigQuery reads them.
func (e engine) insert(table string, layout *rows.Layout, messages [][]byte) {
	e.Helper()
	var names []string
	for _, c := range layout.Schema.Fields {
		names = append(names, "`"+c.Name+"`")
	}
	for batch := range slices.Chunk(messages, 50) {
		var tuples []string
		for _, message := range batch {
			var row rows.Value
			check(e.T, layout.Decode(message, &row))
			tuples = append(tuples, "("+strings.Join(fieldLiterals(layout.Schema, &row, ""), ", ")+")")
		}
		e.exec("INSERT INTO " + table + " (" + strings.Join(names, ", ") + ") VALUES " + strings.Join(tuples, ",\n"))
	}
}

// load creates a table of JSON objects, without nestd's encoder.
func (e engine) load(table string, schema *rows.Column, objects []string) {
	e.Helper()
	loader, err := rows.NewLoader(schema)
	check(e.T, err)
	messages := make([][]byte, len(objects))
	for i, object := range objects {
		messages[i], err = loader.Encode([]byte(object))
		check(e.T, err)
	}
	e.exec("CREATE TABLE " + table + " (" + declarations(schema) + ")")
	e.insert(table, loader.Layout, messages)
}

func fieldLiterals(parent *rows.Column, v *rows.Value, alias string) (literals []string) {
	for i, c := range parent.Fields {
		var items []string
		for _, item := range rows.Elements(c, v.Items, i) {
			items = append(items, literal(c, &item))
		}
		text := "CAST(NULL AS " + typeName(c) + ")"
		if c.Mode == rows.Repeated {
			text = "ARRAY<" + typeName(c) + ">[" + strings.Join(items, ", ") + "]"
		} else if items != nil {
			text = items[0]
		}
		if alias != "" {
			text += alias + "`" + c.Name + "`"
		}
		literals = append(literals, text)
	}
	return literals
}

func literal(c *rows.Column, v *rows.Value) string {
	switch c.Type {
	case rows.Struct:
		return "STRUCT(" + strings.Join(fieldLiterals(c, v, " AS "), ", ") + ")"
	case rows.Int64, rows.Bool:
		return v.Text(c)
	case rows.Float64:
		return strconv.FormatFloat(v.Float(), 'e', -1, 64)
	case rows.String:
		return strconv.Quote(v.Text(c))
	case rows.Bytes:
		return fmt.Sprintf("FROM_BASE64(%q)", v.Text(c))
	case rows.Geography:
		return fmt.Sprintf("ST_GEOGFROMTEXT(%q)", v.Text(c))
	case rows.JSON:
		return fmt.Sprintf("PARSE_JSON(%q)", v.Text(c))
	default:
		return fmt.Sprintf("%s %q", c.Type, v.Text(c))
	}
}

func typeName(c *rows.Column) string {
	switch c.Type {
	case rows.Struct:
		return "STRUCT<" + declarations(c) + ">"
	case rows.Float64:
		return "FLOAT64"
	default:
		return c.Type.String()
	}
}

func declarations(parent *rows.Column) string {
	var texts []string
	for _, c := range parent.Fields {
		kind := typeName(c)
		if c.Mode == rows.Repeated {
			kind = "ARRAY<" + kind + ">"
		}
		texts = append(texts, "`"+c.Name+"` "+kind)
	}
	return strings.Join(texts, ", ")
}
