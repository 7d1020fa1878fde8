package sql

import (
	"slices"

	"nestd/proto"
	"nestd/proto/spec"
)

// part is one kind of row in a scan: an element of a set of aligned arrays or, without a set, a header.
// A header stands for a table row or a group's element itself, so that one without elements is not lost.
type part struct {
	level *proto.Level
	set   *proto.ArraySet

	// covers is the outermost level all of whose events have a row of this part, or nil. That level needs no header:
	// the scan gives this part a row of NULLs where the array is empty. A stored group or row that holds only
	// repeats then disappears with them, and so do its latest values.
	covers *proto.Level
}

// partsOf lists the parts of a level and of the groups inside it.
func partsOf(level *proto.Level) (parts []*part) {
	for _, set := range level.ArraySets {
		parts = append(parts, &part{level: level, set: set})
	}
	for _, group := range level.Groups {
		parts = append(parts, partsOf(group)...)
	}
	if level.Extras != nil {
		parts = append(parts, &part{level: level, set: level.Extras})
	}
	covering := coveringSet(level)
	if covering == nil {
		return append(parts, &part{level: level, covers: level})
	}
	parts[slices.IndexFunc(parts, func(p *part) bool { return p.set == covering })].covers = level
	return parts
}

// coveringSet finds a set, in a level or deeper, that every event of the level joins. It returns nil if there is none.
func coveringSet(level *proto.Level) *proto.ArraySet {
	for _, set := range level.ArraySets {
		if len(set.When) == 0 {
			return set
		}
	}
	for _, group := range level.Groups {
		if set := coveringSet(group); set != nil && len(group.When) == 0 {
			return set
		}
	}
	return nil
}

// elementParts leaves out the headers.
func elementParts(parts []*part) []*part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *part) bool { return p.set == nil })
}

// lineage lists the levels from the row down to this one.
func lineage(level *proto.Level) []*proto.Level {
	if level == nil {
		return nil
	}
	return append(lineage(level.Parent), level)
}

// within reports whether the part belongs to the level, or to a group inside it.
func (p *part) within(level *proto.Level) bool { return slices.Contains(lineage(p.level), level) }

func (p *part) isExtras() bool { return p.set != nil && p.set == p.level.Extras }

// takesBareEvents reports whether an event may end at a level without joining any plain array, there or elsewhere.
func takesBareEvents(level *proto.Level) bool {
	return level.Extras != nil && !slices.ContainsFunc(lineage(level), func(outer *proto.Level) bool { return coveringSet(outer) != nil })
}

// branch is something of a level that an event joins if it meets a condition: a set of arrays, or a group.
type branch struct {
	parent *proto.Level
	column *proto.Column // the group, or the set's first array
	when   spec.Match
	set    *proto.ArraySet // nil for a group
}

func groupBranch(group *proto.Level) branch {
	return branch{parent: group.Parent, column: group.Column, when: group.When}
}

func setBranch(level *proto.Level, set *proto.ArraySet) branch {
	return branch{level, set.Arrays[0], set.When, set}
}

func branchesOf(level *proto.Level) []branch {
	sets := each(level.ArraySets, func(set *proto.ArraySet) branch { return setBranch(level, set) })
	return append(sets, each(level.Groups, groupBranch)...)
}

func allBranches(l *proto.Layout) []branch { return slices.Concat(each(l.Levels(), branchesOf)...) }

// route lists the branches that lead from the row to a set's part.
func (p *part) route() []branch {
	return append(each(lineage(p.level)[1:], groupBranch), setBranch(p.level, p.set))
}

// overlap reports whether one event may have an element in two of the parts.
func overlap(parts []*part) bool {
	plain := slices.DeleteFunc(elementParts(parts), (*part).isExtras)
	for i, p := range plain {
		for _, other := range plain[:i] {
			if !slices.ContainsFunc(p.route(), func(b branch) bool { return slices.ContainsFunc(other.route(), b.excludes) }) {
				return true
			}
		}
	}
	return false
}

// excludes reports whether no event can join both branches.
func (b branch) excludes(other branch) bool {
	if b.parent == other.parent && b.when.Otherwise() != other.when.Otherwise() {
		return true
	}
	return slices.ContainsFunc(b.when, func(mine spec.Condition) bool {
		theirs := other.condition(mine.Path)
		if theirs == nil || !mine.Path.Equal(theirs.Path) || slices.Contains(theirs.Values, spec.AnyValue) {
			return false
		}
		return !slices.ContainsFunc(mine.Values, func(v string) bool { return v == spec.AnyValue || slices.Contains(theirs.Values, v) })
	})
}

// condition finds the branch's test of a field, or returns nil.
func (b branch) condition(source spec.Path) *spec.Condition {
	i := slices.IndexFunc(b.when, func(c spec.Condition) bool { return c.TestsPath() && samePathFold(c.Path, source) })
	if i < 0 {
		return nil
	}
	return &b.when[i]
}

// pins reports whether meeting a condition tells the field's value.
func pins(c *spec.Condition) bool { return len(c.Values) == 1 && c.Values[0] != spec.AnyValue }
