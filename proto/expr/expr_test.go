package expr

import (
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/decode"
	"nestd/proto/value"
)

var testColumns = []Column{
	{Name: "quantity", Type: value.Int64}, {Name: "price", Type: value.Numeric}, {Name: "refund", Type: value.Numeric},
	{Name: "miles", Type: value.Float64}, {Name: "sku", Type: value.String}, {Name: "absent", Type: value.Int64},
	{Name: "at", Type: value.Timestamp}, {Name: "due", Type: value.Date}, {Name: "tags", Type: value.String, Repeated: true},
	{Name: "raw", Type: value.JSON}, {Name: "geo", Fields: []Column{{Name: "lat", Type: value.Float64, Number: 1}}},
}

const testEvent = `{"cents":250,"ratio":0.1,"Host":"Shop.Example","none":null,"blank":"NA","point":[-87.5,41.8,null],"user":{"plan":"pro","b":1,"a":[1]},
	"huge":123456789012345678901234567890,"page":"https://WWW.Example.com:8080/a%20b/c?utm_source=mail#top","secret":"hunter2"}`

type testInput struct {
	tape    *decode.Tape
	columns [][]byte
}

func (in *testInput) Column(i int) []byte           { return in.columns[i] }
func (in *testInput) Attributes() map[string]string { return map[string]string{"region": "eu"} }
func (in *testInput) Tape() *decode.Tape            { return in.tape }
func (in *testInput) IsNull(i int32) bool           { return string(in.tape.Text(i)) == "NA" }

func encode(t testing.TB, typ value.Type, texts ...string) (fields []byte) {
	t.Helper()
	for _, text := range texts {
		token := value.Token{Kind: value.KindString, Text: []byte(text)}
		if typ == value.JSON {
			token.Kind = value.KindObject
		}
		wire, err := value.NewParser(value.Spec{Type: typ}).Append(nil, token)
		if err != nil {
			t.Fatal(err)
		}
		if typ.Wire() == protowire.BytesType {
			wire = protowire.AppendBytes(nil, wire)
		}
		fields = append(protowire.AppendTag(fields, 1, typ.Wire()), wire...)
	}
	return fields
}

func newInput(t testing.TB) *testInput {
	t.Helper()
	tape := &decode.Tape{}
	if err := tape.ReadJSON([]byte(testEvent)); err != nil {
		t.Fatal(err)
	}
	geo := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), encode(t, value.Float64, "41.5"))
	return &testInput{tape, [][]byte{
		encode(t, value.Int64, "3"), encode(t, value.Numeric, "0.1"), encode(t, value.Numeric, "-3.39"),
		encode(t, value.Float64, "2.5"), encode(t, value.String, "mug"), nil,
		encode(t, value.Timestamp, "2026-05-01T10:00:00Z"), encode(t, value.Date, "2026-05-02"), encode(t, value.String, "a", "b"),
		encode(t, value.JSON, `{"n":7}`), geo,
	}}
}

// evaluate gives the column's value as JSON, NULL, or the error.
func evaluate(t testing.TB, in Input, source string, typ value.Type) string {
	t.Helper()
	p, err := Compile(source, testColumns, typ)
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	parser := value.NewParser(value.Spec{Type: typ})
	wire, err := NewEvaluator(in).AppendWire(nil, p, parser)
	switch {
	case errors.Is(err, value.ErrNull):
		return "NULL"
	case err != nil:
		return "error: " + err.Error()
	default:
		return string(parser.AppendJSON(nil, wire))
	}
}

func TestValues(t *testing.T) {
	in := newInput(t)
	for typ, cases := range map[value.Type]map[string]string{
		value.Numeric: {
			"quantity * price": "0.3", "price * quantity + refund": "-3.09", "-refund": "3.39", "price * 1.08": "0.108",
			"event.ratio * 3": "0.3", "event.cents / 100": "2.5", "price / 3": "0.033333333", "numeric(2) / 3": "0.666666667",
			"quantity * 12345678.9": "37037036.7", "round(refund, 1)": "-3.4", "math.abs(refund)": "3.39", "math.floor(refund)": "-4",
			"math.greatest(0, refund)": "0", "math.least(price, 1)": "0.1", "quantity > 2 ? price : 0": "0.1", "refund % 1": "-0.39",
			"math.greatest(price, refund, 0)": "0.1", "math.least([price, refund])": "-3.39", "math.least(event.point)": "NULL",
			"math.greatest(tags.filter(t, false).map(t, 1))": "NULL", "event.ratio in [0.1] ? 1 : 0": "1",
			"absent * price": "NULL", "coalesce(absent, event.none, price)": "0.1", `numeric("1.50") * 2`: "3",
			"price / 0": "error: it divides by zero", "price * event.huge * 100": "error: ", `numeric(event.secret)`: "error: a value cannot be converted",
		},
		value.BigNumeric: {"event.huge + 1": "123456789012345678901234567891", "miles * 0.07 + 0.1": "0.275"},
		value.Int64: {
			"event.cents / quantity": "83", "int(refund)": "-3", "round(miles)": "3", "math.round(event.cents)": "250", "round(1250, -2)": "1300",
			"tags.size()": "2", "raw.n + 1": "8", "at.getHours()": "10", "absent == 0 ? null : 1": "NULL", "quantity == 3 ? null : 1": "NULL",
			"event.?missing.orValue(4)": "4", "event.?cents": "250", "size(event.user)": "3", "miles * 2": "5", "event.ratio * 50 % 2": "1",
			"event.cents / (quantity - 3)": "error: it divides by zero", "event.cents * 9223372036854775807": "error: a result is out of",
			"event.secret * 2": "error: an operator or function got", "miles": "error: ", "coalesce(1 / (quantity - 3), 0)": "error: it divides",
			"lists.range(2000).map(a, lists.range(2000).map(b, a + b)).size()": "error: it took more than",
		},
		value.Float64: {
			"event.point[0]": "-87.5", "event.point[2] + 1": "NULL", "event.point[9]": "NULL", "event.missing.deeper[0]": "NULL",
			"quantity / 2": "1.5", "event.cents * miles": "625", "geo.lat": "41.5", "round(2.675, 2)": "2.68", "double(price)": "0.1",
			"miles / 0.0": "error: it divides by zero",
		},
		value.String: {
			"event.host.lowerAscii()": `"shop.example"`, `sku + "-" + string(price)`: `"mug-0.1"`, "attributes.region": `"eu"`,
			"attributes.missing": "NULL", "event.blank": "NULL", "due": `"2026-05-02"`, `tags.join(",")`: `"a,b"`,
			"url.host(event.page)": `"www.example.com"`, "url.path(event.page)": `"/a b/c"`, `url.query(event.page, "utm_source")`: `"mail"`,
			`url.host("%%")`: "NULL", `url.query(event.page, "other")`: "NULL", `event.user.map(k, k).join()`: `"planba"`,
			`url.host("https://a.example/100%")`: `"a.example"`, `url.path("https://a.example/a%20b/5%#1%")`: `"/a b/5%"`,
			`string(timestamp(event.secret))`: "error: a value cannot be converted",
		},
		value.Bool: {
			"price == 0.1": "true", "0 < price": "true", "0 != price": "true", "has(event.none)": "false",
			"price in [0.1, 2.0]": "true", "price * 30 in [3, 4]": "true", "0.1 in [price]": "true", "price in [1]": "false",
			"[0.1] == [price]": "true", "[0.1, 1] == [price]": "false", "absent in [1]": "NULL",
			"lists.range(5000).all(a, a in lists.range(5000))": "error: it took more than",
		},
		value.Timestamp: {`at + duration("90m")`: `"2026-05-01T11:30:00Z"`},
		value.Date:      {"string(at).substring(0, 10)": `"2026-05-01"`},
		value.JSON:      {"event.user": `{"a":[1],"b":1,"plan":"pro"}`, `{"n": price, "p": event.point}`: `{"n":0.1,"p":[-87.5,41.8,null]}`},
	} {
		for source, want := range cases {
			got := evaluate(t, in, source, typ)
			if failure := strings.HasPrefix(want, "error: "); got != want && (!failure || !strings.HasPrefix(got, want)) {
				t.Errorf("%s as %s gives %s, want %s", source, typ, got, want)
			}
			if strings.Contains(got, "hunter2") {
				t.Errorf("%s quotes a value: %s", source, got)
			}
		}
	}
}

func TestConditions(t *testing.T) {
	e := NewEvaluator(newInput(t))
	for source, want := range map[string]bool{
		`event.kind == "ping" || event.host.contains("Shop")`: true, `event.kind == "ping" || event.cents > 999`: false,
		`event.kind != "ping"`: false, `!(event.kind == "ping")`: false, `!(event.kind == "ping" && false)`: true,
		"event.kind == null": true, "null == event.none": true, "absent == null": true, "sku != null": true, "event.kind != null": false,
		"event.cents >= 249.5": true, `"plan" in event.user`: true, `event.user.plan in ["pro", "team"]`: true, "event.missing": false,
	} {
		p, err := CompileCondition(source, testColumns)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got, err := e.Matches(p); got != want || err != nil {
			t.Errorf("%s gives %v, %v; want %v", source, got, err, want)
		}
	}
	p, _ := CompileCondition("event.cents", nil)
	if _, err := e.Matches(p); !errors.Is(err, errNotBool) {
		t.Errorf("a number as a condition gives %v", err)
	}
}

func TestLookupsInALargeObject(t *testing.T) {
	const members = 100_000
	event := []byte(`{"m":{"Twin":1,"twin":2`)
	for i := range members {
		event = fmt.Appendf(event, `,"Key%d":%d`, i, i)
	}
	in := newInput(t)
	in.tape.Reset()
	if err := in.tape.ReadJSON(append(event, "}}"...)); err != nil {
		t.Fatal(err)
	}
	for source, want := range map[string]string{
		"event.m.twin": "2", "event.m.TWIN": "1", "event.m.key99999": "99999", "event.m.absent": "NULL",
		`lists.range(30000).exists(i, string(i) in event.m) ? 1 : 0`: "0",
	} {
		if got := evaluate(t, in, source, value.Int64); got != want {
			t.Errorf("%s gives %s, want %s", source, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for source, want := range map[string]string{
		"":                           "1:1: the expression is empty",
		"quantity *\n  prise":        "2:3: there is no column prise beside this expression; write event.prise",
		"Price * 2":                  "1:1: there is no column Price; did you mean price?",
		"quantity * sku":             "1:10: * does not apply to (int, string)",
		`price + "x"`:                "1:7: + does not apply to (double, string)",
		"now()":                      "cannot read a clock",
		"upper(sku)":                 "there is no function upper",
		"quantity > 1 AND price > 2": "CEL, not SQL",
		"(quantity":                  "check the brackets",
		"quantity > 1 ? sku : 2":     "two values of one type",
		"quantity > 1":               "it gives bool, which a NUMERIC column cannot hold",
		"coalesce(price)":            "1:9: coalesce needs at least two values",
		`sku.matches("(") ? 1 : 2`:   "1:13: invalid matches argument",
		strings.Repeat("(", 5000):    "recursion",
	} {
		_, err := Compile(source, testColumns, value.Numeric)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %s", source, err, want)
		}
	}
}

func TestInputs(t *testing.T) {
	p, err := Compile(`tags.exists(sku, sku == event.a["b"].c) && price > event.?d.orValue(0) && event[attributes.k] == 1`, testColumns, value.Bool)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(p.Columns, []int{1, 8}) || fmt.Sprint(p.Paths) != "[[a b c] [d] []]" || !p.ReadsAttributes {
		t.Errorf("it reads columns %v, paths %v, attributes %v", p.Columns, p.Paths, p.ReadsAttributes)
	}
}

func TestPathsPassThroughLists(t *testing.T) {
	for source, want := range map[string]string{
		"event.a[0].b":                                     "[[a] [a b]]",
		"event.a[size(event.c) - 1].b":                     "[[a] [a b] [c]]",
		"event.a[attributes.k].b":                          "[[a]]",
		"event.a[event.c].b":                               "[[a] [c]]",
		"event.a.exists(i, i.b.exists(i, i.c))":            "[[a] [a b] [a b c]]",
		"event.a.filter(i, i.b).map(i, i.c)[0].d":          "[[a] [a b] [a c] [a c d]]",
		"tags.exists(t, event.a.exists(i, t == i[\"b\"]))": "[[a] [a b]]",
	} {
		p, err := Compile(source, testColumns, value.JSON)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got := fmt.Sprint(p.Paths); got != want {
			t.Errorf("%s reads %s, want %s", source, got, want)
		}
	}
}

// TestNumericIsExact compares arithmetic on random NUMERICs with math/big's fractions.
func TestNumericIsExact(t *testing.T) {
	random, in := rand.New(rand.NewPCG(1, 2)), newInput(t)
	draw := func() *big.Rat { return big.NewRat((random.Int64()>>random.IntN(60)|1)*(1-2*random.Int64N(2)), 1e9) }
	for range 100 {
		a, b := draw(), draw()
		in.columns[1], in.columns[2] = encode(t, value.Numeric, a.FloatString(9)), encode(t, value.Numeric, b.FloatString(9))
		for op, apply := range map[string]func(z, x, y *big.Rat) *big.Rat{"+": (*big.Rat).Add, "-": (*big.Rat).Sub, "*": (*big.Rat).Mul, "/": (*big.Rat).Quo} {
			want, _ := new(big.Rat).SetString(apply(new(big.Rat), a, b).FloatString(9))
			text := evaluate(t, in, "price "+op+" refund", value.Numeric)
			if got, ok := new(big.Rat).SetString(text); !ok || got.Cmp(want) != 0 {
				t.Fatalf("%s %s %s gives %s, want %s", a.FloatString(9), op, b.FloatString(9), text, want.FloatString(9))
			}
		}
	}
}

func BenchmarkEvaluate(b *testing.B) {
	for source, typ := range map[string]value.Type{
		"quantity * price": value.Numeric, "miles / quantity + 1.0": value.Float64, "event.cents >= 100": value.Bool, "url.host(event.page)": value.String,
	} {
		b.Run(source, func(b *testing.B) {
			p, err := Compile(source, testColumns, typ)
			if err != nil {
				b.Fatal(err)
			}
			e, parser, wire := NewEvaluator(newInput(b)), value.NewParser(value.Spec{Type: p.result}), make([]byte, 0, 256)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := e.AppendWire(wire, p, parser); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
