package proto

import (
	"maps"
	"sync"
)

// Coverage learns which parts of a config some events use, to point out those that may be mistakes.
// It is safe for concurrent use. A nil Coverage learns nothing.
type Coverage struct {
	mu          sync.Mutex
	filled      map[string]bool // by column path
	skipped     bool
	overwritten map[string]int64
}

// CoverageReport names the parts of a config that had no effect, and what `latest` did not keep.
type CoverageReport struct {
	// EmptyColumns never had a value. It leaves out the columns of arrays that no event joined.
	EmptyColumns []string
	// UnmatchedConditions are "skip", and "when of NAME" for each array or group that no event joined.
	UnmatchedConditions []string
	// Overwritten counts, for each leaf of `latest`, the values that a different one replaced within a row.
	Overwritten map[string]int64
}

// NewCoverage returns a Coverage of no events.
func NewCoverage() *Coverage {
	return &Coverage{filled: map[string]bool{}, overwritten: map[string]int64{}}
}

func (c *Coverage) recordSkip() {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.skipped = true
	}
}

func (c *Coverage) recordEvent(l *Layout, e *Event) {
	if c == nil {
		return
	}
	var r record
	r.read(e.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.recordFields(l.Row, e.Key)
	c.recordFields(l.Row, r.payload)
}

func (c *Coverage) recordFields(parent *Column, message []byte) {
	for len(message) > 0 {
		column, wire, rest := parent.next(message)
		c.filled[column.path], message = true, rest
		if column.IsStruct() {
			c.recordFields(column, wire)
		}
	}
}

func (c *Coverage) recordOverwrite(leaf *Column) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.overwritten[leaf.path]++
}

// Report judges the layout by the events so far. Its lists are in the table's order.
func (c *Coverage) Report(l *Layout) CoverageReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	report := CoverageReport{Overwritten: maps.Clone(c.overwritten)}
	if len(l.Pipeline.Skip) > 0 && !c.skipped {
		report.UnmatchedConditions = []string{"skip"}
	}
	if c.filled[l.Day.path] { // with no event at all, nothing is known of the columns
		c.reportColumns(&report, l.Row)
	}
	return report
}

func (c *Coverage) reportColumns(report *CoverageReport, parent *Column) {
	for _, column := range parent.Fields {
		switch filled := c.filled[column.path]; {
		case column.IsOwn() || column.Retired:
		case column.isArray() && !filled:
			report.UnmatchedConditions = append(report.UnmatchedConditions, "when of "+column.path)
		case column.Field != nil && !filled:
			report.EmptyColumns = append(report.EmptyColumns, column.path)
		default:
			c.reportColumns(report, column)
		}
	}
}
