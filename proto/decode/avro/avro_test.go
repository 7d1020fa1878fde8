package avro_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"nestd/proto/decode"
	"nestd/proto/decode/avro"
)

// generator makes a random schema, and a function that makes its data: as goavro takes them, and as they should read.
type generator struct {
	*rand.Rand
	names int
}

type maker func() (native, want any)

func same(next func() any) maker {
	return func() (any, any) { v := next(); return v, v }
}

func (g *generator) long() int64 { return int64(g.Uint64()) >> g.IntN(64) }

// typ also gives the name by which goavro knows the type in a union.
func (g *generator) typ(choice, depth int) (schema, tag string, next maker) {
	g.names++
	name := fmt.Sprintf("ns.T%d", g.names)
	switch choice {
	case 0:
		return `"null"`, "null", same(func() any { return nil })
	case 1:
		return `"boolean"`, "boolean", same(func() any { return g.IntN(2) == 0 })
	case 2:
		return `"float"`, "float", same(func() any { return float32(g.long()) / 1000 })
	case 3:
		return `"double"`, "double", same(func() any { return float64(g.long()) / 1000 })
	case 4:
		return `"string"`, "string", same(func() any { return []string{"", "a", "é\n\"😀"}[g.IntN(3)] })
	case 5:
		return `"long"`, "long", same(func() any { return g.long() })
	case 6:
		return `{"type":"fixed","size":2,"name":"` + name + `"}`, name, same(func() any { return []byte{byte(g.Uint32()), 0xff} })
	case 7:
		return `{"type":"enum","symbols":["A","B"],"name":"` + name + `"}`, name, same(func() any { return []string{"A", "B"}[g.IntN(2)] })
	case 8:
		return `{"type":"int","logicalType":"date"}`, "int.date", func() (any, any) {
			day := time.Unix(86400*g.Int64N(30000), 0).UTC()
			return day, day.Format(time.DateOnly)
		}
	case 9:
		return `{"type":"bytes","logicalType":"decimal","precision":40,"scale":3}`, "bytes.decimal", func() (any, any) {
			n := new(big.Rat).Mul(big.NewRat(g.long(), 1000), big.NewRat(g.long(), 1))
			return n, json.Number(n.FloatString(3))
		}
	case 10:
		schema, next := g.collection(g.IntN(2) == 0, depth)
		return schema, schema[len(`{"type":"`):strings.Index(schema, `",`)], next
	default:
		schema, next := g.record(name, depth)
		return schema, name, next
	}
}

// maybeUnion makes a type that may be a union.
func (g *generator) maybeUnion(depth int) (string, maker) {
	choices := g.Perm(12 - 2*min(depth/3, 1))
	if g.IntN(3) > 0 {
		schema, _, next := g.typ(choices[0], depth+1)
		return schema, next
	}
	var schemas, tags []string
	var makers []maker
	for _, choice := range choices[:1+g.IntN(3)] {
		schema, tag, next := g.typ(choice, depth+1)
		schemas, tags, makers = append(schemas, schema), append(tags, tag), append(makers, next)
	}
	return "[" + strings.Join(schemas, ",") + "]", func() (any, any) {
		i := g.IntN(len(tags))
		native, want := makers[i]()
		return goavro.Union(tags[i], native), want
	}
}

func (g *generator) collection(isMap bool, depth int) (string, maker) {
	schema, next := g.maybeUnion(depth)
	if isMap {
		return `{"type":"map","values":` + schema + "}", func() (any, any) {
			native, want := map[string]any{}, map[string]any{}
			for _, key := range []string{"string", "", "é"}[:g.IntN(4)] {
				native[key], want[key] = next()
			}
			return native, want
		}
	}
	return `{"type":"array","items":` + schema + "}", func() (any, any) {
		native, want := []any{}, []any{}
		for range g.IntN(4) {
			n, w := next()
			native, want = append(native, n), append(want, w)
		}
		return native, want
	}
}

func (g *generator) record(name string, depth int) (string, maker) {
	var fields []string
	makers := make([]maker, 1+g.IntN(6))
	for i := range makers {
		var schema string
		schema, makers[i] = g.maybeUnion(depth)
		fields = append(fields, fmt.Sprintf(`{"name":"f%d","type":%s}`, i, schema))
	}
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(fields, ",") + "]}", func() (any, any) {
		native, want := map[string]any{}, map[string]any{}
		for i, next := range makers {
			native[fmt.Sprint("f", i)], want[fmt.Sprint("f", i)] = next()
		}
		return native, want
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// exact parses JSON, with equal numbers made equal however they are spelled.
func exact(text []byte) (tree any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	must(0, d.Decode(&tree))
	var walk func(any) any
	walk = func(v any) any {
		switch v := v.(type) {
		case json.Number:
			n, _ := new(big.Rat).SetString(string(v))
			return json.Number(n.String())
		case []any:
			for i := range v {
				v[i] = walk(v[i])
			}
		case map[string]any:
			for key := range v {
				v[key] = walk(v[key])
			}
		}
		return v
	}
	return walk(tree)
}

func read(s *avro.Schema, encoding string, data []byte) (string, *decode.Error) {
	d := decode.New(decode.Options{Schema: s})
	d.Open(&decode.Message{Data: data, Attributes: map[string]string{decode.SchemaRevisionAttribute: "1", decode.SchemaEncodingAttribute: encoding}})
	e := d.Next()
	if e == nil {
		return "", nil
	}
	if e.Err != nil {
		return "", e.Err
	}
	return string(e.AppendJSON(nil, 0, nil)), nil
}

func TestAgreesWithTheReference(t *testing.T) {
	for seed := range uint64(300) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
		definition, next := g.record("ns.Root", 0)
		codec, s := must(goavro.NewCodec(definition)), must(avro.Parse(definition))
		native, want := next()
		wanted := must(json.Marshal(want))
		data := must(codec.BinaryFromNative(nil, native))
		for encoding, data := range map[string][]byte{"BINARY": data, "JSON": must(codec.TextualFromNative(nil, native))} {
			if got, err := read(s, encoding, data); err != nil || !reflect.DeepEqual(exact([]byte(got)), exact(wanted)) {
				t.Fatalf("seed %d: %s %q:\n got %s, %v\nwant %s", seed, encoding, data, got, err, wanted)
			}
		}
		if len(data) > 1 {
			if _, err := read(s, "BINARY", data[:1+g.IntN(len(data)-1)]); err == nil {
				t.Fatalf("seed %d: took a datum that was cut short", seed)
			}
		}
	}
}

func withField(typ string) *avro.Schema {
	return must(avro.Parse(`{"type":"record","name":"R","namespace":"a.b","fields":[{"name":"v","default":"wrong","type":` + typ + `}]}`))
}

func longs(values ...int64) (data []byte) {
	for _, v := range values {
		data = binary.AppendVarint(data, v)
	}
	return data
}

func logical(underlying, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, underlying, name)
}

func TestBinaryValues(t *testing.T) {
	for _, c := range []struct {
		typ  string
		data []byte
		want string
	}{
		{logical("long", "timestamp-millis"), longs(-1), `"1969-12-31T23:59:59.999Z"`},
		{logical("long", "timestamp-millis"), longs(math.MaxInt64), `9223372036854775807`},
		{logical("long", "timestamp-micros"), longs(1e15 + 1), `"2001-09-09T01:46:40.000001Z"`},
		{logical("long", "timestamp-nanos"), longs(1e18 + 1), `"2001-09-09T01:46:40.000000001Z"`},
		{logical("long", "local-timestamp-micros"), longs(1e15), `"2001-09-09T01:46:40"`},
		{logical("int", "time-millis"), longs(3_723_004), `"01:02:03.004"`},
		{logical("long", "time-micros"), longs(-1), `-1`},
		{logical("long", "date"), longs(1), `1`},
		{logical("long", "made-up"), longs(1), `1`},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, []byte("0123456789abcdef"), `"30313233-3435-3637-3839-616263646566"`},
		{`{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, []byte{1, 0, 0, 0, 2, 0, 0, 0, 0xe9, 3, 0, 0}, `"P1M2DT1.001S"`},
		{`{"type":"fixed","name":"N","size":1,"logicalType":"decimal","precision":2,"scale":2}`, []byte{0xfb}, `-0.05`},
		{`{"type":"string","sqlType":"JSON"}`, append(longs(3), "[1]"...), `[1]`},
		{`"double"`, binary.LittleEndian.AppendUint64(nil, math.Float64bits(math.NaN())), `"NaN"`},
		{`{"type":"array","items":"int"}`, longs(-2, 2, 7, 8, 1, 9, 0), `[7,8,9]`},
		{`{"type":"map","values":{"type":"array","items":"int"}}`, slices.Concat(longs(3, 1), []byte("a"), longs(1, 1, 0, 1), []byte("b"),
			longs(2, 2, 3, 0, 1), []byte("a"), longs(0, 0)), `{"b":[2,3],"a":[]}`},
		{`["null","R"]`, longs(1, 1, 0), `{"v":{"v":null}}`},
	} {
		if got, err := read(withField(c.typ), "BINARY", c.data); got != `{"v":`+c.want+`}` {
			t.Errorf("%s: got %s, %v; want %s", c.typ, got, err, c.want)
		}
	}
}

func TestJSONUnions(t *testing.T) {
	s := withField(`["null","string","R",` + logical("long", "timestamp-millis") + `]`)
	for text, want := range map[string]string{
		`{"v":{"a.b.R":{"v":{"R":{"v":null}}}}}`: `{"v":{"v":{"v":null}}}`,
		`{"v":{"long":1000},"other":{"long":1}}`: `{"v":"1970-01-01T00:00:01Z","other":{"long":1}}`,
		`{"v":{"long.timestamp-millis":0}}`:      `{"v":"1970-01-01T00:00:00Z"}`,
		`{"v":{"v":"bare"}}`:                     `{"v":{"v":"bare"}}`,
		`{"v":[true]}`:                           `{"v":[true]}`,
	} {
		if got, err := read(s, "JSON", []byte(text)); got != want {
			t.Errorf("%s: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const nulls = `{"type":"array","items":"null"}`
	longName := `{"type":"array","items":{"type":"record","name":"L","fields":[{"type":"null","name":"` + strings.Repeat("n", 1000) + `"}]}}`
	for _, c := range []struct {
		typ  string
		data []byte
		want string
	}{
		{`"string"`, longs(5, 1), "not valid binary Avro for a.b.R: the data ends early, or a length is wrong in field v; publish"},
		{`"string"`, longs(-1), "a length is wrong"},
		{`"string"`, []byte{2, 0xff}, "not UTF-8"},
		{`"int"`, longs(1, 1), "more bytes follow"},
		{`"int"`, longs(1 << 40), "more than 32 bits"},
		{`"boolean"`, []byte{2}, "neither 0 nor 1"},
		{`["null","R"]`, longs(1, 2), "no such branch in field v.v"},
		{`"R"`, []byte{0}, "more than 100 levels"},
		{nulls, longs(math.MaxInt64, 0), "more than 1000000"},
		{nulls, longs(math.MinInt64, 0, 0), "more than 1000000"},
		{nulls, longs(600_000, 600_000, 0), "more than 1000000"},
		{longName, longs(100_000, 0), "with its schema's field names"},
	} {
		if _, err := read(withField(c.typ), "BINARY", c.data); err == nil || !strings.Contains(err.Reason, c.want) {
			t.Errorf("%.40s: got %v, want %q", c.typ, err, c.want)
		}
	}
}

func TestFields(t *testing.T) {
	for typ, want := range map[string]string{
		`["null",` + logical("long", "timestamp-micros") + `]`:               "TIMESTAMP",
		logical("string", "datetime"):                                        "DATETIME",
		`["null",{"type":"array","items":"float"}]`:                          "FLOAT64[]",
		`{"type":"array","items":["null","int"]}`:                            "JSON",
		`["int","string"]`:                                                   "JSON",
		`["null","R"]`:                                                       "JSON",
		`{"type":"bytes","logicalType":"decimal","precision":30,"scale":10}`: "BIGNUMERIC",
		`{"type":"record","name":"S","fields":[{"name":"a","type":"int"}]}`:  "STRUCT",
	} {
		f := withField(typ).Fields()[0]
		if got := f.Type.String() + map[bool]string{true: "[]"}[f.Repeated]; got != want {
			t.Errorf("%s is %s, want %s", typ, got, want)
		}
	}
}

// FuzzBinary holds that a datum which the reference reads, and writes again, has the same values both times.
func FuzzBinary(f *testing.F) {
	var schemas []*avro.Schema
	var codecs []*goavro.Codec
	for seed := range uint8(16) {
		definition, next := (&generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}).record("ns.Root", 0)
		schemas, codecs = append(schemas, must(avro.Parse(definition))), append(codecs, must(goavro.NewCodec(definition)))
		native, _ := next()
		f.Add(seed, must(codecs[seed].BinaryFromNative(nil, native)))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		s, codec := schemas[which%16], codecs[which%16]
		var tape decode.Tape
		if s.ReadBinary(&tape, data) != nil || tape.Len() > 1000 {
			return
		}
		got := tape.AppendJSON(nil, 0, nil)
		native, rest, err := codec.NativeFromBinary(data)
		if err != nil && strings.Contains(err.Error(), "duplicate key") {
			return
		}
		if err != nil || len(rest) > 0 {
			t.Fatalf("took what the reference refuses: %v", err)
		}
		again, err := codec.BinaryFromNative(nil, native)
		if err != nil || len(again) != len(data) { // the reference has rounded a value, or the datum was padded
			return
		}
		if want, refused := read(s, "BINARY", again); refused != nil || !reflect.DeepEqual(exact(got), exact([]byte(want))) {
			t.Fatalf("got %s, and from the reference's bytes %s, %v", got, want, refused)
		}
	})
}

func FuzzJSON(f *testing.F) {
	var schemas []*avro.Schema
	for seed := range uint8(16) {
		definition, next := (&generator{Rand: rand.New(rand.NewPCG(uint64(seed), 1))}).record("ns.Root", 0)
		schemas = append(schemas, must(avro.Parse(definition)))
		native, _ := next()
		f.Add(seed, must(must(goavro.NewCodec(definition)).TextualFromNative(nil, native)))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		if got, err := read(schemas[which%16], "JSON", data); err == nil && got != "" && !json.Valid([]byte(got)) {
			t.Fatalf("gave %s", got)
		}
	})
}
