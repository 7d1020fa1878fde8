package ingest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dgryski/go-farm"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto"
	"nestd/window"
)

var (
	errLost           = errors.New("lost")
	errRepeated       = errors.New("repeated")
	errStalled        = errors.New("stalled")
	errPositionReused = errors.New("a position was given to other rows")
)

// record is a row, or a STRUCT in one.
type record []field

type field struct {
	name   string
	number int64
	text   string
	record
}

func parseRow(shape *proto.Column, message []byte) (r record) {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		must(protowire.ParseError(size))
		column := shape.Fields[slices.IndexFunc(shape.Fields, func(c *proto.Column) bool { return c.Number == number })]
		f, wire := field{name: column.Name}, message[protowire.SizeTag(number):size]
		if kind == protowire.VarintType {
			v, _ := protowire.ConsumeVarint(wire)
			f.number = int64(v)
		} else if inner, _ := protowire.ConsumeBytes(wire); column.IsStruct() {
			f.record = parseRow(column, inner)
		} else {
			f.text = string(inner)
		}
		r, message = append(r, f), message[size:]
	}
	return r
}

// get gives the zero field for NULL.
func (r record) get(name string) field {
	if i := slices.IndexFunc(r, func(f field) bool { return f.name == name }); i >= 0 {
		return r[i]
	}
	return field{}
}

func (r record) all(name string) (found []field) {
	for _, f := range r {
		if f.name == name {
			found = append(found, f)
		}
	}
	return found
}

func balance(t window.Totals) error {
	if t.Received != t.Written+t.Duplicates+t.Skipped+t.Dead+t.Held || t.Held < 0 {
		return fmt.Errorf("the totals do not balance: %+v", t)
	}
	return nil
}

// stamped is a value of `latest`.
type stamped struct {
	at     int64
	driver string
}

func (a stamped) newest(b stamped) stamped {
	if b.driver != "" && b.at > a.at {
		return b
	}
	return a
}

// contents is what the tables hold, by event.
type contents struct {
	written map[*simEvent]int
	latest  map[entityDay]stamped
	letters map[origin][]record
}

// compare checks the tables against the events that were published.
func (s *simulation) compare() error {
	for len(s.rows.late)+len(s.letters.late) > 0 {
		s.rows.commitLate()
		s.letters.commitLate()
	}
	s.checkResends()
	c := contents{map[*simEvent]int{}, map[entityDay]stamped{}, map[origin][]record{}}
	for _, row := range s.rows.landed {
		if err := s.readRow(row, &c); err != nil {
			return fmt.Errorf("%w in row %v", err, row)
		}
	}
	for _, letter := range s.letters.landed {
		from := origin{letter.get("message_id").text, letter.get("position").number}
		c.letters[from] = append(c.letters[from], letter)
	}

	var written, letters int64
	latest := map[entityDay]stamped{}
	for _, e := range s.events.all {
		kept := c.written[e] > 0 || e.kind == "profile"
		if kept {
			written++
			latest[e.group] = latest[e.group].newest(stamped{e.at.UnixMicro(), e.driver})
		}
		n, err := s.checkFate(e, &c)
		letters += n
		if err != nil {
			return fmt.Errorf("%w: %s, published as %v", err, e.text, e.copies)
		}
	}
	for _, e := range s.events.all {
		if got, want := c.latest[e.group], latest[e.group]; got != want {
			return fmt.Errorf("latest of %v is %v, not %v", e.group, got, want)
		}
	}
	if letters != int64(len(s.letters.landed)) {
		return fmt.Errorf("%d dead letters are of no event", int64(len(s.letters.landed))-letters)
	}
	t := s.pipeline.store.Stats().Totals
	if rows := int64(len(s.rows.landed)); !s.mayRepeat && (t.Written != written || t.Dead != letters || t.Rows != rows) {
		return fmt.Errorf("the totals are %+v, but the tables have %d events in %d rows, and %d letters", t, written, rows, letters)
	}
	return balance(t)
}

// checkFate also counts the event's dead letters.
func (s *simulation) checkFate(e *simEvent, c *contents) (letters int64, _ error) {
	rivalWon := slices.ContainsFunc(e.events, func(rival *simEvent) bool { return rival != e && c.written[rival] > 0 })
	for _, from := range e.copies {
		found := c.letters[from]
		letters += int64(len(found))
		switch {
		case len(found) > 1 && !s.mayRepeat:
			return 0, fmt.Errorf("%w dead letter", errRepeated)
		case len(found) == 0 && e.kind == "bad":
			return 0, fmt.Errorf("%w dead letter", errLost)
		}
		for _, letter := range found {
			cause, data := proto.Cause(letter.get("cause").text), letter.get("data").text
			deserved := cause == proto.NoArray && e.kind == "bad" || cause == proto.Rejected && e.fare == poisonFare || cause == proto.ReusedID && rivalWon
			if !deserved || !e.isSpelledBy(data) {
				return 0, fmt.Errorf("wrong dead letter %s, %s", cause, data)
			}
		}
	}
	switch written := c.written[e]; {
	case !e.isElement():
	case written == 0 && letters == 0:
		return 0, errLost
	case s.mayRepeat:
	case written > 1 || written == 1 && (rivalWon || letters > 0):
		return 0, errRepeated
	case written == 1 && e.displaced:
		return 0, errors.New("it displaced the first event of its id")
	}
	return letters, nil
}

func (e *simEvent) isSpelledBy(data string) bool {
	var got struct {
		EID, Kind, K, Driver, Note string
		Fare                       json.Number
	}
	return json.Unmarshal([]byte(data), &got) == nil && got.EID == e.id && got.Kind == e.kind && got.K == e.group.key &&
		got.Driver == e.driver && got.Note == e.note && got.Fare.String() == fmt.Sprint(e.fare)
}

// readRow checks all that one row can show by itself, and adds it to c.
func (s *simulation) readRow(row record, c *contents) error {
	group := entityDay{row.get("k").text, int32(row.get("day").number)}
	c.latest[group] = c.latest[group].newest(stamped{row.get("_time_driver").number, row.get("driver").text})
	trips, tips, notes := row.all("trips"), row.all("tips"), row.all("notes")
	if len(tips) != len(trips) || len(notes) > 0 && len(notes) != len(trips) {
		return errors.New("arrays of different lengths")
	}
	var revenue int64
	for _, array := range []struct {
		kind     string
		elements []field
	}{{"trip", trips}, {"refund", row.all("refunds")}} {
		var lastAt int64
		for i, element := range array.elements {
			at, fare, hash := element.get("at").number, element.get("fare").number, farm.Fingerprint64([]byte(element.get("eid").text))
			if at < lastAt {
				return fmt.Errorf("element %d is out of order", i)
			}
			lastAt = at
			e := s.events.find(hash, fare)
			if e == nil || e.group != group || e.kind != array.kind || e.at.UnixMicro() != at {
				return fmt.Errorf("element %d is misplaced", i)
			}
			c.written[e]++
			holders := []field{element}
			if e.kind == "trip" {
				revenue += fare
				if tips[i].get("tip").number != fare+1 {
					return fmt.Errorf("tip %d is not aligned", i)
				}
				holders = append(holders, notes[min(i, len(notes)):min(i+1, len(notes))]...)
			}
			if got := noteOf(holders); got != e.note {
				return fmt.Errorf("element %d has the note %q, not %q", i, got, e.note)
			}
		}
	}
	if row.get("trip_count").number != int64(len(trips)) || row.get("revenue").number != revenue {
		return errors.New("wrong rollups")
	}
	return nil
}

func (e *eventSource) find(idHash uint64, fare int64) *simEvent {
	if id := e.byHash[idHash]; id != nil {
		for _, event := range id.events {
			if event.fare == fare {
				return event
			}
		}
	}
	return nil
}

// noteOf finds an event's note in whichever column it had when it was encoded, or among its leftovers.
func noteOf(elements []field) (note string) {
	for _, element := range elements {
		leftover := strings.TrimSuffix(strings.TrimPrefix(element.get(proto.ExtraColumn).text, `{"note":"`), `"}`)
		note = cmp.Or(note, element.get("note").text, leftover)
	}
	return note
}
