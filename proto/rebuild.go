package proto

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
)

// Letters makes a dead letter of an event that was already encoded. Its data is the event rebuilt as JSON
// from its columns, in spellings that the config reads back.
func (f *Folder) Letters(now time.Time, key, event []byte, cause Cause, reason string) []DeadLetter {
	l := f.layout
	_, origin, payload := body(event).open()
	root := &tree{}
	f.rebuild(root, root, l.Row, slices.Concat(key, payload))
	if path := l.Time.From[0]; path.Meta == "" {
		wire := protowire.AppendVarint(nil, uint64(body(event).time()))
		root.reach(path.Keys).offer(newParser(&l.Time, l.Zone).AppendJSON(nil, wire))
	}
	for _, g := range l.ArraySets {
		for _, c := range g.When {
			if c.Path.Meta == "" && f.joinedGroup(payload, g) {
				var text jx.Writer
				text.Str(c.Values[0])
				root.reach(c.Path.Keys).offer(text.Buf)
			}
		}
	}
	var data jx.Encoder
	root.write(&data)
	message := readOrigin(origin)
	_, letters := appendLetters(nil, nil, now, &message, data.Bytes(), message.Position, &flaw{cause, reason})
	return letters
}

// rebuild puts the values of a message of parent's fields back where their paths found them.
func (f *Folder) rebuild(root, scope *tree, parent *Column, message []byte) {
	lengths := map[*Column]int{}
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		message = rest
		var from spec.Path
		switch {
		case column.Name == ExtraColumn:
			root.merge(wire)
			continue
		case column.IsOwn() || column == f.layout.Day:
			continue
		case column.IsStruct() && (column.Field == nil || len(column.Field.From) == 0):
			f.rebuild(root, scope, column, wire)
			continue
		case column.Field == nil: // retired, and its path forgotten
			from.Keys = []string{column.Name}
		case fromMessage(column.Field):
			continue
		default:
			from = column.Field.From[0]
		}
		target := scope.reach(from.Keys)
		if column.Repeated {
			target = target.element(lengths[column])
			lengths[column]++
		}
		if column.IsStruct() {
			f.rebuild(root, target, column, wire)
			continue
		}
		spelling := column.Field
		if spelling == nil {
			spelling = &spec.Field{Type: column.Type}
		}
		target.offer(newParser(spelling, f.layout.Zone).AppendJSON(nil, wire))
	}
}

// tree is a JSON value being put together: text, a list, or else an object.
type tree struct {
	text     []byte
	elements []*tree
	members  map[string]*tree
}

func (t *tree) reach(keys []string) *tree {
	for _, key := range keys {
		if t.members == nil {
			t.members = map[string]*tree{}
		}
		if t.members[key] == nil {
			t.members[key] = &tree{}
		}
		t = t.members[key]
	}
	return t
}

func (t *tree) element(i int) *tree {
	for len(t.elements) <= i {
		t.elements = append(t.elements, &tree{})
	}
	return t.elements[i]
}

// offer sets the text, unless another column has.
func (t *tree) offer(text []byte) {
	if t.text == nil {
		t.text = text
	}
}

// merge adds the leftovers in text, which is valid JSON.
func (t *tree) merge(text []byte) {
	d, i := jx.DecodeBytes(text), 0
	into := func(child *tree) error {
		raw, err := d.Raw()
		child.merge(raw)
		return err
	}
	switch d.Next() {
	case jx.Object:
		_ = d.Obj(func(_ *jx.Decoder, key string) error { return into(t.reach([]string{key})) })
	case jx.Array:
		if _ = d.Arr(func(*jx.Decoder) error { i++; return into(t.element(i - 1)) }); i == 0 {
			t.offer(text)
		}
	default:
		t.offer(text)
	}
}

func (t *tree) write(w *jx.Encoder) {
	switch {
	case t.text != nil:
		w.Raw(t.text)
	case t.elements != nil:
		w.ArrStart()
		for _, element := range t.elements {
			element.write(w)
		}
		w.ArrEnd()
	default:
		w.ObjStart()
		for _, key := range slices.Sorted(maps.Keys(t.members)) {
			w.FieldStart(key)
			t.members[key].write(w)
		}
		w.ObjEnd()
	}
}

// ReusedIDReason is the reason of a letter whose cause is ReusedID.
func (f *Folder) ReusedIDReason() string {
	var names []string
	for _, path := range f.layout.Pipeline.ID {
		names = append(names, path.String())
	}
	id := cmp.Or(strings.Join(names, ", "), string(spec.MessageID))
	return "field " + id + ": an earlier event of this entity and day has the same id but other values, and that one was kept; " +
		"give each event its own id, or add the field that tells them apart to id"
}
