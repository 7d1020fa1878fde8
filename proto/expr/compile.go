// Package expr compiles and evaluates the config's expressions, which are written in CEL.
//
// It adds three things to the language. A missing input makes the result NULL, as in SQL. Integers, doubles and exact
// decimals mix in arithmetic. And there are a few functions for event data, such as coalesce, round and url.host.
package expr

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/ext"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/value"
)

// The variables that every expression has. They hide columns of the same names.
const (
	eventVariable      = "event"
	attributesVariable = "attributes"
)

// Limits on one expression.
const (
	// MaxCost is the most steps that one evaluation may take, in CEL's units of cost.
	MaxCost = 1_000_000
	// maxLength is the most characters of its source.
	maxLength = 10_000
)

// Column is a column that an expression can read by its name.
type Column struct {
	Name     string
	Type     value.Type // zero for a STRUCT
	Repeated bool
	Number   protowire.Number // needed only for the fields of a STRUCT
	Fields   []Column
}

// Program is a checked expression. It does not change, so goroutines may share it.
type Program struct {
	// Columns are the indexes of the columns that it reads, rising.
	Columns []int
	// Paths are the event's fields that it names. An empty path means that it reads the event as a whole.
	Paths [][]string
	// ReadsAttributes says that it reads the message's attributes.
	ReadsAttributes bool

	program cel.Program
	columns []Column
	result  value.Type
}

// Error is a mistake in an expression. Line and Column count from 1, within the expression.
type Error struct {
	Line, Column int
	Message      string // what is wrong, then the fix
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

// CompileCondition checks an expression that decides whether an event matches.
func CompileCondition(source string, columns []Column) (*Program, error) {
	return Compile(source, columns, value.Bool)
}

// Compile checks an expression that computes a column of type result. Its error is an *Error.
func Compile(source string, columns []Column, result value.Type) (*Program, error) {
	if strings.TrimSpace(source) == "" {
		return nil, &Error{1, 1, "the expression is empty; write one, or remove the key"}
	}
	env, checked, issues := check(source, columns, result, types.DynType)
	if len(issues) == 0 {
		issues = numericIssues(source, columns, result)
	}
	if len(issues) > 0 {
		return nil, explainIssue(source, issues[0], columns)
	}
	if !fits(checked.OutputType(), result) {
		return nil, &Error{1, 1, wrongResult(checked.OutputType(), result)}
	}
	p := &Program{columns: columns, result: result}
	root := ast.NavigateAST(checked.NativeRep())
	p.findInputs(root)
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(mixNumbers(result))}
	if canBeCostly(root) {
		options = append(options, cel.CostLimit(MaxCost))
	}
	var err error
	if p.program, err = env.Program(checked, options...); err != nil {
		return nil, &Error{1, 1, err.Error() + "; correct the constant"}
	}
	return p, nil
}

// baseEnv is the language without any variable.
var baseEnv = sync.OnceValue(func() *cel.Env {
	options := []cel.EnvOption{
		cel.OptionalTypes(), ext.Strings(), ext.Math(), ext.Lists(ext.ListsMaxRangeSize(MaxCost)),
		cel.CrossTypeNumericComparisons(true), cel.ParserExpressionSizeLimit(maxLength),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		cel.Variable(eventVariable, types.NewMapType(types.StringType, types.DynType)),
		cel.Variable(attributesVariable, types.NewMapType(types.StringType, types.StringType)),
	}
	env, err := cel.NewEnv(slices.Concat(options, nullFunctions(), numberFunctions(), urlFunctions())...)
	if err != nil {
		panic(err) // the declarations are constant
	}
	return env
})

// check parses an expression and checks its types, with NUMERIC columns declared as the given type.
func check(source string, columns []Column, result value.Type, numericAs *types.Type) (*cel.Env, *cel.Ast, []*cel.Error) {
	var options []cel.EnvOption
	for _, c := range columns {
		if c.Name != eventVariable && c.Name != attributesVariable {
			options = append(options, cel.Variable(c.Name, celType(c, numericAs)))
		}
	}
	if keepsFractions(result) {
		options = append(options, cel.Macros(untypedDivision))
	}
	env, err := baseEnv().Extend(options...)
	if err != nil {
		return nil, nil, []*cel.Error{{Message: err.Error()}}
	}
	checked, issues := env.Compile(source)
	return env, checked, issues.Errors()
}

// numericIssues finds misuse of NUMERIC columns. They are declared without a type, so that they mix with both integers
// and doubles. So a mistake is what would be wrong both if they were integers and if they were doubles.
func numericIssues(source string, columns []Column, result value.Type) []*cel.Error {
	if !slices.ContainsFunc(columns, func(c Column) bool { return isDecimal(c.Type) }) {
		return nil
	}
	_, _, asDouble := check(source, columns, result, types.DoubleType)
	_, _, asInt := check(source, columns, result, types.IntType)
	return slices.DeleteFunc(asDouble, func(a *cel.Error) bool {
		return !slices.ContainsFunc(asInt, func(b *cel.Error) bool { return a.ExprID == b.ExprID })
	})
}

func celType(c Column, numericAs *types.Type) *types.Type {
	if c.Repeated {
		c.Repeated = false
		return types.NewListType(celType(c, numericAs))
	}
	switch c.Type {
	case 0:
		return types.NewMapType(types.StringType, types.DynType)
	case value.Int64:
		return types.IntType
	case value.Float64:
		return types.DoubleType
	case value.Numeric, value.BigNumeric:
		return numericAs
	case value.Bool:
		return types.BoolType
	case value.Bytes:
		return types.BytesType
	case value.Timestamp:
		return types.TimestampType
	case value.JSON:
		return types.DynType
	default:
		return types.StringType
	}
}

// fits reports whether a column of type result can take some value of type t. It takes them as it takes an event's.
func fits(t *types.Type, result value.Type) bool {
	if t.TypeName() == types.OptionalType.TypeName() {
		return fits(t.Parameters()[0], result)
	}
	switch t.Kind() {
	case types.DynKind, types.NullTypeKind:
		return true
	case types.StringKind:
		return result != value.Bool
	case types.BoolKind:
		return result == value.Bool || result == value.String || result == value.JSON
	case types.IntKind, types.UintKind, types.DoubleKind:
		return result.Summable() || result == value.String || result == value.JSON || result == value.Timestamp
	case types.TimestampKind:
		return result == value.Timestamp || result == value.String || result == value.JSON
	case types.DurationKind:
		return result == value.String || result == value.JSON
	case types.BytesKind:
		return result == value.Bytes || result == value.JSON
	case types.ListKind, types.MapKind:
		return result == value.JSON
	default:
		return false
	}
}

// canBeCostly reports whether the work of an expression can grow faster than its inputs.
// Only then are its steps counted, because counting them takes several times as long as most expressions.
func canBeCostly(root ast.NavigableExpr) bool {
	costly := []string{"lists.range", "distinct", "replace", "join", "flatten", "sort", "indexOf", "lastIndexOf"}
	return len(ast.MatchDescendants(root, func(e ast.NavigableExpr) bool {
		return e.Kind() == ast.ComprehensionKind || e.Kind() == ast.CallKind && slices.Contains(costly, e.AsCall().FunctionName())
	})) > 0
}
