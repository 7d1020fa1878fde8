package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"nestd/proto/value"
)

var (
	undeclared = regexp.MustCompile(`^undeclared reference to '([^']*)'`)
	noOverload = regexp.MustCompile(`^found no matching overload for '([^']*)' applied to '(.*)'`)
	sqlWord    = regexp.MustCompile(`(?i)\b(and|or|not|is|like|case)\b|<>|[^=!<>]=[^=]`)
)

// explainIssue rewords what CEL found wrong with an expression, and adds the fix.
func explainIssue(source string, issue *cel.Error, columns []Column) *Error {
	e := &Error{Line: 1, Column: 1}
	if issue.Location != nil {
		e.Line, e.Column = max(issue.Location.Line(), 1), max(issue.Location.Column(), 0)+1
	}
	name, overload := undeclared.FindStringSubmatch(issue.Message), noOverload.FindStringSubmatch(issue.Message)
	syntax, isSyntax := strings.CutPrefix(issue.Message, "Syntax error: ")
	syntax, _, _ = strings.Cut(syntax, " expecting {")
	switch {
	case name != nil:
		e.Message = explainName(source, name[1], columns)
	case overload != nil:
		e.Message = explainOverload(overload[1], overload[2])
	case isSyntax && sqlWord.MatchString(source):
		e.Message = syntax + "; expressions are CEL, not SQL: write ==, !=, &&, ||, ! and condition ? a : b"
	case isSyntax:
		e.Message = syntax + "; check the brackets, quotes and operators there"
	default:
		e.Message = issue.Message + "; correct it there"
	}
	return e
}

func explainName(source, name string, columns []Column) string {
	if regexp.MustCompile(`\b` + regexp.QuoteMeta(name) + `\s*\(`).MatchString(source) {
		if lower := strings.ToLower(name); lower == "now" || strings.HasPrefix(lower, "current_") {
			return "an expression cannot read a clock, since a retry must give the same value; read a column from @publish_time"
		}
		return "there is no function " + name + "; the page on expressions lists them, such as coalesce, round and lowerAscii"
	}
	if i := slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return fmt.Sprintf("there is no column %s; did you mean %s?", name, columns[i].Name)
	}
	return fmt.Sprintf("there is no column %s beside this expression; write event.%s for the event's field", name, name)
}

func explainOverload(function, arguments string) string {
	if function == operators.Conditional {
		return "? : needs a condition and two values of one type, and has " + arguments + "; convert one, or wrap it in dyn()"
	}
	if symbol, ok := operators.FindReverse(function); ok && symbol != "" {
		function = symbol
	}
	return fmt.Sprintf("%s does not apply to %s; convert a value with int(), double(), numeric() or string()", function, arguments)
}

func wrongResult(t *types.Type, result value.Type) string {
	if result == value.Bool {
		return fmt.Sprintf("it gives %s, not true or false; compare it with a value", t)
	}
	return fmt.Sprintf("it gives %s, which a %s column cannot hold; convert the value, or change the column's type", t, result)
}

// failures maps the start of CEL's errors to reasons, since those errors may quote an event's values.
var failures = []struct {
	part   string
	reason error
}{
	{"operation cancelled", fmt.Errorf("it took more than %d steps; loop over less", MaxCost)},
	{"division by zero", errors.New("it divides by zero; test the divisor first, as in n == 0 ? null : total / n")},
	{"modulus by zero", errors.New("it divides by zero; test the divisor first, as in n == 0 ? null : total % n")},
	{"no such overload", errors.New("an operator or function got a value of the wrong type; convert it, or test it with type()")},
	{"type conversion error", errConversion},
	{"invalid RFC 3339 timestamp", errConversion},
	{"integer overflow", errOverflow},
	{"unsigned integer overflow", errOverflow},
	{"timestamp overflow", errOverflow},
	{"index out of range", errors.New("a position is past the end of a string; test its size() first")},
	{"invalid substring range", errors.New("a substring ends before it starts; test its positions first")},
}

var (
	errConversion = errors.New("a value cannot be converted to the type asked for; test it first, or correct the event")
	errOverflow   = errors.New("a result is out of its type's range; compute with numeric() or double()")
	errOther      = errors.New("a function refused its input; test the input first, or correct the event")
)

// explainFailure gives the reason for an error of evaluation. It quotes no value.
func explainFailure(err error) error {
	for _, f := range failures {
		if strings.HasPrefix(err.Error(), f.part) {
			return f.reason
		}
	}
	return errOther
}
