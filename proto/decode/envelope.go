package decode

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf8"

	"nestd/proto/value"
)

var errInherited = &Error{OverLimit, fmt.Sprintf("more than %d MiB once each event has its envelope's other fields; "+
	"put fewer events in a message, or less beside their list", MaxExpandedBytes>>20)}

// envelope gives out the elements of an object's list, each with the object's other fields.
type envelope struct {
	path     []string
	whole    Tape
	next     int32 // the next element in whole
	end      int32
	shared   Tape           // an object of the fields that events inherit
	byName   map[string]int // the number of each name in shared, in lower case
	names    []int          // the number of each field of shared, in order
	owned    []bool         // by number: the event at hand has such a field itself
	scratch  []byte
	expanded int // the bytes that the message's events have inherited
}

// findList gives the index of the list at the envelope's path, or 0.
func (v *envelope) findList(t *Tape) (at int32) {
	for _, key := range v.path {
		if t.Items[at].Kind != value.KindObject {
			return 0
		}
		at = t.member(at, key)
		if at == 0 {
			return 0
		}
	}
	if t.Items[at].Kind != value.KindArray {
		return 0
	}
	return at
}

// open takes over the contents of t, whose list is at that index. It fails if there are more than room events.
func (v *envelope) open(t *Tape, list int32, room int) *Error {
	v.whole, *t = *t, v.whole
	items, events := v.whole.Items, 0
	for i := list + 1; i < items[list].End; i = items[i].End {
		events++
	}
	if events > room {
		return errTooManyEvents
	}
	v.shared.Reset()
	v.share(0, list)
	inherited := events * size(v.shared.Items[1:])
	if v.expanded+inherited > MaxExpandedBytes {
		return errInherited
	}
	v.expanded += inherited
	v.index()
	v.next, v.end = list+1, items[list].End
	return nil
}

// share copies an object without the list, and without the objects that held nothing but the list.
func (v *envelope) share(object, list int32) {
	items := v.whole.Items
	at := v.shared.Begin(items[object].Key, value.KindObject)
	for i := object + 1; i < items[object].End; i = items[i].End {
		switch {
		case i < list && list < items[i].End:
			v.share(i, list)
		case i != list:
			v.shared.Copy(items[i].Key, &v.whole, i)
		}
	}
	v.shared.Finish(at)
	if at > 0 && v.shared.Len() == at+1 {
		v.shared.Items = v.shared.Items[:at]
	}
}

func (v *envelope) index() {
	v.byName, v.names = map[string]int{}, v.names[:0]
	for i := int32(1); i < v.shared.Len(); i = v.shared.Items[i].End {
		v.scratch = AppendLower(v.scratch[:0], v.shared.Items[i].Key)
		number, ok := v.byName[string(v.scratch)]
		if !ok {
			number = len(v.byName)
			v.byName[string(v.scratch)] = number
		}
		v.names = append(v.names, number)
	}
	v.owned = make([]bool, len(v.byName))
}

// more reports whether an element is left.
func (v *envelope) more() bool { return v.next < v.end }

// take puts the next element on t. If it is not an object, the part has its text.
func (v *envelope) take(t *Tape) part {
	items, element := v.whole.Items, v.next
	v.next = items[element].End
	if items[element].Kind != value.KindObject {
		return part{v.whole.AppendJSON(nil, element, nil), errNotObject}
	}
	t.Reset()
	t.Begin(nil, value.KindObject)
	clear(v.owned)
	for i := element + 1; i < v.next; i = items[i].End {
		if len(v.owned) == 0 || v.keeps(&items[i]) {
			t.Copy(items[i].Key, &v.whole, i)
		}
	}
	field := int32(1)
	for _, number := range v.names {
		if !v.owned[number] {
			t.Copy(v.shared.Items[field].Key, &v.shared, field)
		}
		field = v.shared.Items[field].End
	}
	t.Finish(0)
	return part{}
}

// keeps decides between an event's own field and the envelope's of that name, and notes the result in owned.
// A value that was not sent gives way.
func (v *envelope) keeps(own *Item) bool {
	v.scratch = AppendLower(v.scratch[:0], own.Key)
	number, shared := v.byName[string(v.scratch)]
	if shared && !own.Implied {
		v.owned[number] = true
	}
	return !shared || !own.Implied
}

// member finds a member of an object by its exact key, else ignoring case. It gives 0 if there is none.
func (t *Tape) member(object int32, key string) (found int32) {
	for i := object + 1; i < t.Items[object].End; i = t.Items[i].End {
		if string(t.Items[i].Key) == key {
			return i
		}
		if found == 0 && bytes.EqualFold(t.Items[i].Key, []byte(key)) {
			found = i
		}
	}
	return found
}

// size is about the length of the items as JSON.
func size(items []Item) (n int) {
	const punctuation = 6
	for i := range items {
		n += len(items[i].Key) + len(items[i].text) + punctuation
	}
	return n
}

// AppendLower appends a key in lower case, which is how keys are compared when their case is ignored.
func AppendLower(dst, key []byte) []byte {
	for i, c := range key {
		if c >= utf8.RuneSelf {
			return append(dst, bytes.Map(unicode.ToLower, key[i:])...)
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}
