package proto

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// levelEncoder encodes what the event at hand gives to the row, or to its element of a group.
// It works in two steps, because the leftovers are known only once every column has taken its field.
type levelEncoder struct {
	column       *Column
	fields       *fieldEncoder
	keyFields    []*field
	latestFields []*field
	clearable    []clearable
	choice       *choice           // of a group
	choices      []*choice         // of what it contains
	arrays       []*elementEncoder // by field number
	firstArrays  []*elementEncoder // of each array set, in the config's order
	groups       []*levelEncoder
	extras       *elementEncoder

	key, latest []byte // encoded
}

// clearable is a leaf of `latest` that an explicit null clears.
type clearable struct {
	source source // from the event
	stamp  *Column
}

// elementEncoder encodes the event at hand as an element of an array.
type elementEncoder struct {
	column *Column
	choice *choice
	fields []*field
	// The columns that nestd adds, where this array has them.
	id, time, extra *Column
	order           []*Column

	encoded []byte
}

func newLevelEncoder(level *Level, fields *fieldEncoder) *levelEncoder {
	v := &levelEncoder{
		column: level.Column, fields: fields, choice: &choice{when: newMatcher(level.When, fields)},
		keyFields: fields.prepare(fields.root, level.Key), latestFields: fields.prepare(fields.root, level.Latest),
	}
	for _, stamp := range level.Stamps {
		if stamp.Value.Leaf().Field.Clearable {
			from, _ := Source(stamp.Value)
			v.clearable = append(v.clearable, clearable{newSource(fields.root.node, true, from.From...), stamp.Time})
		}
	}
	for _, set := range level.ArraySets {
		arrays := newElementEncoders(set, fields)
		v.arrays, v.firstArrays, v.choices = append(v.arrays, arrays...), append(v.firstArrays, arrays[0]), append(v.choices, arrays[0].choice)
	}
	slices.SortFunc(v.arrays, func(a, b *elementEncoder) int { return cmp.Compare(a.column.Number, b.column.Number) })
	for _, group := range level.Groups {
		inner := newLevelEncoder(group, fields)
		v.groups, v.choices = append(v.groups, inner), append(v.choices, inner.choice)
	}
	if level.Extras != nil {
		v.extras = newElementEncoders(level.Extras, fields)[0]
	}
	return v
}

func newElementEncoders(set *ArraySet, fields *fieldEncoder) (arrays []*elementEncoder) {
	shared := &choice{when: newMatcher(set.When, fields)}
	for _, column := range set.Arrays {
		arrays = append(arrays, &elementEncoder{column: column, choice: shared, fields: fields.prepare(fields.root, column.Fields)})
	}
	own := func(path ColumnPath) *Column {
		if path.Leaf().IsOwn() {
			return path.Leaf()
		}
		return nil
	}
	first := arrays[0]
	first.time, first.extra = own(set.Time), first.column.Child(ExtraColumn)
	if set.ID == nil {
		first.id = first.column.Child(IDColumn)
	}
	for _, part := range set.Order {
		first.order = append(first.order, own(part))
	}
	return arrays
}

// encode is the first step. It reports whether the event stores anything at this level or below.
func (v *levelEncoder) encode() (stored bool, err error) {
	if v.key, err = v.fields.encodeAll(v.key, v.keyFields); err != nil {
		return false, err
	}
	if v.latest, err = v.fields.encodeAll(v.latest, v.latestFields); err != nil {
		return false, err
	}
	for _, leaf := range v.clearable {
		e := v.fields.event
		if n := e.clearedBy(leaf.source); n != nil {
			v.latest, e.clearing = leaf.stamp.appendInt(v.latest, 0), append(e.clearing, n)
		}
	}
	if err := choose(v.choices); err != nil {
		return false, err
	}
	stored = len(v.latest) > 0
	for _, a := range v.arrays {
		if !a.choice.joined {
			continue
		}
		if a.encoded, err = v.fields.encodeAll(a.encoded, a.fields); err != nil {
			return false, err
		}
		stored = true
	}
	for _, group := range v.groups {
		if !group.choice.joined {
			continue
		}
		inner, err := group.encode()
		if err != nil {
			return false, err
		}
		stored = stored || inner || len(group.choices) == 0 // without arrays, a group's key is worth storing alone
	}
	return stored, nil
}

// appendPayload is the second step, for the row. The leftovers, if not nil, go to the first array that the event
// joins, or else to the ExtrasColumn of the innermost level that it reaches.
func (v *levelEncoder) appendPayload(dst []byte, h *header, extra []byte) []byte {
	var holder *elementEncoder
	if extra != nil {
		holder = cmp.Or(v.firstJoined(), v.innermost().extras)
	}
	return v.appendContents(dst, h, holder, extra)
}

func (v *levelEncoder) firstJoined() *elementEncoder {
	for _, a := range v.firstArrays {
		if a.choice.joined {
			return a
		}
	}
	for _, group := range v.groups {
		if !group.choice.joined {
			continue
		}
		if a := group.firstJoined(); a != nil {
			return a
		}
	}
	return nil
}

func (v *levelEncoder) innermost() *levelEncoder {
	for _, group := range v.groups {
		if group.choice.joined {
			return group.innermost()
		}
	}
	return v
}

func (v *levelEncoder) appendContents(dst []byte, h *header, holder *elementEncoder, extra []byte) []byte {
	dst = append(dst, v.latest...)
	for _, a := range v.arrays {
		if a == holder {
			dst = a.appendElement(dst, h, extra)
		} else if a.choice.joined {
			dst = a.appendElement(dst, h, nil)
		}
	}
	for _, group := range v.groups {
		if group.choice.joined {
			out, start := group.column.begin(dst)
			dst = group.column.end(group.appendContents(append(out, group.key...), h, holder, extra), start)
		}
	}
	if holder != nil && holder == v.extras {
		holder.encoded = reuse(holder.encoded)
		dst = holder.appendElement(dst, h, extra)
	}
	return dst
}

func (a *elementEncoder) appendElement(dst []byte, h *header, extra []byte) []byte {
	if a.id != nil {
		a.encoded = a.id.appendInt(a.encoded, int64(h.id))
	}
	if a.time != nil {
		a.encoded = a.time.appendInt(a.encoded, h.time)
	}
	a.encoded = appendOrderColumns(a.encoded, a.order, h.order)
	if extra != nil {
		a.encoded = a.extra.appendWire(a.encoded, extra)
	}
	return protowire.AppendBytes(a.column.appendTag(dst), a.encoded)
}

// appendTested appends the conditions of each array and group that the event joined.
func (v *levelEncoder) appendTested(tested []*condition) []*condition {
	for _, c := range v.choices {
		for i := 0; c.joined && c.when != nil && i < len(c.when.conditions); i++ {
			tested = append(tested, &c.when.conditions[i])
		}
	}
	for _, group := range v.groups {
		if group.choice.joined {
			tested = group.appendTested(tested)
		}
	}
	return tested
}
