package bucket

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
)

// A log object is a header, then bytes of files, then a record in JSON. This is a stored format.
const (
	magic  = "nestdlog"
	format = 1
)

// header says where in a log object its record is. Its fields are big-endian.
type header struct {
	Magic        [len(magic)]byte
	Format       uint32
	RecordCRC    uint32
	RecordOffset int64
	RecordSize   int64
}

const headerSize = 32

// record is what one slot of the log says: every file of the state, or that a new writer has taken over.
type record struct {
	Slot     int64  `json:"slot"`
	Instance string `json:"instance"`
	// Token is random for each takeover. It tells a writer's own earlier attempt from another writer's object.
	Token string `json:"token"`
	// A fence has no files. It leaves the state as the slot before it has it.
	Fence bool                 `json:"fence,omitempty"`
	Files map[string]fileEntry `json:"files,omitempty"`
}

// fileEntry says where a file's bytes are: in a table object, or in extents of log objects.
type fileEntry struct {
	Size    int64    `json:"size"`
	Table   tableID  `json:"table,omitzero"`
	Extents []extent `json:"extents,omitempty"`
}

// extent is consecutive bytes of a file, in the log object of a slot.
type extent struct {
	Slot   int64  `json:"slot"`
	Offset int64  `json:"offset"`
	Size   int64  `json:"size"`
	CRC    uint32 `json:"crc"`
}

// encode gives the content of the log object that has the record and these bytes of files.
func (r record) encode(data [][]byte) [][]byte {
	text, _ := json.Marshal(r) // strings and numbers cannot fail
	h := header{[len(magic)]byte([]byte(magic)), format, Checksum(text), headerSize + totalSize(data), int64(len(text))}
	start, _ := binary.Append(nil, binary.BigEndian, h) // its size is fixed
	return append(append([][]byte{start}, data...), text)
}

func decodeHeader(start []byte) (h header, ok bool) {
	const largestRecord = 256 << 20
	_, err := binary.Decode(start, binary.BigEndian, &h)
	if err != nil || !bytes.HasPrefix(start, []byte(magic)) {
		return h, false
	}
	return h, h.Format > format || h.RecordOffset >= headerSize && h.RecordSize > 0 && h.RecordSize <= largestRecord
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum is the CRC32C of the pieces, one after another.
func Checksum(pieces ...[]byte) (sum uint32) {
	for _, piece := range pieces {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return sum
}

func totalSize(pieces [][]byte) (n int64) {
	for _, piece := range pieces {
		n += int64(len(piece))
	}
	return n
}
