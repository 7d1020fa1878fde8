package expr

import (
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
)

// CompileSpec compiles one of a pipeline's expressions. number gives the field number of a column.
func CompileSpec(e spec.Expression, number func(*spec.Field) protowire.Number) (*Program, error) {
	columns := columnsOf(e.Visible, number)
	if e.Column == nil {
		return CompileCondition(*e.Source, columns)
	}
	return Compile(*e.Source, columns, e.Column.Type)
}

func columnsOf(fields []*spec.Field, number func(*spec.Field) protowire.Number) (columns []Column) {
	for _, f := range fields {
		columns = append(columns, Column{Name: f.Name, Type: f.Type, Repeated: f.Repeated, Number: number(f), Fields: columnsOf(f.Fields, number)})
	}
	return columns
}
