package window

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// The store's keys. With the values that each file describes, they are the state format.
//
//	a                                  the ledger
//	b PARTITION WRITER                 the manifest of a sealed batch
//	c NAME                             the caller's metadata
//	d PARTITION QUEUE TIME SEQ         a timer: windows to look at when TIME falls due
//	e PARTITION WINDOW SEQ             an event, in order of arrival
//	r PARTITION EPOCH WINDOW 0 SEQ     remembered ids, packed
//	r PARTITION EPOCH WINDOW 1 ID      one remembered id of a busy window
//
// Remembered ids come last, so that looking them up opens no file that has only events.
const (
	ledgerKey     = 'a'
	batchSpace    = 'b'
	metadataSpace = 'c'
	timerSpace    = 'd'
	eventSpace    = 'e'
	dedupeSpace   = 'r'
)

// partitionID is the second byte of a partition's keys.
type partitionID = byte

const (
	rowPartition partitionID = iota
	letterPartition
)

// windowID is a day, then 96 bits of a hash of the key. The day comes first so that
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

// eventKey is an array, so that the hot paths allocate nothing for it.
type eventKey [2 + len(windowID{}) + 8]byte

const (
	firstSeq uint64 = 0
	lastSeq  uint64 = 1<<64 - 1
)

func newEventKey(partition partitionID, id windowID, seq uint64) (key eventKey) {
	key[0], key[1] = eventSpace, partition
	copy(key[2:], id[:])
	binary.BigEndian.PutUint64(key[2+len(id):], seq)
	return key
}

func splitEventKey(key []byte) (id windowID, seq uint64) {
	return windowID(key[2:]), binary.BigEndian.Uint64(key[2+len(id):])
}

func metadataKey(name string) []byte { return append([]byte{metadataSpace}, name...) }

// appendTime encodes a time so that keys sort by it, before 1970 too.
func appendTime(dst []byte, micros int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(micros)^1<<63)
}

func readTime(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// prefixEnd returns the first key past all that start with prefix, which must not be all ones.
func prefixEnd(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for i := len(end) - 1; ; i-- {
		end[i]++
		if end[i] != 0 {
			return end[:i+1]
		}
	}
}
