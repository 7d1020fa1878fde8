package infer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/internal/trips"
	"nestd/proto/spec"
)

var now = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func run(t testing.TB, text string, options Options) (*Result, error) {
	t.Helper()
	reader, err := files.Open([]string{"-"}, files.Options{Stdin: strings.NewReader(text)})
	if err != nil {
		return nil, err
	}
	options.Now = now
	return Config(t.Context(), reader, options)
}

func mustPropose(t *testing.T, text string, options Options) (*Result, *spec.Pipeline) {
	t.Helper()
	options.KeyOptional = true
	result, err := run(t, text, options)
	if err != nil {
		t.Fatalf("%.300s: %v", text, err)
	}
	loaded, err := config.Parse("proposed", result.YAML, nil)
	if err != nil || result.Dead > 0 {
		t.Fatalf("%.300s: %v, %v\n%s", text, err, result.Warnings, result.YAML)
	}
	return result, loaded.Pipelines[0]
}

func allFields(p *spec.Pipeline) []*spec.Field {
	return slices.DeleteFunc(p.Root().AllFields(), func(f *spec.Field) bool { return len(f.From) > 0 && f.From[0].Meta == spec.MessageID })
}

func describe(fields []*spec.Field) string {
	var parts []string
	for _, f := range fields {
		text := f.Type.String()
		if f.Fields != nil {
			text = "{" + describe(f.Fields) + "}"
		}
		if f.Repeated {
			text = "[" + text + "]"
		}
		parts = append(parts, strings.Join(strings.Fields(f.Name+" "+text+" "+f.Format+" "+f.Unit+" "+f.Currency), " "))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func TestDateOrder(t *testing.T) {
	const open = "start,n\n01/02/2026,1\n"
	ask := func(string, string) (DateOrder, error) { return MonthFirst, nil }
	for _, c := range []struct {
		text    string
		options Options
		want    string
	}{
		{open, Options{DateOrder: DayFirst, AskOrder: ask}, "%d/%m/%Y"},
		{open, Options{AskOrder: ask}, "%m/%d/%Y"},
		{open + "13/02/2026,1\n", Options{AskOrder: ask}, "%d/%m/%Y"},
		{"start,end\n01/02/2026,13/02/2026\n", Options{AskOrder: ask}, "%d/%m/%Y"},
		{"start,n\n17/05/26,1\n", Options{}, "%d/%m/%y"},
		{"start,n\n26/01/02,1\n", Options{DateOrder: YearFirst}, "%y/%m/%d"},
	} {
		if _, p := mustPropose(t, c.text, c.options); p.Time.Format != c.want {
			t.Errorf("%q: got %s, want %s", c.text, p.Time.Format, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		text    string
		options Options
		want    string
	}{
		{"", Options{}, "no events"},
		{"{}", Options{}, "no fields"},
		{"{'a':1}\n", Options{}, "stdin:1: not valid JSON"},
		{`{"user":1,"user":2}`, Options{}, "stdin:1: field user is there twice"},
		{"at,n\n17/06/09,1\n", Options{}, "--date-order dmy or --date-order ymd"},
		{"host,Month,Date,Time\nh,Jun,14,15:16:01\n", Options{}, "spread over Month, Date"},
		{"at,n\n01/02/2026,1\n", Options{}, "--date-order"},
		{"date,user\n12,1\n", Options{}, `stdin:2: cannot read the times in date, the first of which is "12"`},
		{"user,sent\nu,2026-03-04 05:06:00 CST\n", Options{}, "CST names different zones"},
		{"user,ts,signup\nu,2026-03-04-05.06.07.1,2020-01-01\n", Options{}, "times in ts"},
		{"host,time\nh,Mar 4 05:06:07\n", Options{}, "--time-format"},
		{"ip,logtime\n10.0.0.1,[04/Mar/2026:10:00:00 +0000]\n", Options{}, "times in logtime"},
		{"host,time\nh,05:06:07\n", Options{}, "no field holds its date"},
		{"host,date,time\nh,2026-03-04,05:06:07 EST\n", Options{}, "times in time"},
		{"site,year,month,day\ns,2026,3,4\n", Options{}, "spread over year, month, day"},
		{"at,delay,weekday,comment,level\n2026-01-02,1,Mon,a b c d e f,x\n2026-01-02,1,Mon,a b c d e f,x\n", Options{}, "with --key (these have values that repeat: level)"},
		{"at;site;load\n2026-01-02;a;1.234\n", Options{}, "--decimal"},
		{`{"a":1}`, Options{Events: "a"}, "no list at that path"},
		{"a\n1\n", Options{Zone: "Mars"}, "--timezone"},
		{"at,n\n2026-01-02,1\nsoon,1\n2026-01-02,1\n", Options{}, "stdin:3: at is not a time"},
		{"a,b\nx,1\n", Options{Key: []string{"c"}}, `--key "c": the sample has no such field; it has a, b`},
		{`{"a":[1]}`, Options{Key: []string{"a"}}, "lists or objects"},
		{"a,b\nx,1\n,1\n", Options{ID: "a"}, "missing in 1 event"},
		{"a,b,c\nx,1,y\nx,2,y\n", Options{ID: "a", Key: []string{"c"}}, "not unique"},
	} {
		if _, err := run(t, c.text, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestWarnings(t *testing.T) {
	result, err := run(t, "a,b\nx,1.5\nx\nx,about 2\nx,2.5\nx,3.5\n", Options{KeyOptional: true})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"stdin:3: the row has 1 of the header's 2 cells", "b is STRING rather than FLOAT64 because of 1 value, the first at stdin:4"} {
		if !strings.Contains(strings.Join(result.Warnings, "\n"), want) {
			t.Errorf("got %q, want %s", result.Warnings, want)
		}
	}
}

// mustPropose fails unless the config passes the checks of `nestd check`.
func TestAnySampleNests(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	scalars := []string{"null", "1", "2.0", "-0.5", `"007"`, `""`, `" "`, `"NA"`, `"-"`, `"+"`, "true", `"x"`, `"$1.50"`, `"2026-01-02"`,
		`"13/01/2026"`, "1772600767", `"0123456789abcdef"`, "1e30", `"1,234"`}
	keys := []string{"a", "$a", "a b", "a_b", "b", "id", "a_id", "price", "day", "$day", "events", "message_id", "x*y", "_id"}
	var generate func(depth int, object bool) string
	generate = func(depth int, object bool) string {
		var parts []string
		switch kind := random.IntN(4); {
		case object || kind == 0 && depth < 3:
			for _, i := range random.Perm(len(keys))[:1+random.IntN(3)] {
				parts = append(parts, fmt.Sprintf("%q:%s", keys[i], generate(depth+1, false)))
			}
			return "{" + strings.Join(parts, ",") + "}"
		case kind == 1 && depth < 3:
			for range random.IntN(3) {
				parts = append(parts, generate(depth+1, false))
			}
			return "[" + strings.Join(parts, ",") + "]"
		}
		return scalars[random.IntN(len(scalars))]
	}
	for range 60 {
		text := generate(0, true) + "\n" + generate(0, true) + "\n"
		if result, _ := mustPropose(t, text, Options{Time: "@publish_time", Events: none}); result.Events != 2 || result.Duplicates > 0 {
			t.Fatalf("%s: got %+v", text, result.Outcome)
		}
	}
}

func BenchmarkConfig(b *testing.B) {
	day := trips.Day{Date: now, Count: 20_000, Seed: 1}
	var text []byte
	for i := range day.Count {
		text = append(day.Append(text, i), '\n')
	}
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := run(b, string(text), Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
