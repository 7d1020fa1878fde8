package spec

import "slices"

// Reader is a column of scalars that reads events, with paths that start at the event and pass through its lists.
type Reader struct {
	Field
	Column *Field // the column itself
	List   *Path  // the outermost list of objects that it lies in, if any
}

// Readers lists the pipeline's columns that read a path, in the config's order.
func (p *Pipeline) Readers() []Reader { return appendReaders(nil, p.Root().AllFields(), nil, nil) }

// AllFields lists the columns of an array or a group, and of the arrays inside it, without looking into STRUCTs.
func (a *Array) AllFields() []*Field {
	fields := slices.Concat(a.Key, a.Latest, a.Fields)
	for _, inner := range a.Arrays {
		fields = append(fields, inner.AllFields()...)
	}
	return fields
}

func appendReaders(readers []Reader, fields []*Field, outer []string, list *Path) []Reader {
	for _, f := range fields {
		r := Reader{*f, f, list}
		r.From = nil
		for _, path := range f.From {
			r.From = append(r.From, Path{Meta: path.Meta, Keys: slices.Concat(outer, path.Keys)})
		}
		switch {
		case f.Expr != "":
		case f.Fields == nil:
			readers = append(readers, r)
		case f.From == nil:
			readers = appendReaders(readers, f.Fields, outer, list)
		case f.Repeated && list == nil:
			readers = appendReaders(readers, f.Fields, r.From[0].Keys, &r.From[0])
		default:
			readers = appendReaders(readers, f.Fields, r.From[0].Keys, list)
		}
	}
	return readers
}

// OrderField says how a part of Order is read: as the first column on its path that has single, ordered values.
func (p *Pipeline) OrderField(path Path) (Field, bool) {
	for _, r := range p.Readers() {
		if r.List == nil && !r.Repeated && r.Type.Ordered() && r.From[0].Equal(path) {
			return r.Field, true
		}
	}
	return Field{}, false
}
