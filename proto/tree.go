package proto

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

// tree is a JSON value being put together from parts: a list, an object, or else a scalar's text.
type tree struct {
	elements []*tree
	members  map[string]*tree
	text     []byte
	// spelled has, by lower-case name, the members that are as the producer wrote them.
	// A column's path finds them in any case, as it did in the event.
	spelled map[string]*tree
}

func (t *tree) reach(keys []string) *tree {
	for _, key := range keys {
		if found := t.spelled[strings.ToLower(key)]; found != nil && t.members[key] == nil {
			t = found
		} else {
			t = t.member(key)
		}
	}
	return t
}

func (t *tree) member(key string) *tree {
	if t.members == nil {
		t.members, t.spelled = map[string]*tree{}, map[string]*tree{}
	}
	if t.members[key] == nil {
		t.members[key] = &tree{}
	}
	return t.members[key]
}

func (t *tree) element(i int) *tree {
	for len(t.elements) <= i {
		t.elements = append(t.elements, &tree{})
	}
	return t.elements[i]
}

// offer sets the text, unless the value has one.
func (t *tree) offer(text []byte) {
	if t.text == nil {
		t.text = text
	}
}

// merge adds text, which is valid JSON. whole says that it is all of a value, rather than what columns left of one.
func (t *tree) merge(text []byte, whole bool) {
	d, i := jx.DecodeBytes(text), 0
	into := func(child *tree) error {
		raw, err := d.Raw()
		child.merge(raw, whole)
		return err
	}
	switch d.Next() {
	case jx.Object:
		_ = d.Obj(func(_ *jx.Decoder, key string) error {
			child := t.member(key)
			if whole {
				t.spelled[strings.ToLower(key)] = child
			}
			return into(child)
		})
	case jx.Array:
		t.offer([]byte("[]"))
		_ = d.Arr(func(*jx.Decoder) error {
			i++
			return into(t.element(i - 1))
		})
	default:
		t.offer(text)
	}
}

func (t *tree) write(w *jx.Encoder) {
	switch {
	case t.elements != nil:
		w.ArrStart()
		for _, element := range t.elements {
			element.write(w)
		}
		w.ArrEnd()
	case t.text != nil:
		w.Raw(t.text)
	default:
		w.ObjStart()
		for _, key := range slices.Sorted(maps.Keys(t.members)) {
			w.FieldStart(key)
			t.members[key].write(w)
		}
		w.ObjEnd()
	}
}
