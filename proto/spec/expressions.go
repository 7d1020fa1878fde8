package spec

import (
	"slices"
	"strings"
)

// Expression is one of a pipeline's CEL expressions, and the columns that it can read by name.
type Expression struct {
	Source  *string // the Expr of a Field or a Condition, whose address tells expressions apart
	Column  *Field  // what it computes; nil for a condition
	Owner   string  // "column NAME", "when of NAME" or "skip", for messages
	Visible []*Field
}

// Expressions lists the pipeline's expressions.
//
// A column's expression sees the columns beside it, then those around it: of each enclosing STRUCT and element, and
// the key and latest of each enclosing group and of the row. A `when` sees what a column of its array would.
// `skip` sees the columns of the row, then of its arrays. Of several with one name, each sees the first.
func (p *Pipeline) Expressions() []Expression {
	all := appendCondition(nil, p.Skip, "skip", p.Root().AllFields())
	return appendArray(all, p.Root(), nil)
}

func appendArray(all []Expression, a *Array, outer []*Field) []Expression {
	own := slices.Concat(a.Key, a.Latest, a.Fields)
	visible := slices.Concat(own, outer)
	all = appendCondition(all, a.When, "when of "+a.Name, visible)
	all = appendComputed(all, own, outer)
	for _, inner := range a.Arrays {
		all = appendArray(all, inner, visible)
	}
	return all
}

func appendCondition(all []Expression, m Match, owner string, visible []*Field) []Expression {
	if m.Expr() == "" {
		return all
	}
	return append(all, Expression{Source: &m[0].Expr, Owner: owner, Visible: firstOfEachName(visible)})
}

func appendComputed(all []Expression, fields, outer []*Field) []Expression {
	for i, f := range fields {
		if !f.IsComputed() {
			continue
		}
		others := slices.Concat(fields[:i], fields[i+1:], outer)
		if f.Expr != "" {
			all = append(all, Expression{Source: &f.Expr, Column: f, Owner: "column " + f.Name, Visible: firstOfEachName(others)})
		}
		all = appendComputed(all, f.Fields, others)
	}
	return all
}

// IsComputed reports whether the column, or one inside it, has an expression.
func (f *Field) IsComputed() bool {
	return f.Expr != "" || slices.ContainsFunc(f.Fields, (*Field).IsComputed)
}

func firstOfEachName(fields []*Field) (first []*Field) {
	seen := map[string]bool{}
	for _, f := range fields {
		if name := strings.ToLower(f.Name); !seen[name] {
			seen[name], first = true, append(first, f)
		}
	}
	return first
}
