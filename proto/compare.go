package proto

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"
)

// A fingerprint tells a repeat of an event from another event under the same id. It is a stored format:
// 16 bits of the Numbering version, then 24 bits each of a hash of the columns and of one that adds the leftovers.
const (
	hashBits    = 24
	hashMask    = 1<<hashBits - 1
	versionMask = 1<<16 - 1
)

// Comparer tells a repeat of an event from another event under the same id. It is for one goroutine.
type Comparer struct {
	rebuilder *Rebuilder
	layout    *Layout
	mappers   map[[2]*Layout]*Mapper
	batch     Batch
	scratch   []byte
}

// NewComparer returns a Comparer of the events that this layout, or an earlier one, encoded.
func (l *Layout) NewComparer() *Comparer {
	return &Comparer{rebuilder: l.NewRebuilder(), layout: l, mappers: map[[2]*Layout]*Mapper{}}
}

// Fingerprint sums up an event's values. Those that come from its message, not its data, do not count.
func (c *Comparer) Fingerprint(body []byte) uint64 {
	var r record
	r.read(body)
	return c.fingerprint(c.layout, &r, r.version)
}

// Repeats reports whether an event counts as a duplicate of the earlier one with this fingerprint.
// If the config changed between the two, only the columns that the earlier one had are compared.
func (c *Comparer) Repeats(key, body []byte, earlier uint64) bool {
	var r record
	r.read(body)
	age := int(int16(r.version - int(earlier>>(2*hashBits))))
	switch version := r.version - age; {
	case c.layout.Pipeline.DropReusedIDs:
		return true
	case age == 0:
		return c.fingerprint(c.layout, &r, version) == earlier
	case c.fingerprint(c.layout, &r, version)>>hashBits == earlier>>hashBits: // columns were only added
		return true
	default:
		return c.repeatsUnder(version, key, &r, earlier)
	}
}

// repeatsUnder maps the event again as an earlier version of the config did, and compares that.
func (c *Comparer) repeatsUnder(version int, key []byte, r *record, earlier uint64) bool {
	then, now := c.rebuilder.history.at(version), c.rebuilder.history.at(r.version)
	if then == nil || now == nil {
		return false
	}
	mapper := c.mapperFor(then, now)
	if mapper == nil {
		return true // what may differ is gone, and the same id is far more often a repeat
	}
	message := c.rebuilder.rebuild(key, r)
	c.batch.Reset(message.PublishTime, AllDays)
	mapper.Map(&message, &c.batch)
	if len(c.batch.Events) == 0 {
		return false
	}
	var again record
	again.read(c.batch.Events[0].Body)
	return c.fingerprint(then, &again, version)>>hashBits == earlier>>hashBits
}

// mapperFor gives a mapper of an earlier layout for events that a later one encoded. It returns nil if those lack
// a value that it needs.
func (c *Comparer) mapperFor(then, now *Layout) *Mapper {
	pair := [2]*Layout{then, now}
	mapper, known := c.mappers[pair]
	if !known && now.preserves(then) {
		layout, pipeline := *then, *then.Pipeline
		layout.Pipeline, pipeline.Hash = &pipeline, nil // the values are hashed already
		mapper = layout.NewMapper()
	}
	c.mappers[pair] = mapper
	return mapper
}

func (c *Comparer) fingerprint(l *Layout, r *record, version int) uint64 {
	text := reuse(c.scratch)
	if l.Time.From[0].Meta == "" {
		text = binary.LittleEndian.AppendUint64(text, uint64(r.time))
	}
	var extra []byte
	c.scratch = appendCompared(text, l.Row, r.payload, version, &extra)
	columns := xxh3.Hash(c.scratch)
	whole := columns >> hashBits
	if extra != nil {
		whole = xxh3.HashSeed(extra, columns)
	}
	return uint64(version&versionMask)<<(2*hashBits) | columns&hashMask<<hashBits | whole&hashMask
}

// findCompared sets each column's plainSince. nestd's own columns do not count, nor those that come from the message.
func (l *Layout) findCompared() {
	l.Row.walk(func(c *Column) {
		c.plainSince = c.Since
		if c.fromMessage || c.IsOwn() {
			c.plainSince = math.MaxInt
		}
		for _, inner := range c.Fields {
			c.plainSince = max(c.plainSince, inner.plainSince)
		}
	})
}

// appendCompared copies the fields of a message that count, and points extra at the leftovers.
func appendCompared(dst []byte, parent *Column, message []byte, version int, extra *[]byte) []byte {
	run := message // the fields that count since the last that did not
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		if column.plainSince > version {
			dst, run = append(dst, run[:len(run)-len(message)]...), rest
			switch {
			case column.Name == ExtraColumn:
				*extra = wire
			case column.Name == ExtrasColumn:
				dst = appendCompared(dst, column, wire, version, extra)
			case column.IsStruct() && column.Since <= version:
				out, start := column.begin(dst)
				out = appendCompared(out, column, wire, version, extra)
				if len(out) > start || column.Repeated {
					dst = column.end(out, start)
				}
			}
		}
		message = rest
	}
	return append(dst, run...)
}
