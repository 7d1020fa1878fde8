package proto

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var tangledSeeds = flag.Int("seeds", 70, "how many configs TestTangledPipelines draws")

// The parts from which tangledPipeline draws. They read the fields of randomEvent in overlapping ways.
var (
	tangledColumns = []string{
		"n: INT64", "n_text: {type: STRING, from: n}", "x: FLOAT64", "x_exact: {type: NUMERIC, from: x, also: n}",
		"kind: STRING", "doc: JSON", "plan: {type: STRING, from: doc.plan}", "at_text: {type: STRING, from: at}",
		"inner: {from: doc, fields: {n: INT64}}", "tags: ARRAY<STRING>", "mail: STRING", "eid: INT64",
		"items: {repeated: true, fields: {n: INT64, as_sent: {type: STRING, from: n}}}", "list: {type: JSON, from: items}",
		"seen: {type: STRING, expr: 'string(event.x) + event.kind'}", "whole: {type: JSON, expr: event.doc}",
		"sized: {type: INT64, expr: 'size(event.host)'}", "region: {type: STRING, expr: attributes.region}",
	}
	tangledConditions = []string{"{}", "{kind: a}", "{kind: [a, b]}", `{doc: "*"}`, `{items: "*"}`, `{n: "07"}`, "{host: h}", "'event.n == 7'"}
	tangledSettings   = []string{"id: eid", "nulls: [NA]", "latest: {state: {type: STRING, from: doc.plan, clearable: true}}"}
)

func tangledPipeline(r *rand.Rand, settings []string) string {
	some := func(parts []string) string {
		chosen := []string{"pad: BOOL"}
		for _, i := range r.Perm(len(parts))[:r.IntN(5)] {
			chosen = append(chosen, parts[i])
		}
		return "{" + strings.Join(chosen, ", ") + "}"
	}
	when := func() string { return tangledConditions[r.IntN(len(tangledConditions))] }
	return fmt.Sprintf(`
time: at
key: {k: STRING}
ignore: [eid, host, secret, doc.secret, items.secret]
hash: [mail, doc.mail]
hash_key: {env: KEY1}
arrays:
  a: {when: %s, fields: %s}
  g: {when: %s, key: {tour: STRING}, latest: %s, arrays: {b: {when: %s, fields: %s}}}
%s`, when(), some(tangledColumns), when(), some(tangledColumns), when(), some(tangledColumns), strings.Join(settings, "\n"))
}

// randomEvent has the text SECRET wherever the pipeline ignores or hashes a field.
func randomEvent(r *rand.Rand) string {
	object := func(members ...[]string) string {
		var chosen []string
		for _, m := range members {
			if key := m[0]; r.IntN(4) > 0 || key == "at" {
				if r.IntN(8) == 0 {
					key = strings.ToUpper(key)
				}
				chosen = append(chosen, quote(key)+":"+m[1+r.IntN(len(m)-1)])
			}
		}
		r.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		return "{" + strings.Join(chosen, ",") + "}"
	}
	n := []string{"n", "7", `"07"`, `"7.0"`, "null", "8", `""`}
	secret, mail := []string{"secret", `"SECRET"`, `{"a":["SECRET"]}`}, []string{"mail", `"SECRET"`, "null"}
	doc := object(n, secret, mail, []string{"plan", `"pro"`, "null", `"NA"`, "5"}, []string{"more", "[1,null,{}]", "{}"})
	return object(n, secret, mail,
		[]string{"at", "1780272000", `"2026-06-01T03:00:00.5+02:00"`}, []string{"k", `"k"`, "1"}, []string{"eid", "1", `"01"`},
		[]string{"x", "1.50", `"2e0"`, "3"}, []string{"kind", `"a"`, `"b"`, `"NA"`, `"c"`}, []string{"tour", `"t"`}, []string{"host", `"h"`, `"other"`},
		[]string{"doc", doc, doc, "null", "{}"}, []string{"tags", `["x",1]`, "[]"}, []string{"pad", "true", "true", "false", `"bad"`},
		[]string{"items", "[" + object(n, secret) + "," + object(n, []string{"z", "0"}) + "]", "[]"})
}

// Whatever a config reads and however it changes: no secret is stored, every dead letter replays to the same
// result, and a repeat is known as one.
func TestTangledPipelines(t *testing.T) {
	seeds, stored := uint64(*tangledSeeds), 0
	if testing.Short() {
		seeds = 10
	}
	for seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 0))
		settings := slices.DeleteFunc(slices.Clone(tangledSettings), func(string) bool { return r.IntN(2) == 0 })
		pipeline, changed := tangledPipeline(r, settings), tangledPipeline(r, settings)
		l := newLayout(t, pipeline)
		next := nextLayout(t, l, changed)
		for range 20 {
			message := Message{ID: []byte("m"), Data: []byte(randomEvent(r)), PublishTime: testNow, Attributes: map[string]string{"region": "eu"}}
			stored += checkTangled(t, l, next, message)
			if t.Failed() {
				t.Fatalf("seed %d: %s under%s\nand then%s", seed, message.Data, pipeline, changed)
			}
		}
	}
	if stored < int(seeds)*3 {
		t.Errorf("only %d events were stored", stored)
	}
}

func checkTangled(t *testing.T, l, next *Layout, message Message) (stored int) {
	out := encodeMessage(l, message)
	if bytes.Contains(out.bytes, []byte("SECRET")) {
		t.Errorf("a secret is in %q", out.bytes)
	}
	for _, letter := range out.Letters {
		if again := encodeMessage(l, readLetter(t, letter)); len(again.Letters) != 1 || !bytes.Equal(again.Letters[0].Row, letter.Row) {
			t.Errorf("the letter %q replays as %q", letter.Row, again.bytes)
		}
	}
	for _, e := range out.Events {
		checkRebuilt(t, l, e)
		for _, repeat := range encodeMessage(next, message).Events {
			if !next.NewComparer().Repeats(repeat.Key, repeat.Body, l.NewComparer().Fingerprint(e.Body)) {
				t.Errorf("after the change, a repeat is taken for a reused id: %s", readLetter(t, next.NewRebuilder().Letters(testNow, repeat.Key, repeat.Body, Rejected, "")[0]).Data)
			}
		}
	}
	return len(out.Events)
}
