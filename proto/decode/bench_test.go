package decode

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/go-faster/jx"
)

func benchmarkEvents() (events [][]byte) {
	for i := range 100 {
		event := fmt.Appendf(nil, `{"trip_id":"%040x","started":"2026-04-01 08:15:00"`, i*7919)
		for field := range 10 {
			event = fmt.Appendf(event, `,"label_number_%d":"Blue Cab %d","amount_number_%d":%d.25`, field, i%7, field, i*field)
		}
		events = append(events, append(event, '}'))
	}
	return events
}

// BenchmarkBatch decodes a hundred events in each form. For comparison, "library" has jx cut the list into events
// that the tape then parses.
func BenchmarkBatch(b *testing.B) {
	lines := bytes.Join(benchmarkEvents(), newline)
	list := fmt.Appendf(nil, "[%s]", bytes.Join(benchmarkEvents(), []byte(",")))
	for _, c := range []struct {
		name string
		data []byte
	}{
		{"lines", lines}, {"list", list}, {"gzip", gzipped(string(lines))}, {"zstd", zstdStream(string(lines))},
		{"envelope", fmt.Appendf(nil, `{"app":"ios","events":%s}`, list)},
	} {
		b.Run(c.name, func(b *testing.B) {
			d, m := New(Options{Events: []string{"events"}}), &Message{Data: c.data}
			if c.name != "envelope" {
				d = New(Options{})
			}
			b.ReportAllocs()
			for b.Loop() {
				d.Open(m)
				for e := d.Next(); e != nil; e = d.Next() {
					if e.Err != nil {
						b.Fatal(e.Err)
					}
				}
			}
		})
	}
	b.Run("library", func(b *testing.B) {
		var tape Tape
		for b.Loop() {
			err := jx.DecodeBytes(list).Arr(func(d *jx.Decoder) error {
				raw, err := d.Raw()
				if tape.ReadJSON(raw) != nil {
					b.Fatal("not an event")
				}
				return err
			})
			if err != nil {
				b.Fatal(err)
			}
		}
	})
}
