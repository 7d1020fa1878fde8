package infer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

const orOtherTime = "name another field with --time, or use --time " + string(spec.PublishTime)

// eventTime is where an event's time comes from. With no column, it is the message's publish time.
type eventTime struct {
	*column
	clock *column // the time of day, if column has only the date
}

// timeChooser finds the field that says when an event happened.
type timeChooser struct {
	*fields
	options  *Options
	orders   *orderChooser
	warnings *warnings
}

func (t timeChooser) choose() (chosen eventTime, err error) {
	switch t.options.Time {
	case string(spec.PublishTime):
		return chosen, nil
	case "":
		chosen.column = t.likeliest()
	default:
		if chosen.column, err = t.find("--time", t.options.Time); err != nil {
			return chosen, err
		}
	}
	if chosen.column == nil {
		return chosen, t.explainNoTime()
	}
	if err := t.readAsTime(chosen.column); err != nil {
		return chosen, err
	}
	if chosen.clock, err = t.findClock(chosen.column); err != nil {
		return chosen, err
	}
	chosen.spec.Type, chosen.note = value.Timestamp, "" // as a DATE it would cost another column, for the time
	if chosen.clock != nil {
		chosen.spec.Type = value.Date
	}
	return chosen, nil
}

// readAsTime gives the column a reading as times, or says why it has none.
func (t timeChooser) readAsTime(c *column) error {
	if t.events == 0 {
		return nil // only a schema is known
	}
	r := timeReading(c)
	switch {
	case c.scalar.values == 0:
		return fmt.Errorf("%s has no value in the sample: %s", c.label(), orOtherTime)
	case r == nil && c.scalar.maxLength <= len("31") && len(t.calendarParts()) >= 2:
		return t.explainNoTime()
	case r == nil:
		return t.unreadable(c, value.Timestamp)
	case r.misfits > 0 && t.options.Time == "":
		return fmt.Errorf("%s: %s is not a time here, though it is in most events: correct or remove that (%s in all), "+
			"accept dead letters with --time %[2]q, %[4]s", r.firstMisfit, c.label(), count(r.misfits, "event"), orOtherTime)
	case r.use == forDayCount:
		t.warnings.add("%s is taken for a count of days (unit: %s); check that %s is such a date", c.label(), r.spec.Unit, c.scalar.first)
	}
	if c.reading != nil && c.reading.spec.Type == value.Timestamp {
		return nil
	}
	c.read(r)
	return t.orders.settle(c)
}

// zoneAbbreviation finds EST, and not AM or PM, after a time.
var zoneAbbreviation = regexp.MustCompile(`:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])? ?([A-Z]{3,5})\b`)

func (t timeChooser) unreadable(c *column, typ value.Type) error {
	s := c.scalar
	fix := `give its spelling with --time-format, such as --time-format '%d.%m.%Y %H:%M'`
	if zone := zoneAbbreviation.FindStringSubmatch(s.first); zone != nil && typ == value.Timestamp && zone[1] != "UTC" && zone[1] != "GMT" {
		fix = zone[1] + " names different zones in different places, so give the place with --timezone, such as --timezone America/New_York"
	} else if typ == value.Time {
		fix = "write them as 17:06:07, or use the date alone with --time-of-day " + none
	}
	return fmt.Errorf("%s: cannot read the times in %s, the first of which is %.60q: %s; or %s", s.firstAt, c.label(), s.first, fix, orOtherTime)
}

// explainNoTime refuses a sample whose time is there in a form that cannot be used. Otherwise it warns.
func (t timeChooser) explainNoTime() error {
	if parts := t.calendarParts(); len(parts) >= 2 {
		return fmt.Errorf("the time is spread over %s, which cannot be joined: add a field with the whole date, or use --time %s",
			labels(parts), spec.PublishTime)
	}
	for _, c := range t.singles() {
		if c.spec.Type == value.Time && c.words.mentions(clockWords) {
			return fmt.Errorf("%s holds a time of day, and no field holds its date: add one, or use --time %s", c.label(), spec.PublishTime)
		}
	}
	t.warnings.add("no field holds a time, so events are filed under the day on which they are published")
	return nil
}

// calendarParts gives the fields that are named like a part of a date or time.
func (t timeChooser) calendarParts() []*column {
	return slices.DeleteFunc(t.singles(), func(c *column) bool {
		return len(c.words) != 1 || !calendarWords[c.words[0]] && c.words[0] != "date"
	})
}

// timeReading gives the column's best reading as times, or nil.
func timeReading(c *column) *reading {
	return c.scalar.nearest(func(r *reading) bool {
		named := c.words.endsIn(instantEndings) || c.words.isTime() && c.scalar.pointed > 0
		return r.spec.Type == value.Timestamp && (r.use != forDayCount || named)
	})
}

var (
	// looksLikeTime matches text with a date or a clock in it, in any spelling.
	looksLikeTime = regexp.MustCompile(`\d{1,4}[-/.]\d\d?[-/.]\d{2,4}|\d:\d\d|\d\pL{3}\d|\pL{3}\.? \d`)
	startsAsTime  = regexp.MustCompile(`^\W?\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\W{1,2}\d\d?[:.]\d\d.{0,20}$`)
	epochEndings  = wordSet("start started sent received ms millis seen")
	plainTimeName = regexp.MustCompile(`^(event )?(time ?stamp|tstamp|ts|time|date ?time|date)( (utc|ms|us|ns|micros|millis))?$`)
)

var yearPattern, clockPattern = regexp.MustCompile(`(^|\D)(19|20)\d\d(\D|$)`), regexp.MustCompile(`\d:\d\d`)

// hasYearAndClock reports whether a field's values are short, and the first has the parts of a time.
func hasYearAndClock(s *scalar) bool {
	return s.maxLength <= 40 && yearPattern.MatchString(s.first) && clockPattern.MatchString(s.first)
}

// likeliest gives the field that is most surely the event's own time, even if its values cannot be read.
func (t timeChooser) likeliest() (best *column) {
	bestScore := 0.0
	for _, c := range t.singles() {
		if score := t.score(c); score > bestScore {
			best, bestScore = c, score
		}
	}
	return best
}

// score is 0 for a field that is no time, and small for one that is tried only if there is no other.
func (t timeChooser) score(c *column) float64 {
	const sure, lastResort = 50, 1
	s, r := c.scalar, timeReading(c)
	score := sure + timeNameScore(c) - 30*t.missingShare(c)
	named := c.words.endsIn(instantEndings) || plainTimeName.MatchString(strings.Join(c.words, " "))
	switch declared := c.declaredType(); {
	case t.events == 0 && (declared == value.Timestamp || declared == value.Datetime):
		return score + 3
	case t.events == 0 && (declared == value.Date || named && (declared == value.String || declared == value.Int64)):
		return score
	case s.values == 0, c.spec.Type == value.Time, c.spec.Type == value.Bool:
		return 0
	case r == nil && c.words.isTime() && startsAsTime.MatchString(s.first):
		return score + 2
	case r == nil && (c.words.isTime() && looksLikeTime.MatchString(s.first) || startsAsTime.MatchString(s.first) || hasYearAndClock(s)):
		return lastResort + score/100
	case r == nil && named && strings.ContainsAny(s.first, digits):
		return lastResort
	case r == nil:
		return 0
	case r.use != always && !c.words.isTime():
		if r.misfits == 0 && (c.words.endsIn(epochEndings) || t.options.TimeFormat != "" && r.spec.Format == t.options.TimeFormat) {
			return 2 * lastResort
		}
		return 0
	}
	if r.hasClock || t.likeliestClock(c) != nil {
		score += 3
	}
	if r.isSorted() {
		score += 3.5 // a file is usually in the order of its events
	}
	if r.least == r.greatest && s.values > 1 {
		score -= 5
	}
	return score
}

// timeHints weigh the words in the name of a field of times.
var timeHints = []struct {
	words  vocabulary
	weight float64
}{
	{wordSet("event occurred happened derived observed measured"), 3},
	{wordSet("time timestamp tstamp ts datetime date at"), 2},
	{wordSet("start started begin pickup created"), 1},
	{wordSet("end ended stop dropoff updated modified original"), -2},
	{loadWords, -9},
	{wordSet("birth birthday dob born expires expiry expiration due signup registered joined first last previous next since user account"), -9},
}

func timeNameScore(c *column) float64 {
	score := -3 * float64(len(c.path)-1)
	if plainTimeName.MatchString(strings.Join(c.words, " ")) {
		score += 4
	}
	if c.node.inherited {
		score -= 12 // it is the time of a batch
	}
	for _, hint := range timeHints {
		if c.words.mentions(hint.words) {
			score += hint.weight
		}
	}
	return score
}
