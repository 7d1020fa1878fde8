package forget

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"

	"nestd/internal/config"
	"nestd/internal/dead"
	"nestd/internal/files"
	"nestd/proto"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func layoutOf(settings string) *proto.Layout {
	text := "{project: acme, state: none, pipelines: {main: {subscription: events, table: data.events, time: at, arrays: {items: {fields: {n: INT64}}}, " + settings + "}}}"
	cfg := must(config.Parse("test", []byte(text), func(name string) (string, bool) {
		return map[string]string{"KEY": strings.Repeat("k", 32)}[name], name == "KEY"
	}))
	return must(proto.NewLayout(cfg.Pipelines[0], proto.Numbering{}))
}

func keyOfEvent(l *proto.Layout, event string) []byte {
	return must(l.NewMapper().Key(&proto.Message{Data: []byte(event)}))
}

func TestAnEntityHasTheKeyOfItsEvents(t *testing.T) {
	for _, c := range []struct{ column, argument, json string }{
		{"STRING", "é=,", `"é=,"`}, {"STRING", "", `""`}, {"STRING", "007", `"007"`}, {"INT64", "-7", "-7"}, {"BOOL", "false", "false"},
		{"NUMERIC", "1.50", "1.5"}, {"BIGNUMERIC", "1e30", "1e30"}, {"BYTES", "AP8=", `"AP8="`}, {"TIME", "10:00:00", `"10:00"`},
		{"{type: DATE, format: '%d.%m.%Y'}", "2026-05-01", `"01.05.2026"`}, {"DATETIME", "2026-05-01T10:00:00", `"2026-05-01 10:00"`},
		{"{type: TIMESTAMP, unit: s}", "1970-01-01 00:01:00 UTC", "60"},
	} {
		l := layoutOf("key: {k: " + c.column + ", shop: STRING}")
		entity := must(ParseEntity(l, []string{"Shop=x", "k=" + c.argument}))
		if got, want := must(l.EntityKey(entity)), keyOfEvent(l, `{"shop":"x","k":`+c.json+`}`); !bytes.Equal(got, want) {
			t.Errorf("%s %s has the key %q, want %q", c.column, c.argument, got, want)
		}
	}
}

func TestAHashedKeyIsFoundByItsValueOrItsHash(t *testing.T) {
	l := layoutOf("key: {user: {type: STRING, from: traits.email}, shop: STRING}, hash: [traits], hash_key: {env: KEY}")
	want := keyOfEvent(l, `{"traits":{"email":"a@example.com"},"shop":"x"}`)
	byValue := l.HashEntities([]proto.Entity{{new("a@example.com"), new("x")}})
	for _, entities := range [][]proto.Entity{byValue, l.HashEntities(byValue)} {
		if !slices.ContainsFunc(entities, func(e proto.Entity) bool { return bytes.Equal(must(l.EntityKey(e)), want) }) {
			t.Errorf("none of %d entities has the key %q", len(entities), want)
		}
	}
}

func spell(entities []proto.Entity) (text string) {
	for _, entity := range entities {
		for _, v := range entity {
			if v == nil {
				text += "NULL "
			} else {
				text += fmt.Sprintf("%q ", *v)
			}
		}
	}
	return strings.TrimSpace(text)
}

func TestReadingEntities(t *testing.T) {
	const two, one = "key: {user: STRING, shop: INT64}", "key: {user: STRING}"
	for _, c := range []struct{ key, input, want string }{
		{two, "SHOP,user,note\n1,007,x\n2,\"a,b\",y\n", `"007" "1" "a,b" "2"`},
		{one, "user\nalice\n007\n", `"alice" "007"`},
		{two, `{"user":null,"shop":9007199254740993,"more":{}}`, `NULL "9007199254740993"`},
		{two, `{"user":"a"}`, "no value for shop"},
		{two, `{"user":"a","shop":"x"}`, "shop is not a valid INT64"},
		{two, `{"user":["a"],"shop":1}`, "single value"},
		{one, "alice\nbob\n", "no value for user"},
	} {
		entities, err := ReadEntities(layoutOf(c.key), []string{"-"}, files.Options{Stdin: strings.NewReader(c.input)})
		if err == nil && spell(entities) != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %s, %v; want %s", c.input, spell(entities), err, c.want)
		}
	}
}

func TestArgumentsMustNameTheWholeKey(t *testing.T) {
	for arguments, want := range map[string]string{
		"user=a": "no value for shop", "alice": "the key is user, shop", "user=a shop=1 day=2026-05-01": "the key is user, shop",
		"user=a user=b shop=1": "given twice", "user=a shop=": "not a valid INT64",
	} {
		if _, err := ParseEntity(layoutOf("key: {user: STRING, shop: INT64}"), strings.Fields(arguments)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", arguments, err, want)
		}
	}
}

func compressed(text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	must(w.Write([]byte(text)))
	must(0, w.Close())
	return out.String()
}

func TestWhichDeadLettersAreTheEntitys(t *testing.T) {
	l := layoutOf("key: {user: {type: STRING, from: who.name}, shop: INT64}")
	entity := proto.Entity{new("ann"), new("7")}
	for _, c := range []struct {
		cause      proto.Cause
		data       string
		matches    bool
		unreadable int64
	}{
		{proto.BadValue, `{"who":{"name":"ann"},"shop":"7","n":"x"}`, true, 0},
		{proto.BadValue, `{"who":{"name":"ann"},"shop":8,"n":"x"}`, false, 0},
		{proto.BadValue, `{"who":{"name":"bob"},"shop":7,"friend":{"name":"ann"},"n":"x"}`, false, 0},
		{proto.BadJSON, `{"shop": 7, "who": {"name": "\u0061nn", "n`, true, 0},
		{proto.BadJSON, `{"shop": 77, "who": {"name": "ann", "n`, false, 1},
		{proto.BadJSON, `ann 7`, false, 1},
		{proto.OverLimit, `[{"who":{"name":"bob"},"shop":7},{"who":{"name":"ann"},"shop":7}]`, true, 0},
		{proto.OverLimit, compressed(`[{"who":{"name":"bob"},"shop":7},` + strings.Repeat(" ", 1000) + `{"who":{"name":"ann"},"shop":7}]`), true, 0},
	} {
		m := newLetterMatcher(l, [][]byte{must(l.EntityKey(entity))}, []proto.Entity{entity})
		got := m.matches(dead.DeadLetter{Why: dead.Why{Cause: c.cause}, Message: proto.Message{Data: []byte(c.data)}})
		if got != c.matches || m.unreadable != c.unreadable {
			t.Errorf("%s: matches %t, unreadable %d", c.data, got, m.unreadable)
		}
	}
}
