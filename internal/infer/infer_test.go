package infer

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/proto"
	"nestd/proto/spec"
)

var now = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func propose(text string, options Options) (*Result, error) {
	reader, err := files.Open([]string{"-"}, files.Options{Stdin: strings.NewReader(text)})
	if err != nil {
		return nil, err
	}
	options.Now = now
	return Config(reader, options)
}

func mustPropose(t *testing.T, text string, options Options) (*Result, *spec.Pipeline) {
	t.Helper()
	result, err := propose(text, options)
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
	return slices.Concat(p.Key, p.Latest, p.Arrays[0].Fields)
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
		parts = append(parts, strings.TrimSpace(f.Name+" "+text+" "+f.Format))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}

func TestTypes(t *testing.T) {
	for _, c := range []struct{ name, values, want string }{
		{"v", `1, "2", null, ""`, "v INT64"},
		{"v", `2, 2.5`, "v FLOAT64"},
		{"v", `4.0, 0.0`, "v FLOAT64"},
		{"price", `4, 5`, "price FLOAT64"},
		{"CustomerID", `"17850.0", "13047.0"`, "CustomerID INT64"},
		{"v", `"007", "12"`, "v STRING"},
		{"v", `"+4915112345678"`, "v STRING"},
		{"v", `"555 123 456"`, "v STRING"},
		{"v", `"12E3", "14"`, "v STRING"},
		{"zip", `"60601"`, "zip STRING"},
		{"v", `9007199254740993`, "v INT64"},
		{"v", `9007199254740993, 0.5`, "v NUMERIC"},
		{"v", `18446744073709551615`, "v NUMERIC"},
		{"user_id", `18446744073709551615`, "user_id STRING"},
		{"v", `0.30000000000000004`, "v FLOAT64"},
		{"v", `0.1234567890123456789012`, "v BIGNUMERIC"},
		{"v", `1e999`, "v STRING"},
		{"v", `"$8.75", "$1,200.00", "0"`, "v NUMERIC currency"},
		{"v", `"(1.50)", "2.25"`, "v NUMERIC currency"},
		{"v", `"$8.75", "€1.50"`, "v STRING"},
		{"v", `"TOP 10", "TOP 20"`, "v STRING"},
		{"v", `"1,234.5", "1,000"`, "v FLOAT64 decimal_point"},
		{"v", `"1,234", "12"`, "v STRING"},
		{"v", `true, "FALSE"`, "v BOOL"},
		{"v", `"no", "n"`, "v STRING"},
		{"v", `1, true`, "v STRING"},
		{"v", `1, "NA", 2`, "v INT64"},
		{"v", `null`, "v STRING"},
		{"v", `"2026-01-02"`, "v DATE"},
		{"v", `"2026-01-02", "2026-01-02T00:00:00Z"`, "v TIMESTAMP"},
		{"v", `"2026-017"`, "v STRING"},
		{"v", `"1.2.10", "1.3.11"`, "v STRING"},
		{"v", `"20-10-11"`, "v STRING"},
		{"v", `"05:06:07"`, "v TIME"},
		{"v", `"1/2/2026 8:45 PM", "1/13/2026 10:00 AM"`, "v TIMESTAMP %m/%d/%Y %I:%M %p"},
		{"v", `"2026-01-02", "31.01.2026"`, "v DATE %d.%m.%Y"},
		{"v", `"31/01/26 08:00:00.5 +01:00"`, "v TIMESTAMP %d/%m/%y %H:%M:%S.%f %z"},
		{"v", `"31-Jan-26"`, "v DATE %d-%b-%y"},
		{"v", `1772600767`, "v INT64"},
		{"updated_at", `1772600767000`, "updated_at TIMESTAMP"},
		{"ship_date", `20260131`, "ship_date DATE %Y%m%d"},
		{"v", `"0123456789abcdef", "1111111111111111"`, "v BYTES hex"},
		{"v", `"0123456789abcdef", "0123456789ABCDEF"`, "v STRING"},
		{"v", `"0123456789abcdef", "0123456789abcdef01"`, "v STRING"},
		{"v", `[1, 2.5], []`, "v [FLOAT64]"},
		{"v", `["1", ""]`, "v [STRING]"},
		{"v", `[1, null]`, "v JSON"},
		{"v", `[[1]]`, "v JSON"},
		{"v", `{"a": 1}, 2`, "v JSON"},
		{"v", `{}`, "v JSON"},
		{"v", `{"2026-01-01": 1, "2026-01-02": 2}`, "v JSON"},
		{"v", `{"a": {"b": 1}}, null, {"c": "x"}`, "v_a_b INT64, v_c STRING"},
		{"v", `[{"a": 1, "b": {"c": [true]}}, {}]`, "v [{a INT64, b_c [BOOL]}]"},
		{"v", `{"Ab": 1}, {"ab": "x"}, {"AB": 2}`, "v_Ab STRING"},
		{"v", `{"a": 1, "A": "x"}`, "v_A_2 STRING, v_a INT64"},
		{"v", strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40), "v" + strings.Repeat("_a", maxDepth-1) + " JSON"},
	} {
		var values []json.RawMessage
		if err := json.Unmarshal([]byte("["+c.values+"]"), &values); err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		for _, v := range values {
			fmt.Fprintf(&text, "{%q: %s}\n", c.name, v)
		}
		t.Run(c.want, func(t *testing.T) {
			_, p := mustPropose(t, text.String(), Options{Time: "@publish_time"})
			got := describe(slices.DeleteFunc(allFields(p), func(f *spec.Field) bool { return f.Name == "message_id" }))
			if got != c.want {
				t.Errorf("%s: got %s", c.values, got)
			}
		})
	}
}

func TestNullMarkerThatIsACountry(t *testing.T) {
	_, p := mustPropose(t, "n,m,country\n1,n/a,US\nNA,2,NA\n", Options{})
	if got := describe(allFields(p)); !slices.Equal(p.Nulls, []string{"n/a"}) || got != "country STRING, m INT64, n STRING" {
		t.Errorf("got nulls %q and %s", p.Nulls, got)
	}
}

func TestNamesStayText(t *testing.T) {
	keys := []string{"${HOME}", "$${x}", "a\nb: c", `"q" \`, "a.b", "a b", "a_b", "@timestamp", "", "null", "_id", "1st", "Größe é", "名前",
		"# x", "day", "Events", "\u2028\x00", "message_id", strings.Repeat("long", 400)}
	event := map[string]string{}
	for i, key := range keys {
		event[key] = "text" + strconv.Itoa(i)
	}
	text, _ := json.Marshal(event)
	_, p := mustPropose(t, string(text), Options{ID: "a.b", Key: []string{"${HOME}"}, Time: "@publish_time"})
	var paths []string
	taken := map[string]bool{p.Day: true, p.Arrays[0].Name: true}
	for _, f := range allFields(p) {
		paths, taken[strings.ToLower(f.Name)] = append(paths, f.From[0].Keys...), true
	}
	slices.Sort(paths)
	if slices.Sort(keys); !slices.Equal(paths, keys) || len(taken) != len(keys)+2 || !slices.Equal(p.ID[0].Keys, []string{"a.b"}) {
		t.Errorf("got paths %q, id %q and %d names", paths, p.ID, len(taken))
	}
}

func TestUnboundedKeys(t *testing.T) {
	var text strings.Builder
	for i := range 2 * maxNodes {
		fmt.Fprintf(&text, `{"kind":"x","scores":{"u%d":1},"rare%d":1}`+"\n", i, i)
	}
	if _, p := mustPropose(t, text.String(), Options{}); describe(allFields(p)) != "kind STRING, scores JSON" {
		t.Errorf("got %.200s", describe(allFields(p)))
	}
}

// clicks makes sessions of page views over two days, with 3+2×attributes columns.
func clicks(sessions, attributes int) string {
	random := rand.New(rand.NewPCG(1, 2))
	var text strings.Builder
	for session := range sessions {
		var shared strings.Builder
		for i := range attributes {
			fmt.Fprintf(&shared, `,"device_%d":"a rather long value %d"`, i, random.IntN(4))
		}
		for range 5 + random.IntN(10) {
			fmt.Fprintf(&text, `{"session_id":"s-%d","event_id":"%032x","ts":%d%s`, session, random.Uint64(), 1772600767000+random.Int64N(1e8), &shared)
			for i := range attributes {
				fmt.Fprintf(&text, `,"count_%d":%d`, i, random.IntN(100)*i)
			}
			text.WriteString("}\n")
		}
	}
	return text.String()
}

func TestClickstream(t *testing.T) {
	text := clicks(60, 64)
	result, p := mustPropose(t, text, Options{})
	if describe(p.Key) != "session_id STRING" || len(p.Latest) != 64 || p.ID[0].String() != "event_id" || p.Time.From[0].String() != "ts" {
		t.Errorf("got %q", result.Choices)
	}

	// The outcome is that of whole rows, though init never holds one.
	layout, _ := proto.NewLayout(p, proto.Numbering{})
	var batch proto.Batch
	batch.Reset(now, proto.AllDays)
	encoder, folder := layout.NewMapper(), layout.NewFolder()
	encoder.Map(&proto.Message{Data: []byte(text)}, &batch)
	rows := map[string][][]byte{}
	for _, event := range batch.Events {
		rows[string(event.Key)] = append(rows[string(event.Key)], event.Body)
	}
	var want proto.Size
	for key, bodies := range rows {
		_, size, _ := folder.Fold(nil, []byte(key), bodies, 0)
		want.Nested, want.Flat = want.Nested+size.Nested, want.Flat+size.Flat
	}
	if result.Size != want || result.Rows != len(rows) || result.FlatAsText != want.Flat+16*int64(result.Events) {
		t.Errorf("got %+v, want %+v in %d rows", result.Outcome, want, len(rows))
	}
	if left := encoder.Unmapped.Counts(); len(left) > 0 {
		t.Errorf("no column took %v", left)
	}
}

func TestLatestIsConstantInTheWholeSample(t *testing.T) {
	const row = "u1,a long name of a plan,a long name of a city\n"
	_, p := mustPropose(t, "user_id,plan,city\n"+strings.Repeat(row, maxTableEvents)+"u1,,a long name of a city\n", Options{Key: []string{"user_id"}})
	if got := describe(p.Latest); got != "city STRING" {
		t.Errorf("got latest %s", got)
	}
}

func TestTimeAndID(t *testing.T) {
	for _, c := range []struct{ text, time, id string }{
		{"born,updated,started\n1990-01-01,2026-01-02 10:00,2026-01-02 09:00\n", "[started]", "[]"},
		{"taxi_id,trip_id,trip_start\na,b,1772600767\nc,d,1772600768\n", "[trip_start]", "[trip_id]"},
		{"user_id,n\n1,1\n2,1\n", "[@publish_time]", "[]"},
		{"id,day\n1,2026-01-02\n1,2026-01-02\n", "[day]", "[]"},
		{"id,at\n7,2026-01-02\n7.0,\n", "[at @publish_time]", "[]"},
		{`{"at":""} {"at":"2026-01-02"}`, "[at @publish_time]", "[]"},
		{`{"user":{"id":1},"event":{"id":1,"time":1772600767}}`, "[event.time]", "[event.id]"},
	} {
		result, p := mustPropose(t, c.text, Options{})
		if time, id := fmt.Sprint(p.Time.From), fmt.Sprint(p.ID); time != c.time || id != c.id || result.Duplicates > 0 {
			t.Errorf("%q: got time %s and id %s", c.text, time, id)
		}
	}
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
		{`{"a":1,"a":2}`, Options{}, "stdin:1: field a is there twice"},
		{"at,n\n01/02/2026,1\n", Options{}, "--date-order"},
		{"date,n\n40513.35,1\n", Options{}, "date does not hold times"},
		{"at,n\n2026-01-02,1\nsoon,1\n2026-01-02,1\n", Options{}, "stdin:3: at is not a time"},
		{"a,b\nx,1\n", Options{Key: []string{"c"}}, `--key "c": the sample has no such field; it has a, b`},
		{`{"a":[1]}`, Options{Key: []string{"a"}}, "lists or objects"},
		{"a,b\nx,1\n,1\n", Options{ID: "a"}, "missing in 1 event"},
		{"a,b,c\nx,1,y\nx,2,y\n", Options{ID: "a", Key: []string{"c"}}, "not unique"},
	} {
		if _, err := propose(c.text, c.options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestWarnings(t *testing.T) {
	result, _ := mustPropose(t, "a,b\nx,1.5\nx\nx,about 2\nx,2.5\nx,3.5\n", Options{})
	for _, want := range []string{"stdin:3: the row has 1 of the header's 2 cells", "b is STRING rather than FLOAT64 because of 1 value, the first at stdin:4"} {
		if !strings.Contains(strings.Join(result.Warnings, "\n"), want) {
			t.Errorf("got %q, want %s", result.Warnings, want)
		}
	}
}

func TestAnySampleNests(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	scalars := []string{"null", "1", "2.0", "-0.5", `"007"`, `""`, `" "`, `"NA"`, `"-"`, `"+"`, "true", `"x"`, `"$1.50"`, `"2026-01-02"`,
		`"13/01/2026"`, "1772600767", `"0123456789abcdef"`, "1e30", `"1,234"`}
	var generate func(depth int, object bool) string
	generate = func(depth int, object bool) string {
		var parts []string
		switch kind := random.IntN(4); {
		case object || kind == 0 && depth < 3:
			for _, i := range random.Perm(4)[:1+random.IntN(3)] {
				parts = append(parts, fmt.Sprintf("%q:%s", []string{"a", "id", "a_id", "price"}[i], generate(depth+1, false)))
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
	for range 400 {
		text := generate(0, true) + "\n" + generate(0, true) + "\n"
		if result, _ := mustPropose(t, text, Options{Time: "@publish_time"}); result.Events != 2 || result.Duplicates > 0 {
			t.Fatalf("%s: got %+v", text, result.Outcome)
		}
	}
}

func BenchmarkConfig(b *testing.B) {
	text := clicks(500, 64)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := propose(text, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
