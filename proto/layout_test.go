package proto

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/dgryski/go-farm"
)

const basePipeline = `
id: n
time: at
key: {k: STRING}
arrays:
  e:
    when: {kind: e}
    fields: {n: INT64, at: TIMESTAMP, v: STRING, sent: {type: TIMESTAMP, from: "@publish_time"}}`

func edited(old, replacement string) string {
	return strings.Replace(basePipeline, old, replacement, 1)
}

func TestRepeatsAreToldFromReusedIDs(t *testing.T) {
	const first = `{"kind":"e","k":"k","n":7,"at":"2026-06-01T00:00:00Z","v":"a","w":1,"more":{"x":1,"y":2}}`
	other := func(old, replacement string) string { return strings.Replace(first, old, replacement, 1) }
	added, arrayAdded := edited("v: STRING", "w: INT64, v: STRING"), edited("arrays:", "arrays:\n  front: {when: {kind: e}, fields: {w: INT64}}")
	removed, rerouted := edited("v: STRING, ", ""), edited("kind: e", "kind: f")+"\n  rest: {when: otherwise, fields: {n: INT64}}"
	for _, c := range []struct {
		name, pipeline, second string
		repeats                bool
	}{
		{"the same", basePipeline, first, true},
		{"other spellings", basePipeline, `{"more":{"y":2, "x":1},"w":1,"v":"\u0061","AT":1780272000,"n":"7","k":"k","kind":"e","z":null}`, true},
		{"another value", basePipeline, other(`"a"`, `"b"`), false},
		{"another time", basePipeline, other("00Z", "01Z"), false},
		{"another leftover", basePipeline, other(`"y":2`, `"y":3`), false},
		{"a column added", added, first, true},
		{"a column added, and another value", added, other(`"a"`, `"b"`), false},
		{"an array added", arrayAdded, first, true},
		{"latest added", basePipeline + "\nlatest: {w: INT64}", first, true},
		{"columns reordered", edited("n: INT64, at: TIMESTAMP, v: STRING", "v: STRING, at: TIMESTAMP, n: INT64"), first, true},
		{"a field ignored", basePipeline + "\nignore: [more]", first, true},
		{"a column removed", removed, first, true},
		{"a column removed, and another value in it", removed, other(`"a"`, `"b"`), false},
		{"a column removed and ignored", removed + "\nignore: [v]", first, true},
		{"a column renamed", edited("v: STRING", "u: {type: STRING, from: v}"), first, true},
		{"a column hashed", basePipeline + "\nhash: [v]\nhash_key: {env: KEY1}", first, true},
		{"another field ignored, and another value", removed + "\nignore: [more]", other(`"a"`, `"b"`), false},
		{"when changed", rerouted, first, true},
		{"when changed, and another value", rerouted, other(`"a"`, `"b"`), false},
		{"reused ids dropped", basePipeline + "\nreused_ids: drop", other(`"a"`, `"b"`), true},
		{"only windows changed", basePipeline + "\nwindow: {idle: 1h}", other(`"y":2`, `"y":3`), false},
	} {
		t.Run(c.name, func(t *testing.T) {
			before := newLayout(t, basePipeline)
			after := nextLayout(t, before, c.pipeline)
			original := onlyEvent(t, encodeText(before, first))
			second := onlyEvent(t, encodeMessage(after, Message{ID: []byte("other"), Data: []byte(c.second), PublishTime: testNow.Add(time.Hour)}))
			if string(second.Key) != string(original.Key) || second.ID != original.ID {
				t.Fatal("the two are not of one window and id")
			}
			// The original may have been written before the change, or held through it.
			for _, l := range []*Layout{before, after} {
				if got := after.NewComparer().Repeats(second.Key, second.Body, l.NewComparer().Fingerprint(original.Body)); got != c.repeats {
					t.Errorf("repeats: %t (written before the change: %t)", got, l == before)
				}
			}
		})
	}
}

func TestHeldEventIsRebuiltAfterAnArrayIsAdded(t *testing.T) {
	before := newLayout(t, basePipeline)
	e := onlyEvent(t, encodeText(before, `{"kind":"e","k":"k","n":7,"at":"2026-06-01T00:00:00Z","v":"a"}`))
	after := nextLayout(t, before, edited("arrays:", "arrays:\n  front: {when: {kind: e}, fields: {w: INT64}}"))
	checkRebuilt(t, after, e)
	rebuilder := after.NewRebuilder()
	checkReason(t, rebuilder.Letters(testNow, e.Key, e.Body, ReusedID, rebuilder.ReusedIDReason())[0])
}

func TestRetypingIsRefused(t *testing.T) {
	before := newLayout(t, basePipeline)
	removed := nextLayout(t, before, edited("v: STRING, ", ""))
	for _, v := range []string{"v: INT64", "V: ARRAY<STRING>", "v: {fields: {inner: STRING}}"} {
		retyped := parsePipeline(t, edited("v: STRING", v))
		for _, l := range []*Layout{before, removed} {
			_, err := NewLayout(retyped, l.Numbering())
			if e, ok := errors.AsType[*RetypeError](err); !ok || !strings.EqualFold(e.Column, "e.v") || e.From != "STRING" {
				t.Errorf("%s: got %v", v, err)
			}
		}
		if _, err := NewLayout(retyped, removed.Numbering().WithoutRetired()); err != nil {
			t.Errorf("%s, once the old column is forgotten: %v", v, err)
		}
	}
}

func TestRegrouping(t *testing.T) {
	before := newLayout(t, basePipeline)
	for pipeline, want := range map[string]string{
		edited("k: STRING", "k: STRING, k2: STRING"):                       "key",
		edited("k: STRING", "k: {type: STRING, from: other}"):              "key",
		edited("k: STRING", "k: {type: STRING, from: renamed, also: [k]}"): "",
		edited("id: n", "id: [n, v]"):                                      "id",
		edited("id: n\n", ""):                                              "id",
		edited("time: at", "time: later"):                                  "time",
		edited("kind: e", "kind: [e, f]"):                                  "when of array e",
		edited("v: STRING", "w: STRING"):                                   "",
		basePipeline + "\ntimezone: Asia/Tokyo":                            "timezone",
		basePipeline + "\norder: n":                                        "order",
		basePipeline + "\nhash: [v]\nhash_key: {env: KEY1}":                "hash or hash_key",
		basePipeline + "\nday: date":                                       "day",
		basePipeline + "\n  f: {fields: {w: STRING}}":                      "",
	} {
		if got := before.Regrouping(nextLayout(t, before, pipeline)); got != want {
			t.Errorf("got %q, want %q, for%s", got, want, pipeline)
		}
	}
}

func TestChangesOfGroupsAndHashes(t *testing.T) {
	const grouped = basePipeline + "\n  g: {key: {a: INT64}, gap: 1h, latest: {b: STRING}}\nhash: [b]\nhash_key: {env: KEY1}"
	before := newLayout(t, grouped)
	for _, c := range []struct {
		old, replacement, setting string
		keepsIDs                  bool
	}{
		{"gap: 1h", "gap: 2h", "", true},
		{"{b: STRING}", "{c: STRING}", "", true},
		{"{a: INT64}", "{z: INT64}", "key of array g", true},
		{"g: {key", "h: {key", "arrays by removing group g", true},
		{"kind: e", "kind: f", "when of array e", true},
		{"KEY1", "KEY2", "hash or hash_key", true},
		{"hash: [b]", "hash: [b, k]", "hash or hash_key", false},
		{"id: n", "id: v", "id", false},
	} {
		after := nextLayout(t, before, strings.Replace(grouped, c.old, c.replacement, 1))
		if setting, keeps := before.Regrouping(after), before.KeepsIDs(after); setting != c.setting || keeps != c.keepsIDs {
			t.Errorf("with %s: the setting is %q, and ids are kept: %t", c.replacement, setting, keeps)
		}
	}
}

func TestHeldEventKeepsTheFieldOfARemovedColumn(t *testing.T) {
	before := newLayout(t, edited("v: STRING", "v: {type: STRING, from: inner.value}"))
	e := onlyEvent(t, encodeText(before, `{"kind":"e","n":7,"at":1780272000,"inner":{"value":"a"}}`))
	letter := nextLayout(t, before, edited("v: STRING, ", "")).NewRebuilder().Letters(testNow, e.Key, e.Body, Rejected, "no")[0]
	if data := string(readLetter(t, letter).Data); !strings.Contains(data, `"inner":{"value":"a"}`) {
		t.Errorf("got %s", data)
	}
}

func columnNames(c *Column) (names []string) {
	for _, f := range c.Schema() {
		names = append(names, f.Name)
	}
	return names
}

func TestOwnColumnsAreAddedOnlyWhereNeeded(t *testing.T) {
	for pipeline, want := range map[string]string{
		basePipeline:                          "n at v sent _extra",
		edited("id: n", "id: [k, n]"):         "n at v sent _extra",
		edited("id: n\n", ""):                 "n at v sent _id _extra",
		edited("n: INT64", "n: FLOAT64"):      "n at v sent _id _extra",
		edited("at: TIMESTAMP", "at: STRING"): "n at v sent _time _extra",
	} {
		if got := strings.Join(columnNames(newLayout(t, pipeline).Arrays[0]), " "); got != want {
			t.Errorf("got %q, want %q, for%s", got, want, pipeline)
		}
	}
}

// The views compute the same hash in SQL.
func TestIDHashIsOfTheIDsText(t *testing.T) {
	for id, text := range map[string]string{"id: n": "-7", "id: v": "é", "id: at": "1780272000000000", "id: [v, n]": "2:é2:-7", "": "m/0"} {
		e := onlyEvent(t, encodeText(newLayout(t, edited("id: n", id)), `{"kind":"e","n":"-7.0","at":1780272000,"v":"é"}`))
		if e.ID != farm.Fingerprint64([]byte(text)) {
			t.Errorf("with %q the hash is not that of %q", id, text)
		}
	}
}

func TestStreamableDaysStayInsideTheWriteAPIs(t *testing.T) {
	l := newLayout(t, basePipeline)
	if days := l.Streamable(testNow); l.DayOf(testNow)-days.First != 3649 || days.Last-l.DayOf(testNow) != 365 {
		t.Errorf("got %+v", days)
	}
}

func TestEveryDayEndsWhereTheNextBegins(t *testing.T) {
	for _, zone := range []string{"UTC", "America/Chicago", "America/Havana", "America/Santiago", "Asia/Beirut", "Australia/Lord_Howe", "Pacific/Kiritimati"} {
		l := newLayout(t, basePipeline+"\ntimezone: "+zone)
		for day := l.DayOf(testNow) - 366; day < l.DayOf(testNow); day++ {
			if end := l.DayEnd(day); l.DayOf(end) != day+1 || l.DayOf(end.Add(-time.Microsecond)) != day {
				t.Errorf("%s: %s ends at %v", zone, Date(day).Format(time.DateOnly), end)
			}
		}
	}
}
