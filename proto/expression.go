package proto

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/decode"
	"nestd/proto/expr"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// program is a compiled expression, and the place in the config that it comes from.
type program struct {
	*expr.Program
	spec.Expression
}

// compile compiles the pipeline's expressions, once its columns have their numbers.
func (l *Layout) compile() error {
	columns := map[*spec.Field]*Column{}
	l.Row.walk(func(c *Column) { columns[c.Field] = c })
	l.programs = map[*string]program{}
	for _, e := range l.Pipeline.Expressions() {
		compiled, err := expr.CompileSpec(e, func(f *spec.Field) protowire.Number { return columns[f].Number })
		if err != nil {
			return fmt.Errorf("the expression of %s: %w", e.Owner, err)
		}
		l.programs[e.Source] = program{compiled, e}
		for _, i := range compiled.Columns {
			columns[e.Visible[i]].isInput = true
		}
		if e.Column != nil && compiled.ReadsAttributes {
			columns[e.Column].fromMessage = true
		}
	}
	return nil
}

// memo keeps an encoded column for the expressions that read it, for as long as its scope is at the same object.
type memo struct {
	needed bool
	count  *uint64 // the scope's
	setAt  uint64
	fields []byte
	spare  []byte // in which peek encodes it
}

func (m *memo) valid() bool { return m.setAt == *m.count }

func (m *memo) set(fields []byte) { m.fields, m.setAt = append(reuse(m.fields), fields...), *m.count }

// expression runs one program on the event at hand. It is that program's expr.Input.
type expression struct {
	program   program
	evaluator *expr.Evaluator
	encoder   *fieldEncoder
	inputs    []*field // for each visible column, once it has been read
	inputErr  error    // of a column that the program read
}

func newExpression(p program, encoder *fieldEncoder) *expression {
	x := &expression{program: p, encoder: encoder, inputs: make([]*field, len(p.Visible))}
	x.evaluator = expr.NewEvaluator(x)
	return x
}

// Column encodes a column when the program first needs it, so that columns may stand in any order.
func (x *expression) Column(i int) []byte {
	if x.inputs[i] == nil {
		x.inputs[i] = x.encoder.fields[x.program.Visible[i]]
	}
	fields, err := x.encoder.peek(x.inputs[i])
	if err != nil {
		x.inputErr = err
		return nil
	}
	return fields
}

func (x *expression) Attributes() map[string]string { return x.encoder.event.message.Attributes }

func (x *expression) Tape() *decode.Tape { return x.encoder.event.tape }

func (x *expression) IsNull(item int32) bool {
	return x.encoder.event.isHidden(item) || x.encoder.event.isNull(item)
}

func (x *expression) matches() (bool, error) {
	x.inputErr = nil
	matches, err := x.evaluator.Matches(x.program.Program)
	if err != nil || x.inputErr != nil {
		return false, x.failure(err)
	}
	return matches, nil
}

// appendColumn appends the computed column f, or nothing for NULL.
func (x *expression) appendColumn(dst []byte, f *field) ([]byte, error) {
	if f.memo.needed && f.memo.valid() {
		return append(dst, f.memo.fields...), nil
	}
	x.inputErr = nil
	out, start := f.column.begin(dst)
	out, err := x.evaluator.AppendWire(out, x.program.Program, f.parser)
	if f.column.Type == value.JSON && isWideInteger(out[start:]) {
		out = append(slices.Insert(out, start, '"'), '"')
	}
	switch {
	case x.inputErr == nil && err == nil:
		return f.column.end(out, start), nil
	case x.inputErr == nil && errors.Is(err, value.ErrNull):
		return dst, nil
	default:
		return dst, x.failure(err)
	}
}

// failure prefers the fault of an input to the one that followed from it.
func (x *expression) failure(err error) error {
	return cmp.Or(x.inputErr, eventErrorf(BadValue, "the expression of %s: "+fmt.Sprint(err), x.program.Owner))
}
