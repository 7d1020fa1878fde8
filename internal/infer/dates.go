package infer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"nestd/proto/value"
)

// DateOrder says which part of 01/02/03 is which. It serves as a flag's value.
type DateOrder string

// The orders of day, month and year.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
	YearFirst  DateOrder = "ymd"
)

func (o *DateOrder) String() string { return string(*o) }

// Type names the flag's values.
func (o *DateOrder) Type() string { return "dmy|mdy|ymd" }

// Set takes the flag's argument.
func (o *DateOrder) Set(text string) error {
	order := DateOrder(strings.ToLower(strings.TrimSpace(text)))
	if order != DayFirst && order != MonthFirst && order != YearFirst {
		return errors.New("write dmy (day first), mdy (month first) or ymd (year first)")
	}
	*o = order
	return nil
}

var localDate = regexp.MustCompile(`^(\d\d?)([-/. ])(\d\d?|[A-Za-z]{3})([-/. ])(\d{4}|\d\d)` +
	`(?:(,? +|T)\d\d?([:.])\d\d([:.]\d\d)?([.,]\d+)?( ?[AaPp][Mm])?( ?(?:Z|[-+]\d\d:?\d\d)| [A-Z]{3,5})?)?$`)

// addDateReadings adds a reading for each order, on the first date that needs a format.
func (s *scalar) addDateReadings(text []byte) {
	if s.dateText != "" || len(text) < len("1/2/24") {
		return
	}
	i := slices.IndexFunc(s.readings, func(r *reading) bool { return r.spec.Type == value.Timestamp && r.use == always })
	if i < 0 || !slices.ContainsFunc(text[1:4], func(c byte) bool { return c < '0' }) {
		return
	}
	example := strings.TrimSpace(string(text))
	formats := dateFormats(example)
	if formats == nil {
		return
	}
	s.dateText = example
	standard := s.readings[i] // a format takes the standard spellings too
	for _, order := range []DateOrder{"", YearFirst, MonthFirst, DayFirst} {
		if format, ok := formats[order]; ok {
			s.readings = slices.Insert(s.readings, i+1, &reading{
				spec: value.Spec{Type: value.Timestamp, Format: format, Zone: standard.spec.Zone}, order: order,
				misfits: standard.misfits, firstMisfit: standard.firstMisfit, series: standard.series,
			})
		}
	}
}

func dateFormats(example string) map[DateOrder]string {
	m := localDate.FindStringSubmatch(example)
	if m == nil || m[2] != m[4] {
		return nil
	}
	separator, named, shortYear := m[2], len(m[3]) == 3, len(m[5]) == 2
	clock := clockFormat(m[6], m[7], m[8], m[9], m[10], m[11])
	format := func(parts ...string) string { return strings.Join(parts, separator) + clock }
	switch {
	case named && shortYear:
		return map[DateOrder]string{"": format("%d", "%b", "%y")}
	case named:
		return nil
	case !shortYear:
		return map[DateOrder]string{DayFirst: format("%d", "%m", "%Y"), MonthFirst: format("%m", "%d", "%Y")}
	case separator != "/" && clock == "" && len(m[0]) < len("01.02.03"):
		return nil // a version, such as 1.2.10
	}
	return map[DateOrder]string{
		DayFirst: format("%d", "%m", "%y"), MonthFirst: format("%m", "%d", "%y"), YearFirst: format("%y", "%m", "%d"),
	}
}

func clockFormat(lead, colon, seconds, fraction, half, zone string) string {
	if lead == "" {
		return ""
	}
	format := lead + "%H" + colon + "%M"
	if seconds != "" {
		format += seconds[:1] + "%S"
	}
	if fraction != "" {
		format += fraction[:1] + "%f"
	}
	if half != "" {
		format = strings.Replace(format, "%H", "%I", 1) + half[:len(half)-2] + "%p"
	}
	switch {
	case zone == "":
		return format
	case len(zone) > len(" Z") && !strings.ContainsAny(zone, digits):
		return format + " %Z"
	}
	return format + strings.TrimRight(zone, "Z+-:"+digits) + "%z"
}

// orderChooser settles which part of a date is the day: by the flag, else by the sample's other dates, else by asking.
type orderChooser struct {
	columns []*column
	now     time.Time
	order   DateOrder // as the user has given it
	ask     func(field, example string) (DateOrder, error)
}

// fitting gives the readings of a column's dates that fit as well as the one it has. Year first is rare with two digits,
// so it counts only if the user names it, no other fits, or it makes the dates more recent without passing today.
func (o *orderChooser) fitting(c *column) (fitting []*reading) {
	if c.reading == nil || c.reading.order == "" {
		return nil
	}
	for _, r := range c.scalar.readings {
		if r.order == "" || r.misfits != c.reading.misfits {
			continue
		}
		recent := fitting == nil || r.least > fitting[0].greatest && r.greatest <= o.now.UnixMicro()
		if r.order != YearFirst || o.order == YearFirst || recent {
			fitting = append(fitting, r)
		}
	}
	return fitting
}

// settle picks among a column's readings.
func (o *orderChooser) settle(c *column) (err error) {
	fitting := o.fitting(c)
	if len(fitting) < 2 {
		return nil
	}
	order := cmp.Or(o.order, o.sampleOrder())
	if order == "" && o.ask != nil {
		if o.order, err = o.ask(c.label(), c.scalar.dateText); err != nil {
			return err
		}
		order = o.order
	}
	i := slices.IndexFunc(fitting, func(r *reading) bool { return r.order == order })
	if i < 0 {
		var flags []string
		for _, r := range fitting {
			flags = append(flags, "--date-order "+string(r.order))
		}
		return fmt.Errorf("the dates in %s, such as %s, can be read in several orders of day, month and year: say which with %s",
			c.label(), c.scalar.dateText, strings.Join(flags, " or "))
	}
	c.read(fitting[i])
	return nil
}

// sampleOrder gives the order of the columns whose dates leave no doubt, if they agree.
func (o *orderChooser) sampleOrder() (order DateOrder) {
	for c := range leaves(o.columns) {
		if fitting := o.fitting(c); len(fitting) == 1 {
			if order != "" && order != fitting[0].order {
				return ""
			}
			order = fitting[0].order
		}
	}
	return order
}
