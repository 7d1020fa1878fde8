package proto

import (
	"math"
	"time"
)

const secondsPerDay = 24 * 60 * 60

// Days is a range of epoch days, both ends included.
type Days struct{ First, Last int32 }

// AllDays is every day that a DATE can hold.
var AllDays = Days{-719162, 2932896}

func epochDay(seconds int64) int32 {
	return int32(math.Floor(float64(seconds) / secondsPerDay))
}

// Date is an epoch day's midnight in UTC.
func Date(day int32) time.Time { return time.Unix(int64(day)*secondsPerDay, 0).UTC() }

// Kept gives the days whose partitions would not expire at once.
func (l *Layout) Kept(now time.Time) Days {
	days := AllDays
	if expire := l.Pipeline.Partition.Expire; expire > 0 {
		days.First = epochDay(now.Add(-expire).Unix())
	}
	return days
}

// Streamable gives the kept days that the Write API takes. Its ten years back are 3,650 days, and that edge moves
// at midnight, so this starts a day later. It ends one year ahead.
func (l *Layout) Streamable(now time.Time) Days {
	const daysBack = 3649
	return Days{max(l.Kept(now).First, epochDay(now.Unix())-daysBack), epochDay(now.UTC().AddDate(1, 0, 0).Unix())}
}

// DayOf is the epoch day of a moment in the pipeline's zone.
func (l *Layout) DayOf(t time.Time) int32 { return (&calendar{zone: l.Zone}).day(t.UnixMicro()) }

// DayEnd is the moment that a day ends in the pipeline's zone.
func (l *Layout) DayEnd(day int32) time.Time {
	year, month, date := Date(day + 1).Date()
	end := time.Date(year, month, date, 0, 0, 0, 0, l.Zone)
	if end.Day() != date { // the clocks skipped this midnight
		end = end.Add(time.Hour)
	}
	return end
}

// calendar finds the day of an instant. It keeps the zone's offset for as long as that holds.
type calendar struct {
	zone        *time.Location
	from, until int64
	offset      int64
}

func (c *calendar) day(micros int64) int32 {
	t := time.UnixMicro(micros)
	if seconds := t.Unix(); seconds < c.from || seconds >= c.until {
		t = t.In(c.zone)
		_, offset := t.Zone()
		from, until := t.ZoneBounds()
		c.from, c.until, c.offset = from.Unix(), until.Unix(), int64(offset)
		if until.IsZero() {
			c.until = math.MaxInt64
		}
	}
	return epochDay(t.Unix() + c.offset)
}
