package proto

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// field is a column made ready for encoding.
type field struct {
	column     *Column
	source     source // empty for a computed column, and for a STRUCT that gathers fields of the enclosing object
	parser     *value.Parser
	expression *expression // of a computed column
	scope      *scope      // of the fields of a STRUCT that has a source
	fields     []*field
	memo       memo
}

// scope is the object at which some columns' paths start: the event, or an object inside it.
type scope struct {
	node *node
	// count rises whenever the scope is at another object.
	count *uint64
}

// fieldEncoder encodes columns from the event at hand.
type fieldEncoder struct {
	layout *Layout
	event  *event
	root   scope
	fields map[*spec.Field]*field
	json   jsonWriter
	text   []byte
	// peeking says that the column being encoded is only an expression's input, so its field is not taken.
	peeking bool
}

func newFieldEncoder(l *Layout, e *event) *fieldEncoder {
	return &fieldEncoder{layout: l, event: e, root: scope{e.root, &e.count}, fields: map[*spec.Field]*field{}, json: jsonWriter{event: e}}
}

// prepare orders the fields by number, so that a column added later does not move the others' bytes.
func (c *fieldEncoder) prepare(in scope, columns []*Column) (fields []*field) {
	for _, column := range columns {
		if column.Field != nil {
			c.fields[column.Field] = c.prepareField(in, column)
			fields = append(fields, c.fields[column.Field])
		}
	}
	slices.SortFunc(fields, func(a, b *field) int { return cmp.Compare(a.column.Number, b.column.Number) })
	return fields
}

// prepareUnstored prepares a value that is read from the event, but is no column.
func (c *fieldEncoder) prepareUnstored(f spec.Field) *field {
	return c.prepareField(c.root, &Column{Type: f.Type, Field: &f})
}

func (c *fieldEncoder) prepareField(in scope, column *Column) *field {
	f := &field{column: column, source: newSource(in.node, column.Name != "", column.Field.From...)}
	f.memo = memo{needed: column.isInput, count: in.count}
	for i := range len(f.source) - 1 {
		f.source[i].yields = column.Type != value.String && column.Type != value.Bytes && column.Type != value.JSON
	}
	if !column.IsStruct() {
		f.parser = value.NewParser(column.Field.Spelling(c.layout.Zone))
		if column.Field.Expr != "" {
			f.expression = newExpression(c.layout.programs[&column.Field.Expr], c)
		}
		return f
	}
	if len(f.source) > 0 {
		in = scope{&node{path: f.source.String()}, new(uint64)}
		f.scope = &in
	}
	f.fields = c.prepare(in, column.Fields)
	return f
}

// encodeAll encodes some columns of a level or an element into an empty buffer.
func (c *fieldEncoder) encodeAll(buffer []byte, fields []*field) ([]byte, error) {
	buffer, err := c.appendFields(reuse(buffer), fields)
	c.event.encoded += len(buffer)
	return buffer, err
}

func (c *fieldEncoder) appendFields(dst []byte, fields []*field) (_ []byte, err error) {
	e := c.event
	limit := MaxEventBytes - e.encoded
	for _, f := range fields {
		before := len(dst)
		if len(f.source) == 0 {
			dst, err = c.appendDerived(dst, f)
		} else if at := e.find(f.source); at != 0 {
			if f.scope == nil && !c.peeking { // of an object, what its fields do not take is left over
				e.take(f.source, at)
			}
			if f.column.Repeated {
				dst, err = c.appendList(dst, f, at)
			} else {
				dst, err = c.appendValue(dst, f, at)
			}
		}
		switch {
		case err != nil:
			return dst, err
		case len(dst) > limit:
			return dst, errTooLarge
		case len(dst) == before && f.column.Field.Required && !c.peeking:
			return dst, c.missing(f, " is required, but is missing or null", "remove required from column "+f.column.Name)
		case f.memo.needed:
			f.memo.set(dst[before:])
		}
	}
	return dst, nil
}

// appendDerived appends a column that has no path of its own.
func (c *fieldEncoder) appendDerived(dst []byte, f *field) ([]byte, error) {
	if f.expression != nil {
		return f.expression.appendColumn(dst, f)
	}
	return c.appendStruct(dst, f)
}

// peek encodes a column for an expression that reads it, unless its memo has it already.
func (c *fieldEncoder) peek(f *field) (_ []byte, err error) {
	if !f.memo.valid() {
		was := c.peeking
		c.peeking = true
		f.memo.spare, err = c.appendFields(reuse(f.memo.spare), []*field{f})
		c.peeking = was
	}
	return f.memo.fields, err
}

// missing complains of a value that must be there. It points out a field that has nearly the name.
func (c *fieldEncoder) missing(f *field, problem, fix string) error {
	if len(f.source) == 0 {
		return eventErrorf(MissingValue, "field %s%s; send it, or %s", f.column.Name, problem, fix)
	}
	if key := c.event.lookalike(f.source[0].node); key != "" {
		return eventErrorf(MissingValue, "field %s%s; the event has %s instead, so name that in the config, under also if both occur", f.source.String(), problem, strconv.Quote(key))
	}
	return eventErrorf(MissingValue, "field %s%s; send it, or %s", f.source.String(), problem, fix)
}

func (c *fieldEncoder) appendList(dst []byte, f *field, list int32) (_ []byte, err error) {
	e := c.event
	if e.kind(list) != value.KindArray {
		return dst, c.wrongKind(f, list, "a list")
	}
	c.enter(list)
	for i := list + 1; i < e.tape.Items[list].End; i = e.tape.Items[i].End {
		before := len(dst)
		if !e.isNull(i) {
			if dst, err = c.appendValue(dst, f, i); err != nil {
				return dst, err
			}
		}
		if len(dst) == before {
			return dst, eventErrorf(BadValue, "field %s: the list holds a null, which an ARRAY cannot; leave it out, or make column %s JSON", f.source.String(), f.column.Name)
		}
		if e.encoded+len(dst) > MaxEventBytes {
			return dst, errTooLarge
		}
	}
	return dst, nil
}

func (c *fieldEncoder) enter(i int32) {
	if !c.peeking {
		c.event.mark(i, entered)
	}
}

// wrongKind complains of a value that should be a list or an object. An empty string is NULL, as in a CSV cell.
func (c *fieldEncoder) wrongKind(f *field, at int32, want string) error {
	if it := &c.event.tape.Items[at]; it.Kind == value.KindString && it.Blank() {
		it.Mark |= taken
		return nil
	}
	return eventErrorf(BadValue, "field %s: column %s is %s, so it needs %s; send one, or change the column", f.source.String(), f.column.Name, f.column.TypeName(), want)
}

// appendValue appends an item as the column, or as an element of it. It appends nothing for a blank.
func (c *fieldEncoder) appendValue(dst []byte, f *field, at int32) ([]byte, error) {
	if f.scope != nil {
		return c.appendObject(dst, f, at)
	}
	out, start := f.column.begin(dst)
	out, err := c.appendWire(out, f, at)
	if err != nil {
		return dst, f.explain(err)
	}
	return f.column.end(out, start), nil
}

func (c *fieldEncoder) appendObject(dst []byte, f *field, at int32) ([]byte, error) {
	if c.event.kind(at) != value.KindObject {
		return dst, c.wrongKind(f, at, "an object")
	}
	c.enter(at)
	*f.scope.count++
	if err := c.event.bind(f.scope.node, at); err != nil {
		return dst, err
	}
	return c.appendStruct(dst, f)
}

// appendStruct leaves out a STRUCT whose fields are all NULL, unless it has a place in a list to keep.
func (c *fieldEncoder) appendStruct(dst []byte, f *field) ([]byte, error) {
	out, start := f.column.begin(dst)
	out, err := c.appendFields(out, f.fields)
	if err != nil || len(out) == start && !f.column.Repeated {
		return dst, err
	}
	return f.column.end(out, start), nil
}

// appendWire appends an item as f's type. Its error needs explain.
func (c *fieldEncoder) appendWire(dst []byte, f *field, at int32) ([]byte, error) {
	if c.event.isScalar(at) && f.column.Type != value.JSON {
		return c.event.tape.AppendWire(dst, at, f.parser)
	}
	return c.appendDocument(dst, f, at)
}

// appendDocument appends an item by way of its JSON text.
func (c *fieldEncoder) appendDocument(dst []byte, f *field, at int32) (_ []byte, err error) {
	if f.column.Type == value.JSON {
		return c.json.appendValue(dst, at, ignored)
	}
	if c.text, err = c.json.appendValue(reuse(c.text), at, ignored); err != nil {
		return dst, err
	}
	return f.parser.Append(dst, value.Token{Kind: c.event.kind(at), Text: c.text})
}

// explain turns a parser's error into the event's. It gives nil for a blank, which is NULL.
func (f *field) explain(err error) error {
	if _, explained := errors.AsType[*eventError](err); explained {
		return err
	} else if errors.Is(err, value.ErrNull) {
		return nil
	}
	return eventErrorf(BadValue, "field %s (%s): "+err.Error(), f.source.String(), f.column.Type.String())
}
