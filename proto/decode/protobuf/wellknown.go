package protobuf

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// readWellKnown appends one of Google's well-known types as the value that Protobuf's JSON gives it.
func (r *binaryReader) readWellKnown(m *message, key []byte, found []occurrence, depth int) *decode.Mismatch {
	t := r.tape
	switch m.shape {
	case shapeTimestamp:
		seconds, nanos := secondsAndNanos(found)
		if v := (timestamppb.Timestamp{Seconds: seconds, Nanos: nanos}); !v.IsValid() {
			return r.readObject(m, key, found, depth+1) // kept, for a column to refuse
		}
		t.AddTime(key, time.Unix(seconds, int64(nanos)))
	case shapeDuration:
		seconds, nanos := secondsAndNanos(found)
		if v := (durationpb.Duration{Seconds: seconds, Nanos: nanos}); !v.IsValid() {
			return r.readObject(m, key, found, depth+1)
		}
		t.Add(key, value.KindString, t.Keep(appendDuration(t.Spare(), seconds, nanos)))
	case shapeFieldMask:
		return r.readFieldMask(key, found)
	default:
		return r.readUnwrapped(m, key, found, depth)
	}
	return nil
}

func (r *binaryReader) readUnwrapped(m *message, key []byte, found []occurrence, depth int) *decode.Mismatch {
	slot := 0 // with nothing sent, the first field's zero: for a Value, null
	if len(found) > 0 && int(found[0].slot) < len(m.fields) {
		slot = int(found[0].slot)
	}
	own, _ := cutSlot(found, slot)
	return r.readField(&m.fields[slot], key, own, depth)
}

func secondsAndNanos(found []occurrence) (seconds int64, nanos int32) {
	for _, o := range found {
		switch o.slot {
		case 0:
			seconds = int64(o.bits)
		case 1:
			nanos = int32(o.bits)
		}
	}
	return seconds, nanos
}

// appendDuration writes seconds with 0, 3, 6 or 9 decimals.
func appendDuration(dst []byte, seconds int64, nanos int32) []byte {
	if seconds < 0 || nanos < 0 {
		dst, seconds, nanos = append(dst, '-'), -seconds, -nanos
	}
	text := fmt.Sprintf("%d.%09d", seconds, nanos)
	for _, zeros := range []string{"000", "000", ".000"} {
		text = strings.TrimSuffix(text, zeros)
	}
	return append(append(dst, text...), 's')
}

// readFieldMask appends the paths in lower camel case, with commas between them.
func (r *binaryReader) readFieldMask(key []byte, found []occurrence) *decode.Mismatch {
	paths, _ := cutSlot(found, 0)
	text := r.tape.Spare()
	for n, o := range paths {
		if n > 0 {
			text = append(text, ',')
		}
		path := r.bytes(o)
		for i, c := range path {
			if i > 0 && path[i-1] == '_' && 'a' <= c && c <= 'z' {
				text[len(text)-1] = c - 'a' + 'A'
			} else {
				text = append(text, c)
			}
		}
	}
	if !utf8.Valid(text) {
		return decode.Misfit("a string is not UTF-8")
	}
	r.tape.Add(key, value.KindString, r.tape.Keep(text))
	return nil
}
