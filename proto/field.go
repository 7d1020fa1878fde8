package proto

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/go-faster/jx"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// field encodes one column from the event that is bound.
type field struct {
	column *Column
	source source // empty for a STRUCT that groups fields of the enclosing object
	parser *value.Parser
	scope  *node // where the paths of a STRUCT with a source start
	fields []*field
}

// newFields orders the fields by number, so that a column added later does not move the others' bytes.
func newFields(scope *node, columns []*Column, zone *time.Location) (fields []*field) {
	for _, c := range columns {
		if c.Field != nil {
			fields = append(fields, newField(scope, c, zone))
		}
	}
	slices.SortFunc(fields, func(a, b *field) int { return cmp.Compare(a.column.Number, b.column.Number) })
	return fields
}

func newField(scope *node, c *Column, zone *time.Location) *field {
	f := &field{column: c, source: newSource(scope, c.Name != "", c.Field.From...)}
	for i := range len(f.source) - 1 {
		f.source[i].yields = c.Type != value.String && c.Type != value.Bytes && c.Type != value.JSON
	}
	if !c.IsStruct() {
		f.parser = newParser(c.Field, zone)
		return f
	}
	if len(f.source) > 0 {
		f.scope = &node{path: f.source.String()}
		scope = f.scope
	}
	f.fields = newFields(scope, c.Fields, zone)
	return f
}

func newParser(f *spec.Field, zone *time.Location) *value.Parser {
	return value.NewParser(value.Spec{Type: f.Type, Format: f.Format, Unit: f.Unit, Zone: zone})
}

func (e *Encoder) appendFields(dst []byte, fields []*field) (_ []byte, err error) {
	for _, f := range fields {
		before := len(dst)
		if dst, err = e.appendField(dst, f); err != nil {
			return dst, err
		}
		if len(dst) == before && f.column.Field.Required {
			name := f.column.Name
			if len(f.source) > 0 {
				name = f.source.String()
			}
			return dst, flawf(MissingValue, "field %s is required, but is missing or null; send it, or remove required from column %s", name, f.column.Name)
		}
	}
	return dst, nil
}

// appendField appends nothing for NULL.
func (e *Encoder) appendField(dst []byte, f *field) ([]byte, error) {
	if len(f.source) == 0 {
		return e.appendStruct(dst, f)
	}
	var at int32
	if f.scope != nil {
		at = e.find(f.source) // what its fields do not take is left over
	} else {
		at = e.take(f.source)
	}
	switch {
	case at == 0:
		return dst, nil
	case f.column.Repeated:
		return e.appendList(dst, f, at)
	default:
		return e.appendValue(dst, f, at)
	}
}

func (e *Encoder) appendList(dst []byte, f *field, list int32) (_ []byte, err error) {
	if e.tape.items[list].kind != value.KindArray {
		return dst, e.wrongKind(f, list, "a list")
	}
	e.tape.enter(list)
	for i := list + 1; i < e.tape.items[list].end; i = e.tape.items[i].end {
		before := len(dst)
		if !e.isNull(&e.tape.items[i]) {
			if dst, err = e.appendValue(dst, f, i); err != nil {
				return dst, err
			}
		}
		if len(dst) == before {
			return dst, flawf(BadValue, "field %s: the list holds a null, which an ARRAY cannot; leave it out, or make column %s JSON", f.source.String(), f.column.Name)
		}
		if len(dst) > 2*MaxEventBytes+e.eventStart {
			return dst, errTooLarge
		}
	}
	return dst, nil
}

// wrongKind complains of a value that should be a list or an object. An empty string is NULL, as in a CSV cell.
func (e *Encoder) wrongKind(f *field, at int32, want string) error {
	if it := &e.tape.items[at]; it.kind == value.KindString && len(it.text) == 0 {
		it.use = taken
		return nil
	}
	return flawf(BadValue, "field %s: column %s is %s, so it needs %s; send one, or change the column", f.source.String(), f.column.Name, f.column.TypeName(), want)
}

func (e *Encoder) appendValue(dst []byte, f *field, at int32) ([]byte, error) {
	if f.scope != nil {
		if e.tape.items[at].kind != value.KindObject {
			return dst, e.wrongKind(f, at, "an object")
		}
		e.tape.enter(at)
		if err := e.tape.bind(f.scope, at); err != nil {
			return dst, err
		}
		return e.appendStruct(dst, f)
	}
	out, start := f.column.begin(dst)
	out, err := e.parse(out, f, at)
	switch {
	case err == nil:
		return f.column.end(out, start), nil
	case errors.Is(err, value.ErrNull):
		return dst, nil
	default:
		return dst, err
	}
}

// appendStruct leaves out a STRUCT whose fields are all NULL, unless it has a place in a list to keep.
func (e *Encoder) appendStruct(dst []byte, f *field) ([]byte, error) {
	out, start := f.column.begin(dst)
	out, err := e.appendFields(out, f.fields)
	if err != nil || len(out) == start && !f.column.Repeated {
		return dst, err
	}
	return f.column.end(out, start), nil
}

// parse appends the wire value of the item at index at.
func (e *Encoder) parse(dst []byte, f *field, at int32) ([]byte, error) {
	it := &e.tape.items[at]
	token := value.Token{Kind: it.kind, Text: it.text}
	if !isScalar(it.kind) {
		e.json, e.path = jx.Writer{Buf: e.json.Buf[:0]}, append(e.path[:0], f.source.String()...)
		if err := e.writeJSON(&e.json, at, false); err != nil {
			return dst, err
		}
		token.Text = e.json.Buf
	}
	dst, err := f.parser.Append(dst, token)
	if err != nil && !errors.Is(err, value.ErrNull) {
		return dst, flawf(BadValue, "field %s (%s): "+err.Error(), f.source.String(), f.column.Type.String())
	}
	return dst, err
}
