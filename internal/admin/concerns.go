package admin

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"nestd/ingest"
	"nestd/proto"
)

// severity says how soon a pipeline needs a person.
type severity int

const (
	fine severity = iota
	warning
	critical
)

// Class is the severity's name in the style sheet.
func (s severity) Class() string { return [...]string{"fine", "warning", "critical"}[s] }

// concern is something about a pipeline that a person should look at.
type concern struct {
	Severity severity
	Text     string
}

// The thresholds are those of the shipped alert rules.
const (
	tooLate     = 15 * time.Minute
	tooManyDead = 1.0 // percent
)

// concernsOf lists a pipeline's concerns, the worst first. samples is its recent history.
func concernsOf(p ingest.Status, samples []sample) (all []concern) {
	add := func(applies bool, s severity, text string) {
		if applies {
			all = append(all, concern{s, text})
		}
	}
	add(p.Stuck, critical, "stuck")
	add(unaccounted(p) != 0, critical, "events unaccounted for")
	add(p.Overdue > tooLate, critical, "rows are "+about(p.Overdue)+" overdue")
	add(p.DiskLow, critical, "the disk is nearly full")
	add(p.Paused, critical, "not pulling, for want of room")
	add(p.Lag > tooLate, warning, about(p.Lag)+" behind its subscription")
	for _, problem := range p.Problems {
		add(true, warning, "trouble "+problem.Activity)
	}
	dead := share(p.Dead, p.Received)
	if len(samples) > 0 {
		dead = max(dead, share(deadLettersMade(p)-samples[0].dead, p.Received-samples[0].received))
	}
	add(dead > tooManyDead, critical, fmt.Sprintf("%.0f%% of events are dead letters", min(dead, 100)))
	add(dead <= tooManyDead && len(samples) > 0 && deadLettersMade(p) > samples[0].dead, warning, "new dead letters")
	slices.SortStableFunc(all, func(a, b concern) int { return cmp.Compare(b.Severity, a.Severity) })
	return all
}

func unaccounted(p ingest.Status) int64 {
	return p.Received - p.Written - p.Duplicates - p.Skipped - p.Dead - p.Held
}

// deadLettersMade counts them since the process started, whether or not they are written yet.
func deadLettersMade(p ingest.Status) (n int64) {
	for _, count := range p.Letters {
		n += count
	}
	return n
}

// deadLetters counts the dead letters by cause and reason. A reason names the field and the fix.
func deadLetters(p ingest.Status) map[string]int64 {
	counts := map[string]int64{}
	for reason, n := range p.Reasons {
		counts[p.Config.Redact(describeReason(reason.Cause, reason.Text))] += n
	}
	return counts
}

func describeReason(cause proto.Cause, reason string) string {
	return string(cause) + ": " + cmp.Or(reason, "the dead-letter table has the reasons")
}

// budgetUse says how much of its budget the state takes.
func budgetUse(p ingest.Status) string {
	const noLimit = 1 << 50
	if p.Budget >= noLimit {
		return "no budget"
	}
	used := fmt.Sprintf("%.0f%%", share(p.Bytes, p.Budget))
	if used == "0%" {
		used = "under 1%"
	}
	return used + " of " + humanize.IBytes(uint64(p.Budget))
}
