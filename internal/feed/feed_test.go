package feed

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/ingest"
	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/proto"
)

func TestEventsComeOneAtATimeAndDeadLettersNameTheirLine(t *testing.T) {
	cfg, err := config.Parse("test", []byte(`{project: test, state: none, pipelines: {p: {subscription: events, table: d.t,
		time: "@publish_time", key: {k: STRING}, skip: {k: test}, arrays: {e: {fields: {n: INT64}}}}}}`), nil)
	if err != nil {
		t.Fatal(err)
	}
	layout, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	if err != nil {
		t.Fatal(err)
	}
	mapper := NewMapper(layout, time.Now(), proto.AllDays)
	var got []string
	for _, record := range []*files.Record{
		{Data: []byte(`{"n":1} {"k":"test"} {"n":"bad"} {"n":2}`), File: "a", Line: 3},
		{Data: []byte(`{"n":`), File: "b", Line: 7, Err: fmt.Errorf("b:7: %w", errors.New("cut short"))},
	} {
		for b := range mapper.Events(record) {
			fate := strings.Repeat("event", len(b.Events)) + strings.Repeat("skipped", b.Skipped)
			for _, l := range b.Letters {
				attributes := ingest.ReadDeadLetter(l.Row).Attributes
				fate += fmt.Sprintf("%s at %s:%s", l.Cause, attributes["nestd_file"], attributes["nestd_line"])
			}
			got = append(got, fate)
		}
	}
	if want := []string{"event", "skipped", "bad_value at a:3", "event", "bad_json at b:7"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
