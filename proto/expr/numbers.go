package expr

import (
	"math"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"github.com/cockroachdb/apd/v3"

	"nestd/proto/value"
)

// CEL's operators take two numbers of one type. An event's 2 is an int and its 2.5 a double, so here they mix.

// keepsFractions reports whether dividing two integers for a column of type t keeps the fraction.
func keepsFractions(t value.Type) bool { return t.Summable() && t != value.Int64 }

// untypedDivision tells the type checker that a quotient of integers may not be one.
var untypedDivision = cel.GlobalMacro(operators.Divide, 2, func(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	return f.NewCall(overloads.TypeConvertDyn, f.NewCall(operators.Divide, args...)), nil
})

func isNumber(v ref.Val) bool {
	switch v.(type) {
	case types.Int, types.Uint, types.Double, *decimal:
		return true
	default:
		return false
	}
}

// arithmetic is one operator: on decimals, and on two values of one of CEL's own types.
type arithmetic struct {
	exact func(out, a, b *apd.Decimal) (apd.Condition, error)
	trait int
	plain func(a, b ref.Val) ref.Val
}

var arithmetics = map[string]arithmetic{
	operators.Add:      {decimals.Add, traits.AdderType, func(a, b ref.Val) ref.Val { return a.(traits.Adder).Add(b) }},
	operators.Subtract: {decimals.Sub, traits.SubtractorType, func(a, b ref.Val) ref.Val { return a.(traits.Subtractor).Subtract(b) }},
	operators.Multiply: {decimals.Mul, traits.MultiplierType, func(a, b ref.Val) ref.Val { return a.(traits.Multiplier).Multiply(b) }},
	operators.Divide:   {quotients.Quo, traits.DividerType, func(a, b ref.Val) ref.Val { return a.(traits.Divider).Divide(b) }},
	operators.Modulo:   {decimals.Rem, traits.ModderType, func(a, b ref.Val) ref.Val { return a.(traits.Modder).Modulo(b) }},
}

// apply is exact if either number or the column is a decimal. Otherwise an integer beside a double becomes one.
func (op arithmetic) apply(a, b ref.Val, result value.Type) ref.Val {
	if isNumber(a) && isNumber(b) {
		divides := op.trait == traits.DividerType || op.trait == traits.ModderType
		if divides && b.Equal(types.IntZero) == types.True {
			return types.NewErr("division by zero")
		}
		integers := a.Type() == types.IntType && b.Type() == types.IntType
		fractional := op.trait == traits.DividerType && keepsFractions(result)
		converts := a.Type() != b.Type() || integers && fractional
		inexact := converts || a.Type() == types.DoubleType
		switch {
		case a.Type() == decimalType || b.Type() == decimalType, inexact && isDecimal(result),
			inexact && op.trait == traits.ModderType: // CEL has no remainder of doubles
			return op.applyExactly(a, b)
		case converts:
			a, b = a.ConvertToType(types.DoubleType), b.ConvertToType(types.DoubleType)
		}
	}
	if !a.Type().HasTrait(op.trait) {
		return types.NewErr("no such overload")
	}
	return op.plain(a, b)
}

func (op arithmetic) applyExactly(a, b ref.Val) ref.Val {
	x, finiteX := toDecimal(a)
	y, finiteY := toDecimal(b)
	if !finiteX || !finiteY {
		return overflow()
	}
	out := &decimal{}
	if _, err := op.exact(&out.Decimal, &x.Decimal, &y.Decimal); err != nil {
		return overflow()
	}
	return out
}

// compare gives -1, 0, 1 or an error.
func compare(a, b ref.Val) ref.Val {
	if d, ok := b.(*decimal); ok && a.Type() != decimalType {
		if order, ok := d.Compare(a).(types.Int); ok {
			return -order
		}
	} else if comparer, ok := a.(traits.Comparer); ok {
		return comparer.Compare(b)
	}
	return types.NewErr("no such overload")
}

// ordered makes an operator of a test of compare's result.
func ordered(holds func(order types.Int) bool) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		result := compare(a, b)
		if order, ok := result.(types.Int); ok {
			return types.Bool(holds(order))
		}
		return result
	}
}

// equal lets a decimal do the comparing, also inside lists, since CEL's own numbers do not know it.
func equal(a, b ref.Val) ref.Val {
	x, isList := a.(traits.Lister)
	if y, ok := b.(traits.Lister); ok && isList {
		same := x.Size() == y.Size()
		for i := types.IntZero; same && i < x.Size().(types.Int); i++ {
			same = equal(x.Get(i), y.Get(i)) == types.True
		}
		return types.Bool(same)
	}
	if b.Type() == decimalType {
		a, b = b, a
	}
	return types.Equal(a, b)
}

// contains is the operator `in`.
func contains(v, container ref.Val) ref.Val {
	switch container := container.(type) {
	case traits.Lister:
		for i := range container.Size().(types.Int) {
			if equal(v, container.Get(i)) == types.True {
				return types.True
			}
		}
		return types.False
	case traits.Container:
		return container.Contains(v)
	default:
		return types.NewErr("no such overload")
	}
}

// reduce makes a function of a list out of one of two values. An empty list gives NULL.
func reduce(apply func(a, b ref.Val) ref.Val) func(v, _ ref.Val) ref.Val {
	return func(v, _ ref.Val) ref.Val {
		list, ok := v.(traits.Lister)
		if !ok {
			return v
		} else if list.Size() == types.IntZero {
			return null
		}
		result := list.Get(types.IntZero)
		for i := types.IntOne; i < list.Size().(types.Int) && !types.IsError(result); i++ {
			if element := list.Get(i); types.IsError(element) {
				result = element
			} else {
				result = apply(result, element)
			}
		}
		return result
	}
}

// extreme gives the first value, unless it is ordered as loses against the second.
func extreme(loses types.Int) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		switch order := compare(a, b); {
		case types.IsError(order):
			return order
		case order == loses:
			return b
		default:
			return a
		}
	}
}

var comparisons = map[string]func(a, b ref.Val) ref.Val{
	operators.Less:          ordered(func(order types.Int) bool { return order < 0 }),
	operators.LessEquals:    ordered(func(order types.Int) bool { return order <= 0 }),
	operators.Greater:       ordered(func(order types.Int) bool { return order > 0 }),
	operators.GreaterEquals: ordered(func(order types.Int) bool { return order >= 0 }),
	operators.Equals:        equal,
	operators.NotEquals:     func(a, b ref.Val) ref.Val { return types.Bool(equal(a, b) != types.True) },
	operators.In:            contains,
	"math.@min":             extreme(1),
	"math.@max":             extreme(-1),
}

// mixNumbers replaces CEL's operators in a program that computes a column of type result.
func mixNumbers(result value.Type) interpreter.InterpretableDecoratorV2 {
	return func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, ok := step.(interpreter.InterpretableCall)
		if !ok {
			return step, nil
		}
		apply := comparisons[call.Function()]
		if op, ok := arithmetics[call.Function()]; ok {
			apply = func(a, b ref.Val) ref.Val { return op.apply(a, b, result) }
		}
		switch args := call.Args(); {
		case apply == nil:
			return step, nil
		case len(args) == 1: // math.least or math.greatest of a list
			return &binaryCall{call, args[0], interpreter.NewConstValue(call.ID(), types.True), reduce(apply)}, nil
		default:
			return &binaryCall{call, args[0], args[1], apply}, nil
		}
	}
}

// binaryCall is a call of two arguments with another implementation.
type binaryCall struct {
	interpreter.InterpretableCall
	left, right interpreter.InterpretableV2
	apply       func(a, b ref.Val) ref.Val
}

// OverloadID is empty, so that CEL's optimizer does not put its own implementation back.
func (c *binaryCall) OverloadID() string { return "" }

func (c *binaryCall) Eval(variables interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(variables, c.Exec)
}

func (c *binaryCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	a := c.left.Exec(frame)
	if types.IsError(a) {
		return a
	}
	b := c.right.Exec(frame)
	if types.IsError(b) {
		return b
	}
	result := c.apply(a, b)
	if costs := frame.CostTracker(); costs != nil {
		costs.EvalBinary(frame, c.ID(), c.InterpretableCall, a, b, result)
	}
	return result
}

// numberFunctions declares mixed arithmetic, numeric and round, and extends CEL's functions on doubles to other numbers.
func numberFunctions() []cel.EnvOption {
	integer, double, dyn := types.IntType, types.DoubleType, types.DynType
	var options []cel.EnvOption
	declare := func(name string, args []*types.Type, result *types.Type, binding ...cel.OverloadOpt) {
		id := name
		for _, t := range args {
			id += "_" + t.TypeName()
		}
		options = append(options, cel.Function(name, cel.Overload(id, args, result, binding...)))
	}
	onDecimal := func(name string, result *types.Type, apply func(*decimal) ref.Val) {
		declare(name, []*types.Type{decimalType}, result, cel.UnaryBinding(func(v ref.Val) ref.Val { return apply(v.(*decimal)) }))
	}
	for _, name := range []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide} {
		declare(name, []*types.Type{integer, double}, dyn)
		declare(name, []*types.Type{double, integer}, dyn)
	}
	for _, t := range []*types.Type{integer, double, types.StringType} {
		onDecimal(t.TypeName(), t, func(d *decimal) ref.Val { return d.ConvertToType(t) })
	}
	for name, how := range map[string]apd.Rounder{
		"math.round": apd.RoundHalfUp, "math.floor": apd.RoundFloor, "math.ceil": apd.RoundCeiling, "math.trunc": apd.RoundDown,
	} {
		onDecimal(name, dyn, func(d *decimal) ref.Val { return d.rounded(0, how) })
		declare(name, []*types.Type{integer}, integer, cel.UnaryBinding(func(v ref.Val) ref.Val { return v }))
	}
	onDecimal("math.sign", dyn, func(d *decimal) ref.Val { return types.Int(d.Sign()) })
	onDecimal("math.sqrt", double, func(d *decimal) ref.Val {
		f, _ := d.Float64() // too large a number gives infinity
		return types.Double(math.Sqrt(f))
	})
	onDecimal("math.abs", dyn, func(d *decimal) ref.Val {
		if d.Negative {
			return d.Negate()
		}
		return d
	})
	declare("numeric", []*types.Type{dyn}, dyn, cel.UnaryBinding(func(v ref.Val) ref.Val {
		if d, ok := toDecimal(v); ok {
			return d
		}
		return types.WrapErr(errNotNative)
	}))
	declare("round", []*types.Type{dyn}, dyn, cel.UnaryBinding(func(v ref.Val) ref.Val { return round(v, types.IntZero) }))
	declare("round", []*types.Type{dyn, integer}, dyn, cel.BinaryBinding(round))
	return options
}

// round keeps a number's type, and rounds halves away from zero. It rounds a double as it is spelled, so 2.675 gives 2.68.
func round(v, digits ref.Val) ref.Val {
	const maxDigits = 400
	if !isNumber(v) {
		return types.NewErr("no such overload")
	}
	d, finite := toDecimal(v)
	if !finite {
		return v
	}
	result := d.rounded(int32(min(max(digits.(types.Int), -maxDigits), maxDigits)), apd.RoundHalfUp)
	if v.Type() == decimalType {
		return result
	}
	return result.ConvertToType(v.Type())
}
