package value

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

//go:embed testdata/spellings.txt
var spellings string

// token reads JSON text as the event decoder would.
func token(t testing.TB, text string) Token {
	t.Helper()
	if !json.Valid([]byte(text)) {
		t.Fatalf("not JSON: %.80s", text)
	}
	switch text[0] {
	case '"':
		var s string
		if err := json.Unmarshal([]byte(text), &s); err != nil {
			t.Fatal(err)
		}
		return Token{KindString, []byte(s)}
	case 'n':
		return Token{KindNull, []byte(text)}
	case 't', 'f':
		return Token{KindBool, []byte(text)}
	case '{':
		return Token{KindObject, []byte(text)}
	case '[':
		return Token{KindArray, []byte(text)}
	}
	return Token{KindNumber, []byte(text)}
}

// parser takes a column as "TYPE;format=…;unit=…;zone=…".
func parser(t testing.TB, column string) *Parser {
	t.Helper()
	s := spec(t, column)
	if err := s.Check(); err != nil {
		t.Fatal(err)
	}
	return NewParser(s)
}

func spec(t testing.TB, column string) (s Spec) {
	t.Helper()
	settings := strings.Split(column, ";")
	s.Type, _ = ParseType(settings[0])
	for _, setting := range settings[1:] {
		switch key, v, _ := strings.Cut(setting, "="); key {
		case "format":
			s.Format = v
		case "unit":
			s.Unit = v
		case "currency":
			s.Currency = v
		case "zone":
			var err error
			if s.Zone, err = time.LoadLocation(v); err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

func wireOf(t testing.TB, p *Parser, text string) []byte {
	t.Helper()
	wire, err := p.Append(nil, token(t, text))
	if err != nil {
		t.Fatalf("%+v of %.80s: %v", p.spec, text, err)
	}
	return wire
}

func checkRoundTrip(t testing.TB, p *Parser, wire []byte) {
	t.Helper()
	text := string(p.AppendJSON(nil, wire))
	if back := wireOf(t, p, text); !bytes.Equal(back, wire) {
		t.Fatalf("%+v: %x was written as %s and read back as %x", p.spec, wire, text, back)
	}
}

// eachSpelling visits testdata/spellings.txt, whose first lines explain it.
func eachSpelling(t testing.TB, visit func(column, text, want string)) {
	var column string
	for line := range strings.Lines(spellings) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#':
		case strings.HasPrefix(line, "== "):
			column = line[3:]
		default:
			want, texts, ok := strings.Cut(line, " <- ")
			if !ok {
				t.Fatalf("bad line: %s", line)
			}
			for text := range strings.SplitSeq(texts, " | ") {
				visit(column, text, want)
			}
		}
	}
}

func TestSpellings(t *testing.T) {
	eachSpelling(t, func(column, text, want string) {
		p := parser(t, column)
		out, err := p.Append([]byte("kept"), token(t, text))
		wire, kept := bytes.CutPrefix(out, []byte("kept"))
		if !kept || err != nil && len(wire) > 0 {
			t.Errorf("%s %s: dst became %q", column, text, out)
		}
		switch reason, refused := strings.CutPrefix(want, "! "); {
		case refused && (err == nil || !strings.Contains(err.Error(), reason)):
			t.Errorf("%s %s: got %x, %v; want an error with %q", column, text, wire, err, reason)
		case refused, want == "NULL" && errors.Is(err, ErrNull):
		case err != nil:
			t.Errorf("%s %s: %v", column, text, err)
		default:
			if got := NewParser(Spec{Type: p.spec.Type}).AppendJSON(nil, wire); string(got) != want {
				t.Errorf("%s %s: got %s, want %s", column, text, got, want)
			}
			checkRoundTrip(t, p, wire)
		}
	})
}

func TestCheck(t *testing.T) {
	for column, fix := range map[string]string{
		"STRUCT":                                   "scalar",
		"INT64;unit=ms":                            "remove it",
		"TIMESTAMP;unit=seconds":                   "s, ms, us or ns",
		"STRING;currency=$":                        "remove it",
		"NUMERIC;currency=dollars":                 "USD",
		"STRING;format=currency":                   "remove it",
		"BYTES;format=base32":                      "hex or base64",
		"NUMERIC;format=money":                     "currency",
		"TIMESTAMP;format=yyyy-MM-dd":              "strftime",
		"TIMESTAMP;format=%Y-%m-%d %Q":             "unsupported",
		"TIMESTAMP;format=%Y-%m-%d %":              "unsupported",
		"TIMESTAMP;format=%Y-%m-%d %I:%M":          "add %p",
		"TIMESTAMP;format=%Y-%m-%d %H:%m":          "twice",
		"DATE;format=%Y-%M-%d":                     "add the month",
		"DATE;format=%m/%d":                        "add the year",
		"DATETIME;format=%F %T%z":                  "TIMESTAMP",
		"TIME;format=%F %T":                        "remove the date",
		"INT64;format=decimal_comma decimal_point": "pair",
	} {
		if err := spec(t, column).Check(); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("%s: got %v, want an error with %q", column, err, fix)
		}
	}
}

func TestInstant(t *testing.T) {
	for _, c := range []struct{ column, date, clock, want string }{
		{"DATE", `"2026-03-04"`, `"5:06:07.25 PM"`, "2026-03-04T17:06:07.25Z"},
		{"DATE;zone=America/Chicago", `"2026-03-04T00:00:00.000"`, `"23:30"`, "2026-03-05T05:30:00Z"},
		{"DATE;zone=America/Chicago", `"2026-03-08"`, `"12:00"`, "2026-03-08T17:00:00Z"},
		{"DATE;format=%d/%m/%Y", `"31/12/1969"`, `"0:01"`, "1969-12-31T00:01:00Z"},
	} {
		dates := parser(t, c.column)
		micros, err := dates.Instant(wireOf(t, dates, c.date), wireOf(t, parser(t, "TIME"), c.clock))
		if got := time.UnixMicro(micros).UTC().Format(time.RFC3339Nano); err != nil || got != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestParseType(t *testing.T) {
	for name, want := range map[string]Type{
		"string": String, "Integer": Int64, "FLOAT": Float64, "boolean": Bool, "decimal": Numeric,
		"BIGDECIMAL": BigNumeric, "json": JSON, "STRUCT": 0, "RECORD": 0, "INTERVAL": 0, "": 0,
	} {
		if got, ok := ParseType(name); got != want || ok != (want != 0) {
			t.Errorf("%q: got %v, %v", name, got, ok)
		}
	}
}

func TestLogicalBytes(t *testing.T) {
	for _, c := range []struct {
		column, text string
		want         int
	}{
		{"STRING", `"né"`, 5}, {"BYTES", `"/+8="`, 4}, {"BOOL", "true", 1}, {"DATE", `"2026-03-04"`, 8},
		{"NUMERIC", "1", 16}, {"BIGNUMERIC", "1", 32}, {"JSON", "[1, 2]", 5},
		{"GEOGRAPHY", `"POINT EMPTY"`, 16},
		{"GEOGRAPHY", `"GEOMETRYCOLLECTION(POINT(1 2), LINESTRING( -1 2, .5 4))"`, 16 + 3*24},
		{"GEOGRAPHY", `{"type": "LineString", "coordinates": [[1, 2], [-3, 4]]}`, 16 + 2*24},
	} {
		p := parser(t, c.column)
		if got := p.spec.Type.LogicalBytes(wireOf(t, p, c.text)); got != c.want {
			t.Errorf("%s %s: got %d, want %d", c.column, c.text, got, c.want)
		}
	}
}

func TestCompare(t *testing.T) {
	for column, ascending := range map[string][]string{
		"INT64":    {"-300", "-1", "0", "127", "128", "256"},
		"FLOAT64":  {`"NaN"`, `"-Inf"`, "-1", "0", "0.5", `"Inf"`},
		"BOOL":     {"false", "true"},
		"STRING":   {`""`, `"B"`, `"a"`, `"é"`},
		"DATE":     {`"1969-12-31"`, `"1970-01-01"`, `"2026-03-04"`},
		"DATETIME": {`"2025-12-31 23:59:59.9"`, `"2026-01-01"`},
	} {
		p := parser(t, column)
		for i, a := range ascending {
			for j, b := range ascending {
				if got := p.spec.Type.Compare(wireOf(t, p, a), wireOf(t, p, b)); got != max(-1, min(1, i-j)) {
					t.Errorf("%s: comparing %s with %s gave %d", column, a, b, got)
				}
			}
		}
	}
}

func TestFloatSum(t *testing.T) {
	p := parser(t, "FLOAT64")
	for terms, want := range map[string]string{
		"":                   "0",
		"1e16 1 -1e16":       "1",
		"1e308 1e308 -1e308": "1e+308",
		"1e308 2.5 -1e308":   "2.5",
		`1 "Inf"`:            `"Infinity"`,
		`"-Inf" "Inf"`:       `"NaN"`,
		"1e308 1e308":        ErrOverflow.Error(),
	} {
		var s Sum
		for term := range strings.FieldsSeq(terms) {
			s.Add(Float64, wireOf(t, p, term))
		}
		var got string
		if wire, err := s.Append(nil, Float64); err != nil {
			got = err.Error()
		} else {
			got = string(p.AppendJSON(nil, wire))
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", terms, got, want)
		}
	}
}

func TestShortFloatsAgreeWithStrconv(t *testing.T) {
	random, p := rand.New(rand.NewPCG(1, 2)), parser(t, "FLOAT64")
	for range 20_000 {
		text := strconv.FormatFloat(random.NormFloat64()*math.Pow10(random.IntN(16)), 'f', random.IntN(15), 64)
		want, _ := strconv.ParseFloat(text, 64)
		if got := floatOf(wireOf(t, p, text)); got != want {
			t.Fatalf("%s: got %v", text, got)
		}
	}
}

func TestHugeInputs(t *testing.T) {
	zeros := strings.Repeat("0", 1<<20)
	for _, column := range []string{"INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC"} {
		p := parser(t, column)
		for _, text := range []string{"-7" + zeros + "e-1048576", "-0." + zeros + "7e1048577", "-7." + zeros} {
			if got := p.AppendJSON(nil, wireOf(t, p, text)); string(got) != "-7" {
				t.Errorf("%s %.20s…: got %s", column, text, got)
			}
		}
		if _, err := p.Append(nil, token(t, "1"+zeros)); err == nil {
			t.Errorf("%s took a million digits", column)
		}
	}
}

func TestZoneCacheIsBounded(t *testing.T) {
	var c zoneCache
	for i := range 2 * maxZones {
		c.find([]byte{'X', 'A' + byte(i%26), 'A' + byte(i/26%26), 'A' + byte(i/676)})
	}
	if len(c) > maxZones || c.find([]byte("Asia/Tokyo")) == nil {
		t.Errorf("the cache holds %d names, or has stopped finding zones", len(c))
	}
}

var ordinary = []struct{ name, column, text string }{
	{"string", "STRING", `"Credit Card"`},
	{"int", "INT64", "1080"},
	{"float", "FLOAT64", "13.75"},
	{"float_quoted", "FLOAT64", `"-87.618868355"`},
	{"numeric", "NUMERIC", "19.99"},
	{"bignumeric", "BIGNUMERIC", "19.99"},
	{"currency", "NUMERIC;format=currency", `"$1,234.50"`},
	{"bool", "BOOL", "true"},
	{"hex", "BYTES;format=hex", `"00112233445566778899aabbccddeeff00112233"`},
	{"timestamp", "TIMESTAMP", `"2026-03-04T05:06:07Z"`},
	{"timestamp_local", "TIMESTAMP;zone=America/Chicago", `"2026-03-04T05:06:07.000"`},
	{"timestamp_named", "TIMESTAMP", `"2026-03-04 05:06:07 Europe/Berlin"`},
	{"timestamp_epoch", "TIMESTAMP", "1772600767250"},
	{"timestamp_format", "TIMESTAMP;format=%m/%d/%Y %I:%M:%S %p", `"04/06/2016 08:45:00 PM"`},
	{"timestamp_object", "TIMESTAMP", `{"seconds": 1772600767, "nanos": 250000000}`},
	{"date", "DATE", `"2026-03-04"`},
	{"geography", "GEOGRAPHY", `"POINT (-87.618868 41.890922)"`},
	{"json", "JSON", `{"a": [1, 2], "b": "text"}`},
	{"json_string", "JSON", `"text"`},
}

func TestOrdinaryValuesDoNotAllocate(t *testing.T) {
	dst := make([]byte, 0, 256)
	for _, c := range ordinary {
		p, tok := parser(t, c.column), token(t, c.text)
		var err error
		if n := testing.AllocsPerRun(10, func() { _, err = p.Append(dst, tok) }); n > 0 || err != nil {
			t.Errorf("%s: %v allocations, %v", c.name, n, err)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, c := range ordinary {
		b.Run(c.name, func(b *testing.B) {
			p, tok, dst := parser(b, c.column), token(b, c.text), make([]byte, 0, 256)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := p.Append(dst, tok); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
