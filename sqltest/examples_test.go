package sqltest

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"nestd/internal/config"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

// question is a query of an example, and the rows written after it.
type question struct {
	query  string
	answer []string
}

func readExample(t *testing.T, name string) (l *proto.Layout, events []string, questions []question) {
	base := filepath.Join("../examples", name)
	cfg, err := config.Load(base + ".yaml")
	check(t, err)
	l, err = proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	check(t, err)
	sample, err := os.ReadFile(base + ".jsonl")
	check(t, err)
	queries, err := os.ReadFile(base + ".sql")
	check(t, err)
	for _, paragraph := range strings.Split(strings.TrimSpace(string(queries)), "\n\n")[1:] {
		query, answer, _ := strings.Cut(paragraph, ";\n-- ")
		questions = append(questions, question{query, strings.Split(answer, "\n-- ")})
	}
	return l, strings.Split(strings.TrimSpace(string(sample)), "\n"), questions
}

func (q question) isOnExactView() bool {
	return strings.Contains(q.query, spec.FlatSuffix+"`") || strings.Contains(q.query, spec.DailySuffix+"`")
}

// The views must answer rightly while rows are scattered and repeated, and everything once they are compacted.
func TestExamples(t *testing.T) {
	paths, err := filepath.Glob("../examples/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatal("no examples", err)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			e := newEngine(t)
			l, lines, questions := readExample(t, name)
			events := encode(t, l, lines...)
			e.create(l, nil)
			e.append(l, nil, e.scatter(l, events, rand.New(rand.NewPCG(1, 2))))
			for _, q := range questions {
				if q.isOnExactView() {
					e.expect(q.query, q.answer...)
				}
			}
			for _, day := range daysOf(events) {
				e.merge(sql.Compact(l, nil, day), func() {})
			}
			for _, q := range questions {
				e.expect(q.query, q.answer...)
			}
		})
	}
}

// realTrips gives all the trips of some of the taxis in a day of the City of Chicago's Taxi Trips.
func realTrips(t *testing.T) []string {
	file, err := os.Open("../../shared/data/taxi_2022-04-01.jsonl.gz")
	if errors.Is(err, fs.ErrNotExist) {
		t.Skip("the real trips are not part of the repository")
	}
	check(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	check(t, err)
	text, err := io.ReadAll(unzipped)
	check(t, err)
	sampled := regexp.MustCompile(`"taxi_id":"0[0-7]`)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return !sampled.MatchString(line) })
}

func TestRealTaxiTrips(t *testing.T) {
	e, trips := newEngine(t), realTrips(t)
	l, _, questions := readExample(t, "taxi")
	events, pieces := encode(t, l, trips...), inTable(l, "_pieces")
	e.create(l, nil)
	e.append(l, nil, e.fold(l, events))
	e.create(pieces, nil)
	e.append(pieces, nil, e.scatter(l, events, rand.New(rand.NewPCG(1, 2))))

	flat := schemaOf(nil)
	for _, c := range slices.Concat(l.Key, l.Arrays[0].Fields, l.Arrays[1].Fields, l.Arrays[2].Fields) {
		if !c.IsOwn() {
			column := proto.Column{Fields: []*proto.Column{{Name: c.Field.From[0].String(), Type: c.Type}}}
			flat.Fields = append(flat.Fields, schemaOf(column.Schema()).Fields...)
		}
	}
	zoned := regexp.MustCompile(`(_timestamp":"[^" ]+) ([^"]+)`)
	e.load("input", flat, strings.Split(zoned.ReplaceAllString(strings.Join(trips, "\n"), "${1}T$2-05:00"), "\n"))

	onInput := strings.NewReplacer("`my-project.analytics.taxi_trips_flat`", "input", "pickup_date >= '2022-01-01'", "TRUE")
	for pair := range slices.Chunk(questions[:6], 2) {
		onTable, onView := pair[0].query, pair[1].query
		want := e.query(onInput.Replace(onView))
		t.Logf("%d trips: %.200s", len(trips), strings.Join(want, " "))
		if len(want) == 0 {
			t.Errorf("no answer to %s", onView)
		}
		e.expect(onTable, want...)
		e.expect(strings.ReplaceAll(onView, "_flat", "_pieces_flat"), want...)
	}
}

func TestIncrementalModel(t *testing.T) {
	script, err := os.ReadFile("../examples/incremental.sql")
	check(t, err)
	paragraphs := strings.Split(string(script), "\n\n")
	e := newEngine(t)
	l, _, _ := readExample(t, "taxi")
	e.create(l, nil)
	e.exec(paragraphs[1])
	trip := func(id string, day, total int) string {
		return fmt.Sprintf(`{"trip_id":%q,"trip_start_timestamp":"2026-05-0%d 10:00","company":"c","trip_total":%d.5}`, id, day, total)
	}
	const model = "`my-project.analytics.company_days`"
	run := func(want ...string) {
		t.Helper()
		// The engine cannot give a variable a query's result, so that result takes the variable's place.
		declared, statements, _ := strings.Cut(strings.TrimPrefix(paragraphs[2], "DECLARE changed ARRAY<DATE> DEFAULT "), ";\n")
		days := "ARRAY<DATE>" + strings.TrimSuffix(e.query("SELECT " + declared)[0][1:], "]")
		e.exec(strings.ReplaceAll(statements, "UNNEST(changed)", "UNNEST("+days+")"))
		e.expect("SELECT EXTRACT(DAY FROM pickup_date), revenue FROM "+model, want...)
	}
	e.window(l, trip("a", 1, 1), trip("b", 2, 2))
	e.exec("UPDATE `my-project.analytics.taxi_trips` SET _written = NULL WHERE pickup_date = '2026-05-01'")
	run("[1,1.5]", "[2,2.5]")

	e.exec("UPDATE " + model + " SET revenue = -1 WHERE TRUE") // shows which days the next run leaves alone
	e.window(l, trip("b", 2, 2), trip("c", 2, 4), trip("d", 3, 8))
	run("[1,-1]", "[2,7]", "[3,8.5]")
}

// A probe's narrow question must have one answer, whichever table or view it asks.
func TestProbesAgree(t *testing.T) {
	for _, name := range []string{"taxi", "shop", "debezium", "clickstream"} {
		e := newEngine(t)
		l, lines, _ := readExample(t, name)
		e.createTable(l, nil)
		e.window(l, lines...)
		probes, err := sql.Probes(l, sql.Existing{}, mayFirst)
		check(t, err)
		narrow, wide := probes[0], probes[1]
		want := e.query(narrow.Readings[0].Query)
		for i, reading := range narrow.Readings {
			e.expect(reading.Query, want...)
			if len(want) == 0 || len(e.query(wide.Readings[i].Query)) == 0 {
				t.Errorf("%s%s gives no rows", name, reading.Suffix)
			}
		}
	}
}
