package proto

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"nestd/proto/decode"
)

const fuzzPipeline = `
time: "@publish_time"
key: {k: STRING}
latest: {last: STRING}
arrays:
  e:
    fields:
      s: STRING
      n: INT64
      j: JSON
      tags: ARRAY<STRING>
      x: {type: FLOAT64, from: o.x}
      stops: {from: stops, repeated: true, fields: {name: STRING}}`

var byteOrderMark = []byte("\uFEFF")

var fuzzKeys = []string{"k", "last", "s", "n", "j", "tags", "o", "stops"}

// FuzzMapper checks the mapper against encoding/json, reading its rows with the protobuf library.
func FuzzMapper(f *testing.F) {
	for _, seed := range []string{
		`{"k":"a","last":"b","s":"\ud83d\ude95\ud800","n":-5,"j":{"b":[1e3,null],"a":"\/"},"tags":["x",""],"o":{"x":1.5,"y":{}},"stops":[{"name":"n","z":0},{}]}`,
		`{"\u0073":"escaped key","e\u0078tra":{"\n":[[]]},"S":1,"null":null}`,
		`[{"n":"12"},3,{"n":1,"n":2}] {"s":"x"}`,
		"\ufeff{\"s\":\"a\"}\n{\"s\":\r\n[{}]",
		`{"s":"` + strings.Repeat("long", 50) + `","stops":[{"name":"` + strings.Repeat("long", 50) + `"}],"left":true}`,
		`{"j":[18446744073709551616,-9223372036854775808]}`, `{"n":01}`, `{"s":"\x"}`, "{\"s\":\"\t\"}", "{\"s\":\"\xff\"}", `{"a":1,}`, `{"a":-}`, `{"a":1.e1}`, `{"a":tru}`, nested(decode.MaxDepth + 1),
	} {
		f.Add([]byte(seed))
	}
	l := newLayout(f, fuzzPipeline)
	d := decoderOf(f, l.Row)
	f.Fuzz(func(t *testing.T, data []byte) {
		out := encodeMessage(l, Message{ID: []byte("m"), Data: bytes.Clone(data), PublishTime: testNow})
		for _, letter := range out.Letters {
			checkReason(t, letter)
			if !bytes.Contains(data, readLetter(t, letter).Data) {
				t.Errorf("a letter's data is no part of the message: %q", readLetter(t, letter).Data)
			}
		}
		var rows []string
		for _, e := range out.Events {
			row, _ := foldEvents(t, l, e)
			rows = append(rows, d.json(t, row))
			checkRebuilt(t, l, e)
		}

		parts, valid := jsonValues(t, bytes.TrimPrefix(data, byteOrderMark))
		switch hasObject := slices.ContainsFunc(parts, func(p json.RawMessage) bool { return p[0] == '{' }); {
		case !valid && len(out.Letters) == 0 && !bytes.Contains(data, append([]byte("\n"), byteOrderMark...)) && bytes.Count(data, byteOrderMark) < 2:
			t.Fatal("invalid JSON made no dead letter")
		case !valid || !hasObject:
			if len(rows) > 0 && (valid || !bytes.Contains(data, []byte("\n"))) {
				t.Fatal("an event came of no object")
			}
			return
		case len(rows)+len(out.Letters) != len(parts):
			t.Fatalf("%d events and %d letters of %d values", len(rows), len(out.Letters), len(parts))
		}
		for _, letter := range slices.Backward(out.Letters) {
			at := readLetter(t, letter).Position
			if letter.Cause == BadJSON && parts[at][0] == '{' && utf8.Valid(parts[at]) {
				t.Errorf("%s: %s", parts[at], letter.Reason)
			}
			parts = slices.Delete(parts, at, at+1)
		}
		for i, part := range parts {
			compareEvent(t, members(part), members([]byte(rows[i])))
		}
	})
}

// jsonValues reads a sequence of values, with the elements of a list in the list's place.
func jsonValues(t *testing.T, data []byte) (values []json.RawMessage, valid bool) {
	for d := json.NewDecoder(bytes.NewReader(data)); ; {
		var next json.RawMessage
		if err := d.Decode(&next); err != nil {
			return values, errors.Is(err, io.EOF)
		}
		if rest := data[d.InputOffset():]; len(rest) > 0 && rest[0] > ' ' && strings.Contains("-0123456789", string(next[:1])) {
			t.Skip("JSON does not say whether another value may touch a number")
		}
		if next[0] == '[' {
			values = append(values, elements(next)...)
		} else {
			values = append(values, next)
		}
	}
}

// members and elements give nil for a value of another kind.
func members(raw []byte) (m map[string]json.RawMessage) {
	_ = json.Unmarshal(raw, &m)
	return m
}

func elements(raw []byte) (list []json.RawMessage) {
	_ = json.Unmarshal(raw, &list)
	return list
}

// canonical spells equal values alike.
func canonical(raw json.RawMessage) string {
	var parts []string
	switch {
	case len(raw) == 0:
		return "null"
	case raw[0] == '{':
		m := members(raw)
		for _, key := range slices.Sorted(maps.Keys(m)) {
			parts = append(parts, quote(key)+":"+canonical(m[key]))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case raw[0] == '[':
		for _, element := range elements(raw) {
			parts = append(parts, canonical(element))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case raw[0] == '"':
		var text string
		_ = json.Unmarshal(raw, &text)
		return quote(text)
	case isPast64Bits(string(raw)):
		return quote(string(raw))
	default:
		return string(raw)
	}
}

func isPast64Bits(number string) bool {
	n, isInteger := new(big.Int).SetString(number, 10)
	return isInteger && !n.IsInt64() && !n.IsUint64()
}

// compareEvent finds each of the event's plainly spelled values in its column, and each unknown field among the leftovers.
func compareEvent(t *testing.T, event, row map[string]json.RawMessage) {
	element := members(elements(row["e"])[0])
	extra := members(element[ExtraColumn])
	maps.Copy(element, row)
	for key, raw := range event {
		var got json.RawMessage
		_, notInteger := strconv.ParseInt(string(raw), 10, 64)
		allStrings := len(elements(raw)) > 0 && !slices.ContainsFunc(elements(raw), func(e json.RawMessage) bool { return e[0] != '"' })
		switch {
		case string(raw) == "null":
			continue
		case !slices.ContainsFunc(fuzzKeys, func(k string) bool { return k == strings.ToLower(key) }):
			got = extra[key]
		case (key == "k" || key == "last" || key == "s") && raw[0] == '"', key == "n" && notInteger == nil && string(raw) != "-0",
			key == "j" && raw[0] != '"', key == "tags" && allStrings:
			got = element[key]
		default:
			continue
		}
		if canonical(got) != canonical(raw) {
			t.Errorf("field %q is %s in the row, and %s in the event", key, got, raw)
		}
	}
	for key := range extra {
		if event[key] == nil {
			t.Errorf("the leftover %q is no field of the event", key)
		}
	}
}
