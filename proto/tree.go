package proto

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

// tree is a JSON value being put together from parts: a list, an object, or else a scalar's text.
//
// A config's path may differ in case from the key that it found. So the two must meet in one member,
// whichever comes first, and that member gets the key as the producer sent it.
type tree struct {
	elements []*tree
	members  map[string]*tree
	text     []byte

	sent, guessed map[string]string // the keys of members, by their lower case
}

// reach follows a config's path.
func (t *tree) reach(keys []string) *tree {
	for _, key := range keys {
		lower := strings.ToLower(key)
		if sent, ok := t.sent[lower]; ok && t.members[key] == nil {
			key = sent
		}
		isNew := t.members[key] == nil
		member := t.member(key)
		if isNew {
			t.guessed[lower] = key
		}
		t = member
	}
	return t
}

// has reports whether a config's path leads to a value, in any letter case.
func (t *tree) has(keys []string) bool {
	if len(keys) == 0 {
		return true
	}
	for key, member := range t.members {
		if strings.EqualFold(key, keys[0]) && member.has(keys[1:]) {
			return true
		}
	}
	return false
}

// sentMember gives the member with a key that the producer sent, and that a config's path may have found.
func (t *tree) sentMember(key string) *tree {
	lower := strings.ToLower(key)
	if guess, ok := t.guessed[lower]; ok && t.members[key] == nil {
		t.members[key] = t.members[guess]
		delete(t.members, guess)
	}
	member := t.member(key)
	delete(t.guessed, lower)
	t.sent[lower] = key
	return member
}

func (t *tree) member(key string) *tree {
	if t.members == nil {
		t.members, t.sent, t.guessed = map[string]*tree{}, map[string]string{}, map[string]string{}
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

// merge adds valid JSON that is as the producer sent it, and so replaces what was offered.
// whole says that it is all of a value, rather than what columns left of one.
func (t *tree) merge(text []byte, whole bool) {
	d, i := jx.DecodeBytes(text), 0
	into := func(child *tree) error {
		raw, err := d.Raw()
		child.merge(raw, whole)
		return err
	}
	switch d.Next() {
	case jx.Object:
		if whole {
			t.text = nil
		}
		_ = d.Obj(func(_ *jx.Decoder, key string) error {
			if kind := d.Next(); whole || kind == jx.Object || kind == jx.Array {
				return into(t.sentMember(key))
			}
			return into(t.member(key)) // a scalar that is left over is no column's
		})
	case jx.Array:
		t.text = []byte("[]")
		_ = d.Arr(func(*jx.Decoder) error {
			i++
			return into(t.element(i - 1))
		})
	default:
		t.text = text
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
