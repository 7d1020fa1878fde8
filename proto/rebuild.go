package proto

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// Rebuilder turns an encoded event back into a message that gives the same record. It is for one goroutine.
type Rebuilder struct {
	history history
}

// NewRebuilder returns a Rebuilder of the events that this layout, or an earlier one, encoded.
func (l *Layout) NewRebuilder() *Rebuilder {
	return &Rebuilder{history{l, map[int]*Layout{l.version: l}}}
}

// Letters makes a dead letter of an event that was already encoded. Its data is JSON, in spellings that the config reads back.
func (b *Rebuilder) Letters(now time.Time, key, body []byte, cause Cause, reason string) []DeadLetter {
	var r record
	r.read(body)
	message := b.rebuild(key, &r)
	_, letters := appendLetters(nil, nil, now, &message, cause, reason)
	return letters
}

// ReusedIDReason is the reason of a letter whose cause is ReusedID.
func (b *Rebuilder) ReusedIDReason() string {
	var names []string
	for _, path := range b.history.current.Pipeline.ID {
		names = append(names, path.String())
	}
	id := cmp.Or(strings.Join(names, ", "), string(spec.MessageID))
	return "field " + id + ": an earlier event of this entity and day has the same id but other values, and that one was kept; " +
		"give each event its own id, or add the field that tells them apart to id"
}

func (b *Rebuilder) rebuild(key []byte, r *record) Message {
	current := b.history.current
	l := cmp.Or(b.history.at(r.version), current)
	root, fields := &tree{}, slices.Concat(key, r.payload)
	// What is still as the producer wrote it goes in first, and columns only fill the gaps.
	for originals := cursor(r.originals); len(originals) > 0; {
		root.reach(originals.keys()).merge(originals.bytes(), true)
	}
	l.restore(root, root, l.Row, fields, true)
	l.restore(root, root, l.Row, fields, false)
	if path := l.Time.From[0]; path.Meta == "" && l.Pipeline.TimeOfDay == nil {
		root.reach(path.Keys).offer(l.spell(&l.Time, protowire.AppendVarint(nil, uint64(r.time))))
	}
	restoreTested(root, l.Row, r.payload)

	var data jx.Encoder
	root.write(&data)
	message := r.message()
	message.Data = data.Bytes()
	hasSchema := slices.ContainsFunc(slices.Collect(maps.Keys(message.Attributes)), func(name string) bool { return strings.HasPrefix(name, schemaAttributes) })
	if p := current.Pipeline; hasSchema || p.Schema != nil || p.Events != nil {
		message.Attributes[decode.DecodedAttribute] = "event"
	}
	if hash := l.Pipeline.Hash; hash != nil {
		message.Attributes = markHashed(message.Attributes, hash.KeyID, hash.Paths)
	}
	return message
}

func (l *Layout) spell(f *spec.Field, wire []byte) []byte {
	return value.NewParser(f.Spelling(l.Zone)).AppendJSON(nil, wire)
}

// restore puts the values of a message of parent's fields back where their paths found them:
// either those of the JSON columns, or all the others.
func (l *Layout) restore(root, scope *tree, parent *Column, message []byte, json bool) {
	lengths := map[*Column]int{}
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		message = rest
		f := column.Field
		switch {
		case column.IsStruct() && (f == nil || len(f.From) == 0):
			l.restore(root, scope, column, wire, json)
			continue
		case !column.IsStruct() && json != (column.Type == value.JSON), column == l.Day, column.fromMessage, f != nil && f.Expr != "":
			continue
		case column.Name == ExtraColumn:
			root.merge(wire, false)
			continue
		case column.IsOwn():
			l.restoreCleared(root, column)
			continue
		case f == nil: // retired, and its path forgotten
			f = &spec.Field{Type: column.Type, From: []spec.Path{{Keys: []string{column.Name}}}}
		}
		target := scope.reach(f.From[0].Keys)
		if column.Repeated {
			target = target.element(lengths[column])
			lengths[column]++
		}
		switch {
		case column.IsStruct():
			l.restore(root, target, column, wire, json)
		case json:
			target.merge(wire, true)
		default:
			target.offer(l.spell(f, wire))
		}
	}
}

// restoreCleared gives a null to the leaf that a stamp stands for, if the column is a stamp.
func (l *Layout) restoreCleared(root *tree, column *Column) {
	for _, level := range l.Levels() {
		for _, stamp := range level.Stamps {
			if f, ok := Source(stamp.Value); ok && stamp.Time == column && f.From[0].Meta == "" {
				root.reach(f.From[0].Keys).offer([]byte("null"))
			}
		}
	}
}

// restoreTested gives back the values that the `when` of each joined array and group tells. Where "*" matched
// something of which nothing was stored, that was an object.
func restoreTested(root *tree, parent *Column, message []byte) {
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		message = rest
		for _, c := range column.when {
			if !c.TestsPath() || c.Path.Meta != "" {
				continue
			}
			if target := root.reach(c.Path.Keys); c.Values[0] != spec.AnyValue {
				var text jx.Writer
				text.Str(c.Values[0])
				target.offer(text.Buf)
			}
		}
		if column.isArray() && column.IsStruct() {
			restoreTested(root, column, wire)
		}
	}
}
