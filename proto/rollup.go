package proto

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// rollupFolder computes one rollup from a level's finished arrays.
type rollupFolder struct {
	Rollup
	parent *Column

	values [][]byte
	wire   []byte
}

// appendColumn appends the rollup of arrays, a message of the level's fields. It fails if a sum overflows.
func (r *rollupFolder) appendColumn(dst, arrays []byte) (_ []byte, err error) {
	defer func() { r.values = emptied(r.values) }()
	if r.Seq == nil {
		r.values = r.parent.appendValues(r.values, arrays, r.Of)
	} else {
		r.findBySeq(arrays)
	}
	kind, values := r.Of.Leaf().Type, r.values
	switch {
	case r.Op == spec.Count:
		return r.Column.appendInt(dst, int64(len(values))), nil
	case r.Op == spec.Distinct:
		slices.SortFunc(values, kind.Compare)
		distinct := slices.CompactFunc(values, func(a, b []byte) bool { return kind.Compare(a, b) == 0 })
		return r.Column.appendInt(dst, int64(len(distinct))), nil
	case len(values) == 0:
		return dst, nil
	case r.Op == spec.First:
		return r.Column.appendWire(dst, values[0]), nil
	case r.Op == spec.Last:
		return r.Column.appendWire(dst, values[len(values)-1]), nil
	case r.Op == spec.Sum:
		var sum value.Sum
		for _, wire := range values {
			sum.Add(kind, wire)
		}
		if r.wire, err = sum.Append(r.wire[:0], kind); err != nil {
			return dst, fmt.Errorf("rollup %s: %w; give %s a wider type", r.Column.path, err, r.Of.Leaf().path)
		}
		return r.Column.appendWire(dst, r.wire), nil
	default:
		return r.Column.appendWire(dst, extreme(r.Op, kind, values)), nil
	}
}

// findBySeq leaves in values those of the first or last element that has any, by the order of events.
func (r *rollupFolder) findBySeq(arrays []byte) {
	split := 1 + slices.IndexFunc(r.Of, func(c *Column) bool { return slices.Contains(c.Fields, r.Seq) })
	array, inside := r.Of[split-1], r.Of[split:]
	var chosen []byte
	var chosenSeq uint64
	r.values = r.parent.appendValues(r.values, arrays, r.Of[:split])
	elements := len(r.values)
	for i := range elements {
		element := r.values[i]
		wire, _ := array.Find(element, r.Seq)
		seq, _ := binary.Uvarint(wire)
		if chosen != nil && seq < chosenSeq != (r.Op == spec.First) {
			continue
		}
		r.values = array.appendValues(r.values, element, inside)
		if len(r.values) > elements {
			chosen, chosenSeq = element, seq
		}
		r.values = slices.Delete(r.values, elements, len(r.values))
	}
	r.values = array.appendValues(emptied(r.values), chosen, inside)
}

// extreme follows GoogleSQL, where NaN is both the MIN and the MAX.
func extreme(op spec.Op, kind value.Type, values [][]byte) []byte {
	isNaN := func(wire []byte) bool {
		return kind == value.Float64 && math.IsNaN(math.Float64frombits(binary.LittleEndian.Uint64(wire)))
	}
	if op == spec.Min || slices.ContainsFunc(values, isNaN) {
		return slices.MinFunc(values, kind.Compare)
	}
	return slices.MaxFunc(values, kind.Compare)
}
