package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/expr"
	"nestd/proto/spec"
)

// maxExpressions bounds the time that a config takes to load, since each expression is checked against all its columns.
const maxExpressions = 500

// expressionChecker finds the mistakes in a pipeline's expressions, and their places in the file.
type expressionChecker struct {
	*nodeReader
	fileText string
	nodes    map[*string]*yaml.Node // by the address of each expression in the pipeline at hand
}

// checkExpressions compiles a pipeline's expressions, and looks for columns that are computed from each other.
func (l *expressionChecker) checkExpressions(n *yaml.Node, p *spec.Pipeline) {
	if len(l.nodes) > maxExpressions {
		l.fail(n, "pipeline %s has over 500 expressions; compute the others in a view", quote(p.Name))
		return
	}
	expressions, inputs := p.Expressions(), map[*spec.Field][]*spec.Field{}
	for _, e := range expressions {
		program, err := expr.CompileSpec(e, func(*spec.Field) protowire.Number { return 0 })
		if mistake, ok := errors.AsType[*expr.Error](err); ok {
			l.failAt(l.locate(l.nodes[e.Source], mistake), "%s", mistake.Message)
			continue
		}
		for _, i := range program.Columns {
			inputs[e.Column] = append(inputs[e.Column], e.Visible[i])
		}
	}
	for _, e := range expressions {
		if e.Column != nil && needs(e.Column, e.Column, inputs, map[*spec.Field]bool{}) {
			l.fail(l.nodes[e.Source], "column %s is computed from columns that need it in turn; read the event's own field instead, as event.NAME", quote(e.Column.Name))
			return
		}
	}
}

// needs reports whether computing f takes the target column.
func needs(f, target *spec.Field, inputs map[*spec.Field][]*spec.Field, seen map[*spec.Field]bool) bool {
	seen[f] = true
	return slices.ContainsFunc(slices.Concat(inputs[f], f.Fields), func(input *spec.Field) bool {
		return input == target || !seen[input] && needs(input, target, inputs, seen)
	})
}

// locate finds a mistake in the file. Where YAML's escapes or folding changed the text, it gives the expression's start.
func (l *expressionChecker) locate(n *yaml.Node, mistake *expr.Error) position {
	sourceLines, fileLines := strings.Split(n.Value, "\n"), strings.Split(l.fileText, "\n")
	line, from := n.Line+mistake.Line-1, n.Column-1
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		line, from = line+1, 0
	}
	if mistake.Line >= 1 && mistake.Line <= len(sourceLines) && line <= len(fileLines) {
		text := []rune(fileLines[line-1])
		if before, _, found := strings.Cut(string(text[min(from, len(text)):]), sourceLines[mistake.Line-1]); found {
			return position{line, from + utf8.RuneCountInString(before) + mistake.Column}
		}
	}
	return position{n.Line, n.Column}
}

var (
	// expressionMarks are what no field's name is likely to have: an operator between words, an index, or a call.
	expressionMarks = regexp.MustCompile(`^[\w.]+ (\*|\+|%|==|!=|<=?|>=?|&&|\|\||\?) [\w"'(]|^[\w.]+\[\d+\]($|\.)|` +
		`^[\w.]+\.[a-z]\w*\(.*\)$|^(?i:lower|upper|trim|concat|coalesce|ifnull|cast|round|substr|string|int|double|size)\(.*\)$`)
	arithmetic  = regexp.MustCompile(` ?[-+*/] ?`)
	number      = regexp.MustCompile(`^[\d.]+$`)
	capitalized = regexp.MustCompile(`^\p{Lu}\p{Ll}`)
	punctuation = regexp.MustCompile(`[^\pL\pN]+`)
)

// isHeading reports whether a from is a table's heading that the column is named after, as size_bytes is after Size(bytes).
func isHeading(from, column string) bool {
	return capitalized.MatchString(from) && strings.EqualFold(punctuation.ReplaceAllString(from, ""), punctuation.ReplaceAllString(column, ""))
}

// checkFrom refuses a from that is meant as an expression, and so would never find a value.
func (l *expressionChecker) checkFrom(column string, n *yaml.Node, beside []entry) {
	if n == nil || n.Kind != yaml.ScalarNode || isHeading(n.Value, column) {
		return
	}
	isColumn := func(word string) bool {
		return strings.HasPrefix(word, "event.") || slices.ContainsFunc(beside, func(e entry) bool { return e.key.Value == word })
	}
	operands := arithmetic.Split(n.Value, -1)
	computes := len(operands) > 1 && strings.ContainsAny(n.Value, "*/+ ") && isColumn(operands[0]) &&
		!slices.ContainsFunc(operands, func(word string) bool { return !isColumn(word) && !number.MatchString(word) })
	if computes || expressionMarks.MatchString(n.Value) {
		l.fail(n, "column %s would never have a value: from takes a path, and %s looks like an expression; write expr in place of from, or from: [%s] for a field of that very name", quote(column), quote(n.Value), quote(n.Value))
	}
}
