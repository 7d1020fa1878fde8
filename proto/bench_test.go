package proto

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"nestd/internal/trips"
)

// benchmarkPipelines gives the taxi example, and two variations on it.
func benchmarkPipelines(t testing.TB) (names, pipelines []string) {
	example, err := os.ReadFile("../examples/taxi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	_, taxi, _ := strings.Cut(string(example), "    id: trip_id")
	taxi = strings.ReplaceAll("id: trip_id"+taxi, "\n    ", "\n")
	head, arrays, _ := strings.Cut(taxi, "\narrays:\n")
	arrays, _, _ = strings.Cut(arrays, "\nrollups:")
	computed := strings.Replace(arrays, "      fare: FLOAT64\n", `      fare: FLOAT64
      paid: {type: FLOAT64, expr: fare + tips + tolls}
      by_card: {type: BOOL, expr: 'payment_type == "Credit Card"'}
      per_mile: {type: FLOAT64, expr: 'event.trip_miles > 0 ? fare / event.trip_miles : null'}
`, 1)
	grouped := head + "\narrays:\n  shifts:\n    gap: 2h\n    arrays:\n    " + strings.ReplaceAll(computed, "\n", "\n    ") +
		"\nrollups: {trips: {count: shifts.details}, revenue: {sum: shifts.payment.trip_total}}"
	leftovers := head + "\narrays: {trips: {fields: {trip_id: STRING, fare: FLOAT64}}}\nignore: [tolls, extras]"
	return []string{"taxi", "group and expressions", "leftovers"}, []string{taxi, grouped, leftovers}
}

func taxiMessages() (messages []Message) {
	day := trips.Day{Date: testNow, Count: 2000, Seed: 1}
	for i := range day.Count {
		messages = append(messages, Message{ID: []byte(strconv.Itoa(1e15 + i)), Data: day.Trip(i), PublishTime: testNow})
	}
	return messages
}

func mapAll(t testing.TB, mapper *Mapper, messages []Message, out *Batch) {
	out.Reset(testNow, AllDays)
	for i := range messages {
		mapper.Map(&messages[i], out)
	}
	if len(out.Letters) > 0 {
		t.Fatal(out.Letters[0].Reason)
	}
}

func benchmarkEach(b *testing.B, run func(*testing.B, *Layout, []Message)) {
	names, pipelines := benchmarkPipelines(b)
	messages := taxiMessages()
	for i, name := range names {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			run(b, newLayout(b, pipelines[i]), messages)
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(messages)), "ns/event")
		})
	}
}

// BenchmarkMap includes decoding the JSON.
func BenchmarkMap(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, l *Layout, messages []Message) {
		mapper, out := l.NewMapper(), &Batch{}
		for b.Loop() {
			mapAll(b, mapper, messages, out)
		}
	})
}

// BenchmarkFold includes each event's fingerprint.
func BenchmarkFold(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, l *Layout, messages []Message) {
		var out Batch
		mapAll(b, l.NewMapper(), messages, &out)
		windows := map[string][][]byte{}
		for _, e := range out.Events {
			windows[string(e.Key)] = append(windows[string(e.Key)], e.Body)
		}
		folder, comparer := l.NewFolder(), l.NewComparer()
		var key, row []byte
		for b.Loop() {
			for name, bodies := range windows {
				for _, body := range bodies {
					comparer.Fingerprint(body)
				}
				var err error
				key = append(key[:0], name...)
				if row, _, err = folder.Fold(row[:0], key, bodies, 0); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}

func TestMappingAllocatesNothingForAnEvent(t *testing.T) {
	_, pipelines := benchmarkPipelines(t)
	messages := taxiMessages()[:100]
	for _, pipeline := range []string{pipelines[0], pipelines[2] + "\nhash: [taxi_id]\nhash_key: {env: KEY1}"} {
		mapper, out := newLayout(t, pipeline).NewMapper(), &Batch{}
		if allocations := testing.AllocsPerRun(3, func() { mapAll(t, mapper, messages, out) }); allocations > 0 {
			t.Errorf("%v allocations for %d events", allocations, len(messages))
		}
	}
}
