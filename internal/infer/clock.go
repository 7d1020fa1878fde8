package infer

import (
	"slices"
	"strings"

	"nestd/proto/value"
)

var (
	clockWords = wordSet("time clock uhrzeit zeit heure hora")
	hourWords  = wordSet("hour hr")
)

// hourFormat reads an hour by itself, with or without a leading zero.
const hourFormat = "%k"

// findClock gives the time of day that goes with a field of dates, or nil.
func (t timeChooser) findClock(date *column) (clock *column, err error) {
	hasOwnClock := date.reading != nil && date.reading.pastMidnight || date.reading == nil && date.spec.Type != value.Date
	switch flag := t.options.TimeOfDay; {
	case flag == none || flag == "" && hasOwnClock:
		return nil, nil
	case flag == "":
		clock = t.likeliestClock(date)
	default:
		clock, err = t.find("--time-of-day", flag)
	}
	if clock == nil || t.events == 0 {
		return clock, err
	}
	r := clockReading(clock)
	if r == nil {
		return nil, t.unreadable(clock, value.Time)
	}
	clock.read(r)
	return clock, nil
}

func clockReading(c *column) *reading {
	return c.scalar.nearest(func(r *reading) bool {
		return r.spec.Type == value.Time && (r.spec.Format != hourFormat || c.words.endsIn(hourWords))
	})
}

// likeliestClock gives the field of times of day that is named like a field of dates, as crash_time is like crash_date.
func (t timeChooser) likeliestClock(date *column) *column {
	stem := func(c *column) name {
		return slices.DeleteFunc(slices.Clone(c.words), func(word string) bool { return timeWords[word] || clockWords[word] || word == "day" })
	}
	var only, hours []*column
	for _, c := range t.singles() {
		if len(c.words) == 1 && hourWords[c.words[0]] && clockReading(c) != nil && t.missing(c) == 0 {
			hours = append(hours, c)
		}
		isClock := c.spec.Type == value.Time || clockReading(c) != nil || timeReading(c) == nil && strings.Contains(c.scalar.first, ":")
		if c == date || !isClock || !c.words.mentions(clockWords) || t.missingShare(c) > 0.5 {
			continue
		}
		if slices.Equal(stem(c), stem(date)) {
			return c
		}
		if c.spec.Type == value.Time && (len(stem(c)) == 0 || len(stem(date)) == 0 && timeNameScore(c) > 2) {
			only = append(only, c)
		}
	}
	if only == nil {
		only = hours
	}
	if len(only) == 1 {
		return only[0]
	}
	return nil
}
