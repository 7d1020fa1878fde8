package decode

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// events gives each event of a message as JSON, or as its cause and source.
func events(t testing.TB, d *Decoder, m *Message) (got []string) {
	t.Helper()
	d.Open(m)
	for e := d.Next(); e != nil; e = d.Next() {
		if e.Position != m.Position+len(got) {
			t.Fatalf("event %d has position %d", len(got), e.Position)
		}
		if e.Err != nil {
			got = append(got, fmt.Sprintf("%s: %s", e.Err.Cause, e.Source))
		} else {
			got = append(got, string(e.AppendJSON(nil, 0, nil)))
		}
	}
	return got
}

func TestSplitting(t *testing.T) {
	deep := `{"a":` + strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth) + "}"
	d := New(Options{})
	for data, want := range map[string][]string{
		` {"a": "\u00e9\n"} `:            {`{"a":"é\n"}`},
		"\uFEFF{}\r\n\n\uFEFF{\"a\":1}":  {`{}`, `{"a":1}`},
		"{\n\"a\": [1,\n{}]\n}\n{}":      {`{"a":[1,{}]}`, `{}`},
		`{}{"a":"\t"} [{"b":"\n"},1] []`: {`{}`, `{"a":"\t"}`, `{"b":"\n"}`, `bad_json: 1`},
		"{}\n{\"a\":\n[{},{}]\n":         {`{}`, `bad_json: {"a":`, `{}`, `{}`},
		"oops\n7\n{}":                    {`bad_json: oops`, `bad_json: 7`, `{}`},
		"{}\n2026-04-01":                 {`{}`, `bad_json: 2026-04-01`},
		"[{},{\"a\":\"\xff\"}]":          {`{}`, "bad_json: {\"a\":\"\xff\"}"},
		"[" + deep + ",{}]":              {"over_limit: " + deep, `{}`},
		`[{},{},{"a"`:                    {`bad_json: [{},{},{"a"`},
		`[{},]`:                          {`bad_json: [{},]`},
		`{} x`:                           {`bad_json: {} x`},
		"1\n2\nx":                        {"bad_json: 1\n2\nx"},
		" ":                              {"bad_json:  "},
		"":                               {"bad_json: "},
		"\n\uFEFF":                       {"bad_json: \n\uFEFF"},
		"17{}":                           {"bad_json: 17{}"},
		"[ ]":                            nil,
	} {
		if got := events(t, d, &Message{Data: []byte(data), Position: 3}); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", data, got, want)
		}
	}
}

func TestLongListTakesBoundedMemory(t *testing.T) {
	var want []string
	for i := range 3 * aheadItems {
		want = append(want, fmt.Sprintf(`{"n":%d}`, i))
	}
	d := New(Options{})
	if got := events(t, d, &Message{Data: []byte("[" + strings.Join(want, ",") + "]")}); !slices.Equal(got, want) {
		t.Errorf("got %d events, want %d in order", len(got), len(want))
	}
	if held := cap(d.reader.splitter.sequence.ahead.Items); held > 2*aheadItems {
		t.Errorf("holds %d items", held)
	}
}

func TestTooManyEventsAreOneError(t *testing.T) {
	for _, data := range []string{
		strings.Repeat("{}\n", MaxMessageEvents+1),
		"x\n" + strings.Repeat("{}", MaxMessageEvents),
		"[{}" + strings.Repeat(",1", MaxMessageEvents) + "]",
	} {
		if got := events(t, New(Options{}), &Message{Data: []byte(data)}); !slices.Equal(got, []string{"over_limit: " + data}) {
			t.Errorf("%.10q gives %d events", data, len(got))
		}
	}
}
