package main

import (
	"errors"
	"fmt"
	"time"

	"nestd/internal/local/cloudstorage"
)

var daemonCases = []benchCase{
	{"taxi", wholeDay(taxi, 1)},
	{"zstd batches of 100", wholeDay(zstdBatches.in, 1)},
	{"Protobuf", wholeDay(protobuf.in, 1)},
	{"Avro", wholeDay(avro.in, 1)},
	{"state in a bucket", func(b *bench) (cost, error) { return b.runDaemon(taxi(b.events), 1, bucket, hold, 0) }},
	{"a group and three expressions", wholeDay(grouped, 1)},
	{"a hashed key", wholeDay(hashed, 1)},
	{"100-byte events", wholeDay(generated(1, 2, false, word, integer), 1)},
	{"130 columns", wholeDay(generated(4, 127, false, word, integer, word, float, boolean), 1)},
	{"keys in random order", wholeDay(generated(1, 30, true, word, integer, word, float, boolean), 1)},
	{"escaped and non-ASCII text", wholeDay(generated(1, 16, false, escaped), 1)},
	{"NUMERIC-heavy", wholeDay(generated(1, 32, false, numeric), 1)},
	{"mostly unmapped fields", wholeDay(generated(2, 60, false, word, unmapped(integer), unmapped(word), unmapped(float), unmapped(word)), 1)},
	{"one event per key", wholeDay(oneEach, 1)},
	{"one hot key", wholeDay(keyedBy("{fleet: STRING}"), 1)},
	{"half duplicates", wholeDay(halfDuplicates, 1)},
	{"all bad", wholeDay(allBad, 1)},
	{"fifty pipelines", wholeDay(taxi, 50)},
	{"steady stream, whole day", steady(hold)},
	{"steady stream, max_age 1m", steady("max_age: 1m")},
	{"state: none, held in 1 GiB", stateless},
	{"idle, a window per event", idle},
	{"freshness at idle 1s", freshness("")},
	{"freshness at idle 1s, bucket", freshness(bucket)},
}

var oneEach = keyedBy("{trip_id: STRING}")

const (
	hold   = "grace: 6h"
	write  = "grace: 1ms"
	bucket = "gs://" + cloudstorage.Name + "/bench"
)

// wholeDay has nestd hold every event, as on a real day, and then write them all.
func wholeDay(make func(int) workload, pipelines int) func(*bench) (cost, error) {
	return func(b *bench) (cost, error) { return b.runDaemon(make(b.events/pipelines), pipelines, "", hold, 0) }
}

// steady publishes for two and a half minutes, so that short windows open and close all the while.
func steady(window string) func(*bench) (cost, error) {
	return func(b *bench) (cost, error) { return b.runDaemon(taxi(b.events), 1, "", window, 150*time.Second) }
}

func (b *bench) runDaemon(w workload, pipelines int, state, window string, span time.Duration) (cost, error) {
	s, err := b.stage(w, pipelines)
	if err != nil {
		return cost{}, err
	}
	defer s.close()
	s.useState(state)
	s.start(window)
	s.publish(span)
	s.configure(write)
	s.finish()
	return s.cost, s.err
}

// stateless has nestd hold half the taxi case's events under lease, as if its container had 1 GiB.
func stateless(b *bench) (cost, error) {
	s, err := b.stage(taxi(b.events/2), 1)
	if err != nil {
		return cost{}, err
	}
	defer s.close()
	s.state, s.env = "none", []string{"GOMEMLIMIT=1GiB"}
	s.start(hold)
	s.publish(0)
	s.until("every message is stored", 100*time.Millisecond, func() bool { return int(s.metric("nestd_events_received_total")) >= s.workload.events })
	held := s.metric("nestd_events_held")
	s.configure(write)
	s.finish()
	s.cost.remark += fmt.Sprintf("; %.0f events were held at once", held)
	return s.cost, s.err
}

// idle reports the cost of a restart with every window open, and of doing nothing afterwards.
func idle(b *bench) (cost, error) {
	const settle, watched = 3 * time.Second, 30 * time.Second
	s, err := b.stage(oneEach(b.events), 1)
	if err != nil {
		return cost{}, err
	}
	defer s.close()
	s.start(hold)
	s.publish(0)
	s.stop()
	s.cost.cpu, s.cost.peak = 0, 0

	began := time.Now()
	s.start(hold)
	ready := time.Since(began)
	time.Sleep(settle)
	before := s.metric("process_cpu_seconds_total")
	time.Sleep(watched)
	share := (s.metric("process_cpu_seconds_total") - before) / watched.Seconds()
	if held := s.metric("nestd_events_held"); int(held) != b.events {
		s.err = errors.Join(s.err, fmt.Errorf("%.0f of %d events are held", held, b.events))
	}
	s.stop()
	s.cost.remark = fmt.Sprintf("ready %.2f s after a restart, then %.2f%% of a core", ready.Seconds(), 100*share)
	return s.cost, s.err
}
