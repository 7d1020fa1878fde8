package window

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// The store's keys. With the values that each file describes, they are state format 1.
//
//	a                              the ledger
//	b SHELF LANE                   a sealed batch
//	c NAME                         a caller's note
//	d SHELF QUEUE TIME SEQ         a ticket: windows to look at when TIME falls due
//	e SHELF WINDOW SEQ             an event, in order of arrival
//	r SHELF EPOCH WINDOW 0 SEQ     remembered ids, packed
//	r SHELF EPOCH WINDOW 1 ID      one remembered id of a busy window
//
// Remembered ids come last, so that looking them up opens no file that has only arrivals.
const (
	ledgerKey     = 'a'
	batchSpace    = 'b'
	noteSpace     = 'c'
	ticketSpace   = 'd'
	eventSpace    = 'e'
	rememberSpace = 'r'
)

// windowID is a day, then 96 bits of a hash of the entity. The day comes first so that
// yesterday's windows lie together, away from today's arrivals.
type windowID [16]byte

func newWindowID(day int32, key []byte) (id windowID) {
	hash := xxh3.Hash128(key)
	binary.BigEndian.PutUint32(id[:], uint32(day)^1<<31)
	binary.BigEndian.PutUint64(id[4:], hash.Hi)
	binary.BigEndian.PutUint32(id[12:], uint32(hash.Lo))
	return id
}

func (id windowID) day() int32 { return int32(binary.BigEndian.Uint32(id[:]) ^ 1<<31) }

func compareIDs(a, b windowID) int {
	x, y := binary.BigEndian.Uint64(a[:]), binary.BigEndian.Uint64(b[:])
	if x == y {
		x, y = binary.BigEndian.Uint64(a[8:]), binary.BigEndian.Uint64(b[8:])
	}
	return cmp.Compare(x, y)
}

// eventKey is a value, so that the hot paths allocate nothing for it.
type eventKey [2 + len(windowID{}) + 8]byte

const (
	firstSeq uint64 = 0
	lastSeq  uint64 = 1<<64 - 1
)

func (s *Partition) eventKey(id windowID, seq uint64) (key eventKey) {
	key[0], key[1] = eventSpace, s.index
	copy(key[2:], id[:])
	binary.BigEndian.PutUint64(key[2+len(id):], seq)
	return key
}

func splitEventKey(key []byte) (id windowID, seq uint64) {
	return windowID(key[2:]), binary.BigEndian.Uint64(key[2+len(id):])
}

func (s *Partition) batchKey(lane int) []byte { return []byte{batchSpace, s.index, byte(lane)} }

func noteKey(name string) []byte { return append([]byte{noteSpace}, name...) }

// appendTime keeps the order of times, those before 1970 too.
func appendTime(dst []byte, micros int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(micros)^1<<63)
}

func readTime(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// after gives the first key past all that start with prefix, which is not all ones.
func after(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for i := len(end) - 1; ; i-- {
		if end[i]++; end[i] != 0 {
			return end[:i+1]
		}
	}
}
