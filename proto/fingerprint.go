package proto

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"nestd/proto/spec"
)

// A fingerprint tells a repeat of an event from another event under the same id. It is a stored format:
// 16 bits of the Numbering version, then 24 bits each of a hash of the columns and of one that adds the leftovers.
const (
	hashBits    = 24
	hashMask    = 1<<hashBits - 1
	versionMask = 1<<16 - 1
)

// Fingerprint sums up an event's values. Those that come from its message, not its data, do not count.
func (f *Folder) Fingerprint(event []byte) uint64 {
	version, _, _ := body(event).open()
	return f.fingerprint(event, version)
}

// Repeats reports whether event has the values of the earlier one with this fingerprint.
// Columns added since do not count, nor then do leftovers, since those columns came out of them.
func (f *Folder) Repeats(_, event []byte, earlier uint64) bool {
	version, _, _ := body(event).open()
	age := (version - int(earlier>>(2*hashBits))) & versionMask
	if age == 0 {
		return f.fingerprint(event, version) == earlier
	}
	return f.fingerprint(event, version-age)>>hashBits == earlier>>hashBits
}

func (f *Folder) fingerprint(event body, version int) uint64 {
	_, _, payload := event.open()
	text := f.scratch[:0]
	if f.layout.Time.From[0].Meta == "" {
		text = binary.LittleEndian.AppendUint64(text, uint64(event.time()))
	}
	var extra []byte
	f.scratch = appendCompared(text, f.layout.Row, payload, version, &extra)
	columns := xxh3.Hash(f.scratch)
	whole := columns >> hashBits
	if extra != nil {
		whole = xxh3.HashSeed(extra, columns)
	}
	return uint64(version&versionMask)<<(2*hashBits) | columns&hashMask<<hashBits | whole&hashMask
}

// appendCompared copies the fields of a message that count, and points extra at the leftovers.
func appendCompared(dst []byte, parent *Column, message []byte, version int, extra *[]byte) []byte {
	run := message // the fields that count since the last that did not
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		if column.plainSince > version {
			dst, run = append(dst, run[:len(run)-len(message)]...), rest
			if column.Name == ExtraColumn {
				*extra = wire
			} else if column.IsStruct() && column.Since <= version {
				out, start := column.begin(dst)
				if out = appendCompared(out, column, wire, version, extra); len(out) > start || column.Repeated {
					dst = column.end(out, start)
				}
			}
		}
		message = rest
	}
	return append(dst, run...)
}

func fromMessage(f *spec.Field) bool { return f.From[0].Meta != "" }
