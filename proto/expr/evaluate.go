package expr

import (
	"encoding/base64"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/cockroachdb/apd/v3"
	"github.com/go-faster/jx"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// Input is the event that expressions read.
type Input interface {
	// Column gives column i of those that the program was compiled with, as its protobuf fields with their tags.
	// It is empty for NULL.
	Column(i int) []byte
	// Attributes gives the message's attributes.
	Attributes() map[string]string
	// Tape gives the event's values.
	Tape() *decode.Tape
	// IsNull reports whether an item of the tape means NULL.
	IsNull(item int32) bool
}

// Evaluator runs programs on the event that its input holds at the time. It is for one goroutine.
type Evaluator struct {
	variables variables
	text      []byte
}

// NewEvaluator returns an Evaluator that reads input.
func NewEvaluator(input Input) *Evaluator {
	return &Evaluator{variables: variables{input: input}}
}

// variables gives a program the values of its names.
type variables struct {
	input   Input
	program *Program
	event   document
	columns columnReader
}

// Parent completes interpreter.Activation.
func (v *variables) Parent() interpreter.Activation { return nil }

// ResolveName reads a variable only when the program gets to it.
func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case eventVariable:
		return v.event.value(0), true
	case attributesVariable:
		return v.input.Attributes(), true
	}
	for _, i := range v.program.Columns {
		if c := &v.program.columns[i]; c.Name == name {
			return v.columns.read(c, v.input.Column(i)), true
		}
	}
	return nil, false
}

// run gives value.ErrNull for NULL.
func (e *Evaluator) run(p *Program) (ref.Val, error) {
	v := &e.variables
	v.program = p
	v.event.reset(v.input.Tape(), v.input, isDecimal(p.result))
	result, _, err := p.program.Eval(v)
	if optional, ok := result.(*types.Optional); ok && optional.HasValue() {
		result = optional.GetValue()
	}
	switch {
	case isNull(result):
		return nil, value.ErrNull
	case err != nil:
		return nil, explainFailure(err)
	default:
		return result, nil
	}
}

var (
	errNotBool     = errors.New("it gives neither true nor false; compare it with a value")
	errNotStorable = errors.New("it gives a value that no column can hold; convert it")
)

// Matches evaluates a condition. NULL does not match. An error gives the cause and the fix, and quotes no value.
func (e *Evaluator) Matches(p *Program) (bool, error) {
	result, err := e.run(p)
	matches, ok := result.(types.Bool)
	switch {
	case errors.Is(err, value.ErrNull):
		return false, nil
	case err == nil && !ok:
		return false, errNotBool
	default:
		return bool(matches), err
	}
}

// AppendWire evaluates a column's expression, and appends the result as the column's parser reads it.
// The error is value.ErrNull for NULL; any other gives the cause and the fix, and quotes no value.
func (e *Evaluator) AppendWire(dst []byte, p *Program, parser *value.Parser) ([]byte, error) {
	result, err := e.run(p)
	if err != nil {
		return dst, err
	}
	if out, ok := parser.AppendTyped(dst, typed(result)); ok {
		return out, nil
	}
	if isDecimal(p.result) && isNumber(result) {
		if d, finite := toDecimal(result); finite {
			result = d.rounded(scale(p.result), apd.RoundHalfUp)
		}
	}
	var kind value.Kind
	if kind, e.text, err = appendToken(e.text[:0], result); err != nil {
		return dst, err
	}
	return parser.Append(dst, value.Token{Kind: kind, Text: e.text})
}

// typed gives an int or a double in the form that a column of its type takes without its text.
// For any other value it gives one that no column takes so.
func typed(v ref.Val) value.Typed {
	switch v := v.(type) {
	case types.Int:
		return value.Typed{Form: value.FormInt, Bits: uint64(v)}
	case types.Double:
		return value.Typed{Form: value.FormDouble, Bits: math.Float64bits(float64(v))}
	default:
		return value.Typed{}
	}
}

// appendToken appends a value's text as value.Token has it.
func appendToken(dst []byte, v ref.Val) (value.Kind, []byte, error) {
	switch v := v.(type) {
	case types.String:
		return value.KindString, append(dst, v...), nil
	case types.Int:
		return value.KindNumber, strconv.AppendInt(dst, int64(v), 10), nil
	case types.Uint:
		return value.KindNumber, strconv.AppendUint(dst, uint64(v), 10), nil
	case types.Double:
		if !(math.Abs(float64(v)) <= math.MaxFloat64) {
			return value.KindString, strconv.AppendFloat(dst, float64(v), 'g', -1, 64), nil
		}
		return value.KindNumber, typed(v).AppendText(dst), nil
	case *decimal:
		return value.KindNumber, v.appendText(dst), nil
	case types.Bool:
		return value.KindBool, strconv.AppendBool(dst, bool(v)), nil
	case types.Bytes:
		return value.KindString, base64.StdEncoding.AppendEncode(dst, v), nil
	case types.Timestamp:
		return value.KindString, v.UTC().AppendFormat(dst, time.RFC3339Nano), nil
	case types.Duration:
		return appendToken(dst, v.ConvertToType(types.StringType))
	case traits.Lister:
		text, err := appendList(dst, v)
		return value.KindArray, text, err
	case traits.Mapper:
		text, err := appendObject(dst, v)
		return value.KindObject, text, err
	}
	if isNull(v) {
		return value.KindNull, append(dst, "null"...), nil
	}
	return value.KindNull, dst, errNotStorable
}

func appendJSON(dst []byte, v ref.Val) ([]byte, error) {
	kind, text, err := appendToken(dst, v)
	if kind == value.KindString {
		return appendQuoted(dst, string(text[len(dst):])), err
	}
	return text, err
}

func appendQuoted(dst []byte, text string) []byte {
	w := jx.Writer{Buf: dst}
	w.Str(text)
	return w.Buf
}

func appendList(dst []byte, list traits.Lister) (_ []byte, err error) {
	dst = append(dst, '[')
	for i := range list.Size().(types.Int) {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = appendJSON(dst, list.Get(i)); err != nil {
			return dst, err
		}
	}
	return append(dst, ']'), nil
}

// appendObject sorts the keys, so that equal values give equal bytes.
func appendObject(dst []byte, object traits.Mapper) (_ []byte, err error) {
	members := map[string]ref.Val{}
	for keys := object.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		name, ok := key.ConvertToType(types.StringType).(types.String)
		if !ok {
			return dst, errNotStorable
		}
		members[string(name)] = object.Get(key)
	}
	dst = append(dst, '{')
	for i, name := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = appendJSON(append(appendQuoted(dst, name), ':'), members[name]); err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}
