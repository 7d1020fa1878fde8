package expr

import (
	"fmt"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// NULL is an error while an expression runs. CEL passes an error through every function, and lets the other side of
// && and || overrule it, which is how SQL treats NULL.

// nullPrefix starts CEL's own error for a missing key.
const nullPrefix = "no such key"

// null has a node id already, so that CEL does not write one into this shared value.
var null = types.NewErrWithNodeID(-1, nullPrefix)

// isNull reports whether a value is NULL: a missing key or list element, null itself, or an empty optional.
func isNull(v ref.Val) bool {
	switch v := v.(type) {
	case *types.Err:
		return strings.HasPrefix(v.Error(), nullPrefix) || strings.HasPrefix(v.Error(), "index out of bounds")
	case *types.Optional:
		return !v.HasValue()
	default:
		return v == types.NullValue
	}
}

// Functions that only macros call.
const (
	isNullFunction = "@is_null"
	ifNullFunction = "@if_null"
	nullFunction   = "@null"
)

// nullFunctions declares coalesce, and makes `x == null`, `x != null` and `c ? x : null` work for every type.
func nullFunctions() []cel.EnvOption {
	dyn, anyType := types.DynType, types.NewTypeParamType("T")
	return []cel.EnvOption{
		cel.Function(isNullFunction, cel.Overload(isNullFunction, []*types.Type{dyn}, types.BoolType, cel.OverloadIsNonStrict(),
			cel.UnaryBinding(func(v ref.Val) ref.Val {
				if types.IsError(v) && !isNull(v) {
					return v
				}
				return types.Bool(isNull(v))
			}))),
		cel.Function(ifNullFunction, cel.Overload(ifNullFunction, []*types.Type{dyn, dyn}, dyn, cel.OverloadIsNonStrict(),
			cel.BinaryBinding(func(v, fallback ref.Val) ref.Val {
				if isNull(v) {
					return fallback
				}
				return v
			}))),
		cel.Function(nullFunction, cel.Overload(nullFunction, nil, anyType, cel.FunctionBinding(func(...ref.Val) ref.Val { return null }))),
		cel.Macros(
			cel.GlobalVarArgMacro("coalesce", expandCoalesce),
			cel.GlobalMacro(operators.Equals, 2, expandIsNull),
			cel.GlobalMacro(operators.NotEquals, 2, expandIsNotNull),
			cel.GlobalMacro(operators.Conditional, 3, expandConditional),
		),
	}
}

func isNullLiteral(e ast.Expr) bool {
	return e.Kind() == ast.LiteralKind && e.AsLiteral() == types.NullValue
}

func expandCoalesce(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if len(args) < 2 {
		return nil, &cel.Error{Message: fmt.Sprintf("coalesce needs at least two values, and has %d", len(args))}
	}
	result := args[0]
	for _, fallback := range args[1:] {
		result = f.NewCall(ifNullFunction, result, fallback)
	}
	return result, nil
}

// expandIsNull leaves a comparison as it is, by returning nil, unless one side is null.
func expandIsNull(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if i := slices.IndexFunc(args, isNullLiteral); i >= 0 {
		return f.NewCall(isNullFunction, args[1-i]), nil
	}
	return nil, nil
}

func expandIsNotNull(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	test, err := expandIsNull(f, target, args)
	if test == nil {
		return nil, err
	}
	return f.NewCall(operators.LogicalNot, test), nil
}

func expandConditional(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	i := slices.IndexFunc(args[1:], isNullLiteral)
	if i < 0 {
		return nil, nil
	}
	return f.NewCall(operators.Conditional, slices.Replace(slices.Clone(args), i+1, i+2, f.NewCall(nullFunction))...), nil
}
