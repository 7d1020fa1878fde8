package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// Remarks names the parts of a config that did nothing to the events that coverage saw, or that lost values.
// Each is a sentence, and may point to a mistake.
func Remarks(layout *proto.Layout, coverage *proto.Coverage) []string {
	const shown = 20
	report, remarks := coverage.Report(layout), []string{}
	if empty := report.EmptyColumns; len(empty) > 0 {
		if len(empty) > shown {
			empty = append(empty[:shown:shown], fmt.Sprintf("and %d more", len(empty)-shown))
		}
		remarks = append(remarks, "Columns that never had a value: "+strings.Join(empty, ", "))
	}
	if len(report.UnmatchedConditions) > 0 {
		remarks = append(remarks, "Conditions that never matched: "+strings.Join(report.UnmatchedConditions, ", "))
	}
	var overwritten []string
	for _, column := range slices.Sorted(maps.Keys(report.Overwritten)) {
		overwritten = append(overwritten, comma(report.Overwritten[column])+" of "+column)
	}
	if overwritten != nil {
		remarks = append(remarks, "Values that latest overwrote, which only an array would keep: "+strings.Join(overwritten, ", "))
	}
	if clock := unusedClock(layout.Pipeline); clock != nil {
		remarks = append(remarks, fmt.Sprintf("The time reads %s alone, and %s holds a time of day. To use both, write time: {from: %[1]s, time_of_day: %[2]s}",
			layout.Pipeline.Time.From[0], clock))
	}
	return remarks
}

var dateName = regexp.MustCompile(`(?i)(date|day|datum)$`)

// unusedClock gives the path of a TIME column, if the pipeline's time is a field that is named like a date.
func unusedClock(p *spec.Pipeline) *spec.Path {
	if p.TimeOfDay != nil || !dateName.MatchString(p.Time.From[0].String()) {
		return nil
	}
	for _, r := range p.Readers() {
		if r.Type == value.Time && r.List == nil && !r.Repeated {
			return &r.From[0]
		}
	}
	return nil
}
