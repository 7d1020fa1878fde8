package window

import (
	"encoding/binary"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"
)

// stream makes commits of events like taxi trips: 300 bytes each, about 15 to an entity.
type stream struct {
	random   *rand.Rand
	entities int
	events   []Event
	serial   uint64
}

func newStream(total, perCommit int) *stream {
	s := &stream{random: rand.New(rand.NewPCG(1, 1)), entities: total/15 + 1, events: make([]Event, perCommit)}
	for i := range s.events {
		s.events[i] = Event{Key: make([]byte, 40), Body: make([]byte, 300)}
	}
	return s
}

func (s *stream) next() Arrivals {
	for i := range s.events {
		s.serial++
		s.events[i].ID = s.serial * 0x9e3779b97f4a7c15
		binary.BigEndian.PutUint64(s.events[i].Key, uint64(s.random.IntN(s.entities)))
	}
	return Arrivals{Events: s.events}
}

func benchHarness(b *testing.B, dir string, rules Rules) *harness {
	if dir != "" {
		dir = filepath.Join(b.TempDir(), dir)
	}
	h := newHarness(b, Options{Dir: dir, Budget: 1 << 36, Memory: 72 << 20}, rules)
	b.ReportAllocs()
	b.ResetTimer()
	return h
}

func (h *harness) drain(w Watermark) {
	for b := h.seal(h.Rows, w, 0); b != nil; b = h.seal(h.Rows, w, 0) {
		h.confirm(h.Rows, b)
	}
}

// BenchmarkDay holds b.N events, and then writes them all.
func BenchmarkDay(b *testing.B) {
	for name, dir := range map[string]string{"disk": "state", "memory": ""} {
		b.Run(name, func(b *testing.B) {
			h, in := benchHarness(b, dir, defaultRules()), newStream(b.N, min(b.N, 8000))
			for h.Stats().Received < int64(b.N) {
				h.check(h.Add(h.now, in.next()))
				h.wait(time.Second)
			}
			h.drain(Watermark{Now: h.now, Flush: true})
			h.check(h.Reclaim(b.Context()))
			h.close()
		})
	}
}

// BenchmarkSteady takes 5,000 events a second into windows that close after a minute.
func BenchmarkSteady(b *testing.B) {
	rules := defaultRules()
	rules.MaxAge = time.Minute
	h, in := benchHarness(b, "state", rules), newStream(1_000_000, min(b.N, 5000))
	for h.Stats().Received < int64(b.N) {
		h.check(h.Add(h.now, in.next()))
		h.wait(time.Second)
		h.drain(h.watermark())
		h.check(h.Reclaim(b.Context()))
	}
	h.close()
}
