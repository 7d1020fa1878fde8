package infer

import (
	"fmt"

	"nestd/proto/spec"
	"nestd/proto/value"
)

const orPublishTime = "name another field with --time, or use --time " + string(spec.PublishTime)

func (d *design) chooseTime() (err error) {
	if d.Time == string(spec.PublishTime) {
		return nil
	}
	if d.Time != "" {
		if d.time, err = d.find("--time", d.Time); err != nil {
			return err
		}
	} else if d.time = d.likeliestTime(); d.time == nil {
		d.warn("no field holds a time, so events are filed under the day on which they are published")
		return nil
	}
	c := d.time
	r := timeReading(c)
	switch {
	case r == nil:
		return fmt.Errorf("%s does not hold times that can be read, such as 2026-03-04 05:06:07 or epoch numbers: "+
			"write them so (in a spreadsheet, format the cells as dates), %s", c.label(), orPublishTime)
	case r.misfits > 0 && d.Time == "":
		return fmt.Errorf("%s: %s is not a time here, though it is in most events: correct or remove that (%s in all), "+
			"accept dead letters with --time %[2]q, %[4]s", r.firstMisfit, c.label(), count(r.misfits, "event"), orPublishTime)
	}
	if c.reading == nil || c.reading.spec.Type != value.Timestamp {
		c.read(r)
		if err := d.settleOrder(c); err != nil {
			return err
		}
	}
	c.spec.Type, c.note = value.Timestamp, "" // as a DATE it would cost another column, for the time
	if c.scalar.blanks > 0 && !d.hasBlankText() {
		d.nulls = append(d.nulls, "") // or also would not take over from an empty time
	}
	if n := d.missing(c); n > 0 {
		d.warn(fmt.Sprintf("%s is missing in %s; those are filed under the day on which they are published", c.label(), count(n, "event")))
	}
	return nil
}

func (d *design) hasBlankText() bool {
	for c := range leaves(d.columns) {
		if c.spec.Type == value.String && c.scalar.blanks > 0 {
			return true
		}
	}
	return false
}

// timeReading gives the reading as times that has the fewest misfits, unless they are many.
func timeReading(c *column) (best *reading) {
	for _, r := range c.scalar.readings {
		if r.spec.Type == value.Timestamp && r.nearlyFits(c.scalar) && (best == nil || r.misfits < best.misfits) {
			best = r
		}
	}
	return best
}

// likeliestTime prefers a field that every event has, with a clock, and named for the event's start.
func (d *design) likeliestTime() (best *column) {
	bestScore := 0.0
	for _, c := range d.columns {
		if !c.single() || c.scalar.values == 0 {
			continue
		}
		score := 0.0
		switch r := timeReading(c); {
		case r == nil && c.endsIn("timestamp ts date datetime"):
			score = 1 // so that the user hears why it will not do
		case r == nil:
		case r.use == forTimes && !c.namedAsTime():
			if r.misfits == 0 && !c.namedAsID() && !c.namedAsEntity() && !c.namedAsCode() && c.endsIn("start started sent received ms millis seen") {
				score = 2
			}
		default:
			score = 20 + nameScore(c) - 15*float64(d.missing(c))/float64(d.sample.events)
			if r.hasClock {
				score += 3
			}
		}
		if score > bestScore {
			best, bestScore = c, score
		}
	}
	return best
}

func nameScore(c *column) float64 {
	score := -0.5 * float64(len(c.path)-1)
	for _, hint := range []struct {
		words  string
		weight float64
	}{
		{"event occurred happened", 3},
		{"time timestamp tstamp ts datetime date at", 2},
		{"start started begin pickup created", 1},
		{"end ended dropoff updated modified received ingested processed loaded etl server", -2},
		{"birth birthday dob born expires expiry expiration due signup registered first last previous since user account", -4},
	} {
		if c.mentions(hint.words) {
			score += hint.weight
		}
	}
	return score
}
