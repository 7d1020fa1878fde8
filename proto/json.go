package proto

import (
	"bytes"
	"slices"

	"github.com/go-faster/jx"

	"nestd/proto/value"
)

// jsonWriter writes parts of the event at hand as JSON. It is compact and sorts keys, so that equal values give equal bytes.
type jsonWriter struct {
	event *event
	// paths has the path of each field in the last leftovers, each followed by pathEnd.
	paths []byte

	w         jx.Writer
	omit      uint8   // the marks of the members to leave out
	sparse    bool    // leave out the members that a schema implied
	ancestors []int32 // the members that lead to the item being written
	members   []int32 // of the objects being written

	lastMembers, lastSorted []int32 // of the last event itself
}

// appendValue appends item i without the members that have one of these marks.
func (j *jsonWriter) appendValue(dst []byte, i int32, omit uint8) ([]byte, error) {
	j.w.Buf, j.omit, j.sparse, j.ancestors, j.members = dst, omit, false, append(j.ancestors[:0], i), j.members[:0]
	err := j.write(i, false)
	dst, j.w.Buf = j.w.Buf, nil
	return dst, err
}

// leftovers gives the object of the fields that nothing took, or nil if there are none. It is valid until the next call.
func (j *jsonWriter) leftovers() ([]byte, error) {
	if !j.hasLeftovers(0) {
		return nil, nil
	}
	j.w.Buf, j.omit, j.sparse, j.ancestors, j.members, j.paths = reuse(j.w.Buf), ignored, true, j.ancestors[:0], j.members[:0], reuse(j.paths)
	err := j.write(0, true)
	return j.w.Buf, err
}

// hasLeftovers reports whether anything at or below item i is neither NULL, taken nor ignored.
func (j *jsonWriter) hasLeftovers(i int32) bool {
	items := j.event.tape.Items
	switch mark := items[i].Mark; {
	case mark&(taken|ignored) != 0:
		return false
	case mark&entered == 0:
		return !items[i].Implied && !j.event.isNull(i)
	}
	for inner := i + 1; inner < items[i].End; inner = items[inner].End {
		if items[inner].Mark&taken == 0 && j.hasLeftovers(inner) {
			return true
		}
	}
	return false
}

// write writes item i. With onlyLeftovers, it leaves out what columns took; a list keeps its length.
func (j *jsonWriter) write(i int32, onlyLeftovers bool) error {
	tape := j.event.tape
	if onlyLeftovers && tape.Items[i].Mark&entered == 0 {
		onlyLeftovers = false
		j.paths = append(j.appendPath(j.paths), pathEnd)
	}
	switch tape.Items[i].Kind {
	case value.KindNull:
		j.w.Null()
	case value.KindString:
		j.w.ByteStr(tape.Text(i))
	case value.KindArray:
		return j.writeList(i, onlyLeftovers)
	case value.KindObject:
		return j.writeObject(i, onlyLeftovers)
	default:
		if text := tape.Text(i); isWideInteger(text) {
			j.w.ByteStr(text)
		} else {
			j.w.Raw(text)
		}
	}
	return nil
}

// isWideInteger reports whether a JSON value is an integer past 64 bits. BigQuery's JSON type would round it
// in silence, so it is stored as a string.
func isWideInteger(text []byte) bool {
	const lowest, highest = "-9223372036854775808", "18446744073709551615"
	limit := highest
	if len(text) < len(limit) || len(bytes.TrimLeft(text, "-0123456789")) > 0 {
		return false
	} else if text[0] == '-' {
		limit = lowest
	}
	return len(text) > len(limit) || string(text) > limit
}

func (j *jsonWriter) writeList(list int32, onlyLeftovers bool) error {
	items := j.event.tape.Items
	j.w.ArrStart()
	for element := list + 1; element < items[list].End; element = items[element].End {
		if element > list+1 {
			j.w.Comma()
		}
		if items[element].Mark&j.omit != 0 || onlyLeftovers && items[element].Mark&(entered|taken) != 0 && !j.hasLeftovers(element) {
			j.w.RawStr("{}")
		} else if err := j.write(element, onlyLeftovers); err != nil {
			return err
		}
	}
	j.w.ArrEnd()
	return nil
}

func (j *jsonWriter) writeObject(object int32, onlyLeftovers bool) error {
	items, omit, base := j.event.tape.Items, j.omit, len(j.members)
	if onlyLeftovers {
		omit |= taken
	}
	for i := object + 1; i < items[object].End; i = items[i].End {
		if items[i].Mark&omit == 0 && (!j.sparse || !items[i].Implied) {
			j.members = append(j.members, i)
		}
	}
	members := j.members[base:]
	j.sortByKey(members, object == 0)
	j.w.ObjStart()
	start, depth := len(j.w.Buf), len(j.ancestors)
	for n, i := range members {
		j.ancestors = append(j.ancestors[:depth], i)
		if n > 0 && bytes.Equal(items[i].Key, items[members[n-1]].Key) {
			return repeatedKey(string(j.appendPath(nil)))
		}
		if onlyLeftovers && !j.hasLeftovers(i) {
			continue
		}
		if len(j.w.Buf) > start {
			j.w.Comma()
		}
		j.w.ByteStr(items[i].Key)
		j.w.RawStr(":")
		if err := j.write(i, onlyLeftovers); err != nil {
			return err
		}
	}
	j.w.ObjEnd()
	j.members, j.ancestors = j.members[:base], j.ancestors[:depth]
	return nil
}

// sortByKey starts an event's own members from the order that the last event's had, if they lie in the same places.
func (j *jsonWriter) sortByKey(members []int32, ofEvent bool) {
	items := j.event.tape.Items
	if ofEvent && slices.Equal(members, j.lastMembers) {
		copy(members, j.lastSorted)
	} else if ofEvent {
		j.lastMembers = append(j.lastMembers[:0], members...)
	}
	slices.SortFunc(members, func(a, b int32) int { return bytes.Compare(items[a].Key, items[b].Key) })
	if ofEvent {
		j.lastSorted = append(j.lastSorted[:0], members...)
	}
}

// appendPath appends the path of the item being written, in a form that may be shown.
func (j *jsonWriter) appendPath(dst []byte) []byte {
	for n, i := range j.ancestors {
		if n > 0 {
			dst = append(dst, '.')
		}
		dst = appendFieldName(dst, j.event.tape.Items[i].Key)
	}
	return dst
}

// reuse empties a buffer, or lets go of it if a huge event made it grow.
func reuse(buffer []byte) []byte {
	const keep = 1 << 20
	if cap(buffer) > keep {
		return nil
	}
	return buffer[:0]
}
