package proto

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"nestd/proto/spec"
)

// testdata/format1.json has a config, its numbering and some events as the first release stored them.
func TestFormat1EventsFoldAndRepeat(t *testing.T) {
	var stored struct {
		YAML      string
		Pipeline  *spec.Pipeline
		Numbering Numbering
		Events    []struct {
			Event
			Data        string
			Fingerprint uint64
		}
	}
	text, err := os.ReadFile("testdata/format1.json")
	if err = errors.Join(err, json.Unmarshal(text, &stored)); err != nil {
		t.Fatal(err)
	}
	saved, err := NewLayout(stored.Pipeline, stored.Numbering)
	if err != nil {
		t.Fatal(err)
	}
	for _, yaml := range []string{stored.YAML, strings.Replace(stored.YAML, "doc: JSON, ", "", 1)} {
		l := nextLayout(t, saved, yaml)
		for _, held := range stored.Events {
			repeats := func(data string) bool {
				e := onlyEvent(t, encodeMessage(l, Message{Data: []byte(data), Attributes: map[string]string{"region": "us"}}))
				return slices.Equal(e.Key, held.Key) && l.NewComparer().Repeats(e.Key, e.Body, held.Fingerprint)
			}
			if !repeats(held.Data) || repeats(strings.Replace(held.Data, "17802720", "17802721", 1)) {
				t.Errorf("%s is not told from a reused id under\n%s", held.Data, yaml)
			}
		}
	}
	row, _ := foldEvents(t, saved, stored.Events[0].Event, stored.Events[1].Event)
	const want = `{"k":"a","day":"2026-06-01","owner":"Ann","tags":["x","y"],"all":[{"n":2,"doc":{"a":"é","b":[1,null]},"region":"eu","_time":"2026-06-01 00:00:00"},` +
		`{"n":1,"region":"eu","_time":"2026-06-01 00:00:01","_extra":{"more":{"z":1}}}],"refunds":[{"amount":2.5,"_time":"2026-06-01 00:00:01"}],` +
		`"_time_owner":"2026-06-01 00:00:01","_time_tags":"2026-06-01 00:00:01"}`
	if got := decoderOf(t, saved.Row).json(t, row); got != want {
		t.Errorf("got %s", got)
	}
}
