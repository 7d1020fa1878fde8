package decode

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"nestd/proto/value"
)

// These methods are how the reader of a format fills a tape.

// Len counts the items, and so is the index of the next one.
func (t *Tape) Len() int32 { return int32(len(t.Items)) }

// Full reports whether the event has as many values as it may.
func (t *Tape) Full() bool { return len(t.Items) > MaxValues }

func (t *Tape) add(key []byte, kind value.Kind, form value.Form, bits uint64, text []byte) {
	// Filling the item in place is faster than copying one in.
	t.Items = append(t.Items, Item{})
	it := &t.Items[len(t.Items)-1]
	it.Key, it.text, it.bits, it.End, it.Kind, it.form = key, text, bits, int32(len(t.Items)), kind, form
}

// Add appends a scalar that has this text. It does not copy the key or the text.
func (t *Tape) Add(key []byte, kind value.Kind, text []byte) {
	t.add(key, kind, value.FormText, 0, text)
}

// Begin appends an object or a list, and gives its index for Finish. What is added until then is inside it.
func (t *Tape) Begin(key []byte, kind value.Kind) int32 {
	t.Add(key, kind, nil)
	return t.Len() - 1
}

// Finish ends the object or list at index i.
func (t *Tape) Finish(i int32) { t.Items[i].End = t.Len() }

var trueText, falseText = []byte("true"), []byte("false")

// AddBool appends a boolean.
func (t *Tape) AddBool(key []byte, v bool) {
	text := falseText
	if v {
		text = trueText
	}
	t.Add(key, value.KindBool, text)
}

// AddInt appends an integer.
func (t *Tape) AddInt(key []byte, v int64) {
	t.add(key, value.KindNumber, value.FormInt, uint64(v), nil)
}

var nanText, infinityText, minusInfinityText = []byte("NaN"), []byte("Infinity"), []byte("-Infinity")

// AddDouble appends a number, or the string that names a value for which JSON has no number.
func (t *Tape) AddDouble(key []byte, v float64) {
	switch {
	case math.Abs(v) <= math.MaxFloat64:
		t.add(key, value.KindNumber, value.FormDouble, math.Float64bits(v), nil)
	case v > 0:
		t.Add(key, value.KindString, infinityText)
	case v < 0:
		t.Add(key, value.KindString, minusInfinityText)
	default:
		t.Add(key, value.KindString, nanText)
	}
}

// AddFloat appends a 32-bit number as the shortest decimal that gives it, so that 0.1 stays 0.1.
func (t *Tape) AddFloat(key []byte, v float32) {
	var buffer [32]byte
	wide, _ := strconv.ParseFloat(string(strconv.AppendFloat(buffer[:0], float64(v), 'g', -1, 32)), 64) // it reads its own output
	t.AddDouble(key, wide)
}

// AddBytes appends bytes that need not be text.
func (t *Tape) AddBytes(key, v []byte) { t.add(key, value.KindString, value.FormBytes, 0, v) }

// AddEnum appends a value that has both a name and a number.
func (t *Tape) AddEnum(key, name []byte, number int64) {
	t.add(key, value.KindString, value.FormEnum, uint64(number), name)
}

// AddTimestamp appends an instant, given in epoch microseconds.
func (t *Tape) AddTimestamp(key []byte, micros int64) {
	t.add(key, value.KindString, value.FormTimestamp, uint64(micros), nil)
}

// AddTime appends an instant that may be finer than a microsecond.
func (t *Tape) AddTime(key []byte, v time.Time) {
	if v.Nanosecond()%1000 == 0 {
		t.AddTimestamp(key, v.UnixMicro())
	} else {
		t.Add(key, value.KindString, t.Keep(v.UTC().AppendFormat(t.Spare(), time.RFC3339Nano)))
	}
}

// AddDate appends a date, given in epoch days.
func (t *Tape) AddDate(key []byte, days int32) {
	t.add(key, value.KindString, value.FormDate, uint64(days), nil)
}

// Copy appends item i of another tape, and all that it holds, under key. The texts stay in the other tape.
func (t *Tape) Copy(key []byte, from *Tape, i int32) {
	start := t.Len()
	t.Items = append(t.Items, from.Items[i:from.Items[i].End]...)
	t.Items[start].Key = key
	for n := range t.Items[start:] {
		t.Items[int(start)+n].End += start - i
	}
}

// AddJSON appends the value that text spells, inside depth objects and lists. It reports whether text is valid JSON.
func (t *Tape) AddJSON(key, text []byte, depth int) bool {
	start, p := t.Len(), jsonParser{t, MaxValues, errNotJSON}
	if end := p.read(text, skipSpace(text, 0), key, depth); end == bad || skipSpace(text, end) < len(text) {
		t.Items = t.Items[:start]
		return false
	}
	return true
}

// FinishMap is Finish for an object in which a later member replaces an earlier one with the same key.
func (t *Tape) FinishMap(object int32) {
	t.Finish(object)
	members := t.order[:0]
	for i := object + 1; i < t.Len(); i = t.Items[i].End {
		members = append(members, i)
	}
	t.order = members
	slices.SortFunc(members, func(a, b int32) int { return cmp.Or(bytes.Compare(t.Items[a].Key, t.Items[b].Key), int(b-a)) })
	kept := slices.CompactFunc(members, func(a, b int32) bool { return bytes.Equal(t.Items[a].Key, t.Items[b].Key) })
	if len(kept) == len(members) {
		return
	}
	// Each member moves toward the front, so it overwrites only what has been dropped or moved already.
	slices.Sort(kept)
	before := Tape{Items: t.Items}
	t.Items = t.Items[:object+1]
	for _, i := range kept {
		t.Copy(before.Items[i].Key, &before, i)
	}
	t.Finish(object)
}
