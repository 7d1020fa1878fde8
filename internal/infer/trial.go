package infer

import (
	"context"
	"fmt"
	"math"
	"slices"

	"nestd/internal/plan"
	"nestd/proto"
)

// Outcome is what the config made of the sample, with a row for each key and day.
type Outcome struct {
	Events int
	plan.Outcome
}

// Summary says what the outcome saves.
func (o Outcome) Summary() string {
	text := fmt.Sprintf("%s became %s", count(o.Events, "event"), count(int(o.Rows), "row"))
	if o.Duplicates > 0 {
		text += ", " + count(int(o.Duplicates), "duplicate")
	}
	saved, direction := 100*(1-float64(o.NestedBytes)/float64(o.FlatBytes)), "fewer"
	if saved < 0 {
		direction = "more"
	}
	text += fmt.Sprintf(" and %s.\nLogical bytes: %.1f%% %s than a flat table of the same columns.",
		count(int(o.Dead), "dead letter"), math.Abs(saved), direction)
	if saved < 1 {
		text += "\nNesting does not pay on this sample. It needs several events for each key and day: sample whole days."
	}
	return text
}

// try runs the sample through a pipeline, as `nestd plan` does. It fails if the config does not suit the sample.
func try(ctx context.Context, layout *proto.Layout, events *sample, p *proposal, w *warnings) (Outcome, error) {
	records := events.replay("trying the config")
	defer records.Close()
	report, err := plan.Backlog(ctx, records, layout, p.options.Now)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{int(report.Sample.Read), report.Backlog}
	reasons, reused := splitReused(report.DeadLetters)
	reasons = slices.DeleteFunc(reasons, func(r plan.Reason) bool { return r.Cause == proto.BadJSON }) // under any config
	dead := int(outcome.Dead) - reused - events.broken.n
	switch {
	case reused*20 > p.events && p.options.ID != "":
		return outcome, fmt.Errorf("--id %s is not unique: %s with other values would be dead letters; name another field, or leave --id out",
			p.id.label(), count(reused, "repeat"))
	case reused > 0:
		w.add("%s would be dead letters, for repeating an earlier %s with other values; if they are only retries, add reused_ids: drop",
			count(reused, "event"), p.id.label())
	}
	switch {
	case dead <= 0 || len(reasons) == 0:
	case dead*2 > p.events:
		return outcome, fmt.Errorf("%s: %s (%s in all)", reasons[0].First, reasons[0].Reason, count(dead, "such event"))
	default:
		w.add("%s would be dead letters. The commonest reason, first at %s: %s", count(dead, "event"), reasons[0].First, reasons[0].Reason)
	}
	if n := report.Sample.OutOfRange; n > 0 {
		w.add("%s are of days that BigQuery's Write API does not take; nestd backfill loads those that are too old", count(int(n), "event"))
	}
	return outcome, nil
}

// splitReused counts the dead letters for reused ids, and gives the other reasons.
func splitReused(all []plan.Reason) (others []plan.Reason, reused int) {
	for _, r := range all {
		if r.Cause == proto.ReusedID {
			reused += int(r.Events)
		} else {
			others = append(others, r)
		}
	}
	return others, reused
}
