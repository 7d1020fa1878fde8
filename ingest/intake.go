package ingest

import (
	"nestd/proto"
	"nestd/window"
)

// Input collects mapped events and dead letters for one commit. It copies their bytes. Its zero value is empty.
type Input struct {
	// Skipped counts the events that the config leaves out.
	Skipped int
	// Metadata is saved in the same commit, for window.Store.Metadata.
	Metadata map[string][]byte

	events      []window.Event
	deadLetters []window.DeadLetter
	reasons     []Reason // of deadLetters
	block       []byte   // where the next bytes go
	blocks      [][]byte // all that it has, to be used again
	used        int      // of blocks
	size        int
}

// Add takes events and dead letters in their order of arrival.
func (in *Input) Add(events []proto.Event, deadLetters []proto.DeadLetter) {
	in.add(events, deadLetters, 0)
}

// add gives each event and dead letter the receipt of their message.
func (in *Input) add(events []proto.Event, deadLetters []proto.DeadLetter, receipt uint64) {
	const overhead = 100 // of each one, here and in the store's commit
	for i := range events {
		e := &events[i]
		in.events = append(in.events, window.Event{Key: in.keep(e.Key), Day: e.Day, ID: e.ID, Body: in.keep(e.Body), Receipt: receipt})
	}
	for i := range deadLetters {
		l := &deadLetters[i]
		in.deadLetters = append(in.deadLetters, window.DeadLetter{ID: l.ID, Group: l.Group, Row: in.keep(l.Row), Receipt: receipt})
		in.reasons = append(in.reasons, Reason{l.Cause, l.Reason})
	}
	in.size += overhead * (len(events) + len(deadLetters))
}

// keep copies bytes into blocks of a fixed size, so that growing never holds two copies.
func (in *Input) keep(b []byte) []byte {
	const blockBytes = 64 << 10
	in.size += len(b)
	if len(b) > blockBytes/4 {
		return append([]byte(nil), b...)
	}
	if len(b) > cap(in.block)-len(in.block) {
		if in.used == len(in.blocks) {
			in.blocks = append(in.blocks, make([]byte, 0, blockBytes))
		}
		in.block = in.blocks[in.used]
		in.used++
	}
	in.block = append(in.block, b...)
	return in.block[len(in.block)-len(b):]
}

// Size is about the memory that the input takes. It should be ingested at window.Store.CommitBytes.
func (in *Input) Size() int { return in.size }

func (in *Input) reset() {
	clear(in.events)
	clear(in.deadLetters)
	clear(in.reasons)
	*in = Input{events: in.events[:0], deadLetters: in.deadLetters[:0], reasons: in.reasons[:0], blocks: in.blocks}
}

// intake is the one way into the store.
type intake struct{ *core }

func (it *intake) ingest(in *Input) error {
	defer it.watchdog.busy()()
	defer in.reset()
	err := it.store.Add(it.now(), window.Arrivals{Events: in.events, DeadLetters: in.deadLetters, Skipped: in.Skipped, Metadata: in.Metadata})
	if err == nil && len(in.reasons) > 0 {
		it.counters.countDeadLetters(in.reasons)
		it.deadLettersAdded.send() // written now, they need not be read back from a file
	}
	return err
}
