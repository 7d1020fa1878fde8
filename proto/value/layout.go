package value

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"
)

// parts is a set of the things that strftime directives read.
type parts uint16

const (
	partYear parts = 1 << iota
	partMonth
	partDay
	partYearDay
	partHour
	partHour12
	partHalfDay
	partMinute
	partSecond
	partFraction
	partOffset
	partZoneName
	partEpoch

	partsDate  = partYear | partMonth | partDay
	partsClock = partHour | partMinute | partSecond
	partsZone  = partOffset | partZoneName | partEpoch
)

var directives = map[string]parts{
	"Y": partYear, "y": partYear, "C": 0, "m": partMonth, "B": partMonth, "b": partMonth, "h": partMonth,
	"d": partDay, "e": partDay, "j": partYearDay, "A": 0, "a": 0, "u": 0, "w": 0,
	"H": partHour, "k": partHour, "I": partHour | partHour12, "l": partHour | partHour12, "p": partHalfDay, "P": partHalfDay,
	"M": partMinute, "S": partSecond, "f": partFraction, "s": partEpoch | partsDate | partsClock,
	"z": partOffset, ":z": partOffset, "::z": partOffset, "Z": partZoneName,
	"F": partsDate, "D": partsDate, "x": partsDate, "v": partsDate, "c": partsDate | partsClock,
	"T": partsClock, "X": partsClock, "r": partsClock | partHalfDay, "R": partHour | partMinute,
	"t": 0, "n": 0, "%": 0,
}

var (
	directivePattern = regexp.MustCompile(`%[-_0^]?(:*.?)`) // padding and case flags mean nothing to a reader
	digitsPattern    = regexp.MustCompile(`^(%[YyCmdjHMS])+$`)
	utcPattern       = regexp.MustCompile(`[^%](Z|UTC|GMT|\+00:?00)$`)
	pastMicroseconds = regexp.MustCompile(`([.,]\d{6})\d+`)
)

// layout is a checked strftime format.
type layout struct {
	format   string
	probe    string // format, then a year and a month that replace the value's own
	reads    parts
	digits   int  // the length of every value, if the format is only digits
	utc      bool // the format ends in a literal Z or the like
	mismatch error
	scratch  []byte
}

func compileLayout(format string, t Type) (*layout, error) {
	l := &layout{format: directivePattern.ReplaceAllString(strings.TrimSpace(format), "%$1")}
	for _, match := range directivePattern.FindAllStringSubmatch(format, -1) {
		reads, ok := directives[match[1]]
		if !ok {
			return nil, fmt.Errorf("format %q has the unsupported directive %q: use %%Y %%m %%d %%H %%M %%S %%f %%z and the like", format, match[0])
		}
		if l.reads&reads != 0 {
			return nil, fmt.Errorf("format %q reads a part twice, at %q: remove one (%%m is the month, %%M the minute)", format, match[0])
		}
		l.reads |= reads
	}
	if fix := l.reads.misfit(t); fix != "" {
		return nil, fmt.Errorf("format %q does not fit %s: %s", format, t, fix)
	}
	l.probe = l.format + "|%Y|%m"
	l.utc = t == Timestamp && utcPattern.MatchString(l.format)
	if digitsPattern.MatchString(l.format) {
		l.digits = len(timefmt.Format(time.Unix(0, 0).UTC(), l.format))
	}
	l.mismatch = fmt.Errorf("expected a valid %s in the format %q or in ISO 8601: correct the value, or set format to match it", t, format)
	return l, nil
}

// misfit gives the fix for a format that cannot spell a value of t, or nothing.
func (p parts) misfit(t Type) string {
	has := func(q parts) bool { return p&q != 0 }
	switch {
	case p == 0:
		return `write strftime directives, such as "%m/%d/%Y %H:%M:%S"; epoch numbers take a unit instead`
	case has(partHour12) && !has(partHalfDay):
		return "add %p to a 12-hour clock, or use %H"
	case t == Time && has(partsDate|partYearDay|partsZone):
		return "remove the date and zone, or make the column DATETIME or TIMESTAMP"
	case t != Time && !has(partYear):
		return "add the year, %Y or %y"
	case has(partDay) && !has(partMonth):
		return "add the month, %m or %b (%M is the minute)"
	case has(partYearDay) && has(partMonth|partDay):
		return "use either %j or the month and day"
	case (t == Time || has(partMinute)) && !has(partHour):
		return "add the hour, %H (%m is the month, %M the minute)"
	case t == Datetime && has(partsZone):
		return "make the column TIMESTAMP, which can keep a zone"
	case t == Date && has(partEpoch):
		return "set unit: s instead"
	}
	return ""
}

// read fills c from text. It returns l.mismatch for text of another shape.
func (l *layout) read(c *civil, text []byte) error {
	if l.digits > 0 && len(text) != l.digits {
		return l.mismatch // under %Y%m%d, 2026111 has two readings
	}
	// Reading in UTC keeps the wall clock as written, for zone to interpret.
	t, err := timefmt.ParseInLocation(view(text), l.format, time.UTC)
	if err != nil && l.reads&partFraction != 0 {
		text = pastMicroseconds.ReplaceAll(text, []byte("$1"))
		t, err = timefmt.ParseInLocation(view(text), l.format, time.UTC)
	}
	if err != nil || t.Year() < 0 || t.Year() > 9999 {
		return l.mismatch
	}
	if t.Year() < 1000 && !bytes.Contains(text, fmt.Appendf(nil, "%04d", t.Year())) {
		return l.mismatch // %Y would take "16" as the year 16
	}
	c.set(t)
	if l.rolledOver(c, text) {
		return errCalendar
	}
	switch name, offset := t.Zone(); {
	case l.reads&partsZone == partZoneName && name != "UTC" && name != "GMT":
		c.zoneName = []byte(name)
	case l.utc || l.reads&partsZone != 0:
		c.offset, c.hasOffset = int64(offset), true
	}
	return nil
}

// rolledOver reports whether timefmt turned February 30 into March 2, or day 366 into January 1.
// Read again as January of a leap year, where every such day exists, the text shows its own day.
func (l *layout) rolledOver(c *civil, text []byte) bool {
	if c.day > 3 || l.reads&partYearDay != 0 && c.month != 1 {
		return false
	}
	l.scratch = append(append(l.scratch[:0], text...), "|2000|1"...)
	t, err := timefmt.ParseInLocation(view(l.scratch), l.probe, time.UTC)
	return err != nil || int64(t.Day()) != c.day
}
