package files

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func largeEnvelopeOf(events int) string {
	var text strings.Builder
	text.WriteString("{\"source\": \"app\", \"small\": [{}], \"body\": {\"items\": [\r\n")
	for n := range events {
		fmt.Fprintf(&text, "  {\"n\": %d, \"pad\": %q},\r\n", n, strings.Repeat("]}", 500))
	}
	return strings.TrimSuffix(text.String(), ",\r\n") + "], \"page\": 1e999}, \"last\": [true]}"
}

func TestALargeEnvelopeIsCutIntoSmallOnes(t *testing.T) {
	const events = MaxRecord/1000 + 100
	options := Options{Stdin: strings.NewReader(largeEnvelopeOf(events) + "\n{\"after\":1}"),
		Pipeline: pipelineOf(t, "events: body.items, time: at, latest: {n: INT64}")}
	records, err := readAll([]string{"-"}, options)
	if err != nil {
		t.Fatal(err)
	}
	next, last := 0, len(records)-1
	for _, record := range records[:last] {
		var part struct {
			Source string
			Last   []bool
			Body   struct{ Items []struct{ N int } }
		}
		if err := json.Unmarshal(record.Data, &part); err != nil || part.Source != "app" || len(part.Last) != 1 || len(record.Data) > largeEnvelope {
			t.Fatalf("got %.100s…, %v", record.Data, err)
		}
		for _, item := range part.Body.Items {
			if item.N != next {
				t.Fatalf("event %d came in place of %d", item.N, next)
			}
			next++
		}
	}
	if got := transcript(records[last:]); next != events || got != fmt.Sprint(events+2, `:{"after":1}`) {
		t.Errorf("got %d events, and then %s", next, got)
	}
}

func TestALargeListThatIsNotTheEventsStaysWhole(t *testing.T) {
	text := largeEnvelopeOf(2000)
	records, err := readAll([]string{"-"}, Options{Stdin: strings.NewReader(text), Pipeline: pipelineOf(t, "time: at, latest: {n: INT64}")})
	if err != nil || len(records) != 1 || string(records[0].Data) != text {
		t.Errorf("got %d records, %v", len(records), err)
	}
}

func TestALargeEnvelopeThatIsCutShortGivesNoEvents(t *testing.T) {
	text := largeEnvelopeOf(2000)
	for _, end := range []int{len(text) - 1, len(text) - 5000} {
		if records, err := read(text[:end]); len(records) > 0 || err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("got %d records, %v", len(records), err)
		}
	}
}
