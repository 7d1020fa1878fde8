package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// findInputs fills in what the program reads.
func (p *Program) findInputs(root ast.NavigableExpr) {
	for _, name := range namesIn(root) {
		column := slices.IndexFunc(p.columns, func(c Column) bool { return c.Name == name.AsIdent() })
		switch {
		case loopOf(name) != nil:
		case name.AsIdent() == eventVariable:
			p.follow(name, nil, map[int64]bool{})
		case name.AsIdent() == attributesVariable:
			p.ReadsAttributes = true
		case column >= 0:
			p.Columns = append(p.Columns, column)
		}
	}
	slices.Sort(p.Columns)
	p.Columns = slices.Compact(p.Columns)
}

func namesIn(e ast.NavigableExpr) []ast.NavigableExpr {
	return ast.MatchDescendants(e, ast.KindMatcher(ast.IdentKind))
}

// loopOf gives the loop whose variable a name is, as x is in `list.map(x, x + 1)`, or nil.
func loopOf(name ast.NavigableExpr) ast.NavigableExpr {
	for child := name; ; {
		parent, ok := child.Parent()
		if !ok {
			return nil
		}
		if parent.Kind() == ast.ComprehensionKind {
			loop := parent.AsComprehension()
			if loop.IterVar() == name.AsIdent() && loop.IterRange().ID() != child.ID() {
				return parent
			}
		}
		child = parent
	}
}

// follow adds the paths that are read from e, which is the event's value at keys. Paths pass through lists, so
// `event.items[0].sku` and `event.items.map(i, i.sku)` both read items and items.sku. seen has the loops followed so far.
func (p *Program) follow(e ast.NavigableExpr, keys []string, seen map[int64]bool) {
	parent, ok := e.Parent()
	if !ok {
		p.addPath(keys)
		return
	}
	if key, ok := selectedKey(parent); ok {
		p.follow(parent, append(slices.Clip(keys), key), seen)
		return
	}
	p.addPath(keys)
	switch loop := collectingLoop(parent); {
	case isSelector(parent) && parent.Children()[0].ID() == e.ID() && parent.Children()[1].Type().Kind() == types.IntKind:
		p.follow(parent, keys, seen)
	case loop != nil:
		p.follow(loop, keys, seen)
	case parent.Kind() == ast.ComprehensionKind && parent.AsComprehension().IterRange().ID() == e.ID() && !seen[parent.ID()]:
		seen[parent.ID()] = true
		for _, name := range namesIn(parent) {
			if owner := loopOf(name); owner != nil && owner.ID() == parent.ID() {
				p.follow(name, keys, seen)
			}
		}
	}
}

func (p *Program) addPath(keys []string) {
	if !slices.ContainsFunc(p.Paths, func(path []string) bool { return slices.Equal(path, keys) }) {
		p.Paths = append(p.Paths, keys)
	}
}

// selectedKey gives the constant key that e takes of an object, as in `x.a` or `x["a"]`.
func selectedKey(e ast.NavigableExpr) (key string, ok bool) {
	switch {
	case e.Kind() == ast.SelectKind:
		return e.AsSelect().FieldName(), true
	case isSelector(e):
		literal, constant := e.AsCall().Args()[1].AsLiteral().(types.String)
		return string(literal), constant
	default:
		return "", false
	}
}

func isSelector(e ast.NavigableExpr) bool {
	return slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, e.AsCall().FunctionName())
}

// collectingLoop gives the map or filter that adds the list e to its result at each step, or nil.
func collectingLoop(e ast.NavigableExpr) ast.NavigableExpr {
	if e.Kind() != ast.ListKind {
		return nil
	}
	for step, ok := e.Parent(); ok; step, ok = step.Parent() {
		if step.Kind() == ast.ComprehensionKind {
			return step
		}
		if name := step.AsCall().FunctionName(); name != operators.Add && name != operators.Conditional {
			break
		}
	}
	return nil
}
