package window

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// ticket names windows that cannot be due before its times are. It stands in each queue that it has a time for,
// with all its times and then the windows as the value. A window's later arrivals do not move its ticket:
// when the ticket falls due the window is looked at, and gets a new one if it is not.
type ticket struct {
	times times
	seq   uint64
}

const ticketHeader = 8 * int(queues)

func (s *Partition) queuePrefix(q queue) []byte { return []byte{ticketSpace, s.index, byte(q)} }

func (s *Partition) ticketKeys(t ticket) iter.Seq2[queue, []byte] {
	return func(yield func(queue, []byte) bool) {
		for q := range queues {
			var buffer [3 + 8 + 8]byte
			key := appendTime(append(buffer[:0], s.queuePrefix(q)...), t.times[q])
			if t.times[q] != never && !yield(q, binary.BigEndian.AppendUint64(key, t.seq)) {
				return
			}
		}
	}
}

func (s *Partition) issue(w *pebble.Batch, at times, windows []windowID) {
	const maxWindows = 4096
	for some := range slices.Chunk(windows, maxWindows) {
		value := s.store.scratch[:0]
		for _, t := range at {
			value = appendTime(value, t)
		}
		for _, id := range some {
			value = append(value, id[:]...)
		}
		for q, key := range s.ticketKeys(ticket{at, s.store.nextSeq()}) {
			set(w, key, value)
			s.next[q] = min(s.next[q], at[q])
		}
		s.store.scratch = value
	}
}

// lookAtOnce has the next sweep read these windows, which may be full.
func (s *Partition) lookAtOnce(w *pebble.Batch, windows []windowID) {
	s.issue(w, times{never, never, never, int64(s.store.ledger.Seq)}, windows)
}

// scanTickets visits a queue's tickets in order, from a time on.
func (s *Partition) scanTickets(q queue, from int64, visit func(t ticket, windows []byte) bool) error {
	return s.store.scan(s.queuePrefix(q), appendTime(s.queuePrefix(q), from), func(key, value []byte) bool {
		t := ticket{seq: binary.BigEndian.Uint64(key[len(key)-8:])}
		for i := range t.times {
			t.times[i] = readTime(value[8*i:])
		}
		return visit(t, value[ticketHeader:])
	})
}

func windowIDs(packed []byte) iter.Seq[windowID] {
	return func(yield func(windowID) bool) {
		for ; len(packed) > 0 && yield(windowID(packed)); packed = packed[len(windowID{}):] {
		}
	}
}
