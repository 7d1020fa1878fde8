package bucket_test

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"nestd/internal/local/cloudstorage"
	"nestd/window"
)

var maxAge = flag.Duration("max-age", 0, "the max_age under which TestReadsOfASteadyStream runs")

// stream is a store in a bucket that gets a steady flow of events, and writes what is due.
type stream struct {
	*world
	store  *window.Store
	random *rand.Rand
	added  uint64
}

// distinct takes no two events for the same.
type distinct struct{}

func (distinct) Fingerprint([]byte) uint64          { return 0 }
func (distinct) Repeats(_, _ []byte, _ uint64) bool { return false }

func (w *world) openStream() *stream {
	v := w.takeOver("writer")
	v.Maintain()
	store, err := window.Open(window.Options{Dir: "p", Remote: v.Remote(), Budget: 1 << 38, Memory: 72 << 20, Log: quiet{pebble.DefaultLogger}})
	w.must(err)
	w.Cleanup(func() { w.must(store.Close()) })
	return &stream{world: w, store: store, random: rand.New(rand.NewPCG(1, 2))}
}

func (s *stream) configure(age time.Duration) {
	tomorrow := time.Now().Add(24 * time.Hour)
	rules := window.Rules{Grace: 15 * time.Minute, MaxAge: age, MaxBytes: 4 << 20, Remember: 24 * time.Hour, DayEnd: func(int32) time.Time { return tomorrow }}
	s.must(s.store.Configure(rules, distinct{}, nil))
}

// second adds events of 550 bytes, spread over some entities, and returns how many rows it could write.
func (s *stream) second(events int, entities uint64) (rows int) {
	var in window.Arrivals
	for range events {
		s.added++
		in.Events = append(in.Events, window.Event{Key: binary.BigEndian.AppendUint64(nil, s.random.Uint64N(entities)), ID: s.added, Body: make([]byte, 550)})
	}
	s.must(s.store.Add(time.Now(), in))
	for now := (window.Watermark{Now: time.Now(), Published: time.Now()}); s.store.Rows.Due(now); {
		b, err := s.store.Rows.Seal(now, window.Position{}, 0)
		s.must(err)
		if b != nil {
			rows += len(b.Rows)
			_, err = s.store.Rows.Confirm(time.Now(), b, nil)
			s.must(err)
		}
	}
	s.must(s.store.Reclaim(s.Context()))
	time.Sleep(time.Second)
	return rows
}

func TestSweepsInABucketComeATenthOfTheRuleApart(t *testing.T) {
	test(t, func(w *world) {
		s := w.openStream()
		s.configure(10 * time.Minute)
		sweeps := 0
		for range 20 * 60 {
			if s.second(20, 1<<40) > 0 {
				sweeps++
			}
		}
		if sweeps < 10 || sweeps > 20 { // the first few are small, and so have short rests
			w.Errorf("%d sweeps in ten minutes", sweeps)
		}
		s.configure(time.Minute)
		if s.second(0, 1) == 0 {
			w.Error("a shorter rule did not end the rest")
		}
	})
}

// TestReadsOfASteadyStream prices the reads that closing windows takes at 50 million events a day. It holds all that
// is open in memory: go test ./window/bucket -run SteadyStream -v -max-age 15m
func TestReadsOfASteadyStream(t *testing.T) {
	if *maxAge == 0 {
		t.Skip("give -max-age")
	}
	test(t, func(w *world) {
		s := w.openStream()
		s.configure(*maxAge)
		run := func(length time.Duration) (reads int) {
			before := w.bucket.Calls(cloudstorage.Get)
			for range length / time.Second {
				s.second(580, 300_000)
			}
			return w.bucket.Calls(cloudstorage.Get) - before
		}
		run(*maxAge * 5 / 4)
		monthly := float64(run(*maxAge)) * 4e-7 * float64(30*24*time.Hour / *maxAge)
		if monthly > 20 {
			w.Fail()
		}
		w.Logf("reads cost $%.2f a month, with %d MiB held", monthly, s.store.Stats().Live>>20)
	})
}
