package infer

import (
	"cmp"
	"slices"

	"nestd/proto/value"
)

var (
	// eventWords name an event itself.
	eventWords = wordSet("event message msg insert dedup idempotency")
	// occurrenceWords name things that are usually one event each.
	occurrenceWords = wordSet("transaction txn tx trip ride payment trade request log hit click impression reading measurement record")
	// positionWords name a place in a file, which the next file has too.
	positionWords = wordSet("line row index idx unnamed column seq sequence offset")
	// retryWords name what a producer changes when it sends an event again.
	retryWords    = wordSet("attempt attempts retry retries redelivery redelivered resend try tries")
	uniqueEndings = wordSet("id uuid guid ulid")
)

// idRank says how surely a field is named as the id of the event itself.
type idRank uint8

const (
	noID       idRank = iota
	possibleID        // foo_id
	likelyID          // id, trip_id
	certainID         // event_id
)

func rankID(c *column, eventTime *column) idRank {
	_, subject, _ := c.words.subject()
	switch {
	case !c.words.endsIn(uniqueEndings) && (!eventWords[subject] || !c.words.isID()), c.words.mentions(positionWords), len(c.path) > 2:
		return noID
	case eventWords[subject]:
		return certainID
	case subject == "" || occurrenceWords[subject] && len(c.path) == 1:
		return likelyID
	case entityRanks[subject] > orderRank || subject == "session":
		return noID // that it does not repeat in the sample is chance
	case eventTime != nil && len(eventTime.words) > 1 && eventTime.words[0] == subject: // order_id beside order_date
		return likelyID
	case len(c.path) == 1 && entityRanks[subject] == 0 && !groupWords[subject]:
		return possibleID
	}
	return noID
}

// idCandidate is a field that may identify events, with a sighting for each event.
type idCandidate struct {
	*column
	at        int // among the single columns
	rank      idRank
	sightings []idSighting
}

type idSighting struct{ id, content uint64 }

// idChooser finds the field that tells an event from its repeats.
type idChooser struct {
	candidates []*idCandidate
	content    []int // the single columns that a retry does not change
	table      bool
}

func newIDChooser(f *fields, eventTime *column, key []*column, table bool) *idChooser {
	const most = 6
	chooser := &idChooser{table: table}
	for i, c := range f.singles() {
		if !c.words.mentions(loadWords) && !c.words.mentions(retryWords) {
			chooser.content = append(chooser.content, i)
		}
		rank := rankID(c, eventTime)
		if rank != noID && c.canIdentify() && f.missing(c) == 0 && !slices.Contains(key, c) {
			chooser.candidates = append(chooser.candidates, &idCandidate{column: c, at: i, rank: rank})
		}
	}
	slices.SortStableFunc(chooser.candidates, func(a, b *idCandidate) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), len(a.path)-len(b.path), len(a.words)-len(b.words))
	})
	chooser.candidates = chooser.candidates[:min(len(chooser.candidates), most)]
	return chooser
}

// canIdentify reports whether the column's type is one that ids have.
func (c *column) canIdentify() bool {
	return c.spec.Type == value.String || c.spec.Type == value.Bytes || c.spec.Type == value.Int64
}

func (ch *idChooser) add(cells []cell) {
	var content uint64
	for _, i := range ch.content {
		content = mix(content, cells[i].hash)
	}
	for _, c := range ch.candidates {
		c.sightings = append(c.sightings, idSighting{cells[c.at].hash, content})
	}
}

// choose gives the best candidate whose repeats look like retries, or nil.
func (ch *idChooser) choose() *column {
	const fewEvents = 20 // too few to show that a field never repeats
	for _, c := range ch.candidates {
		events := len(c.sightings)
		retries, clashes := c.repeats()
		var fits bool
		switch c.rank {
		case certainID:
			fits = clashes*20 <= events
		case likelyID:
			fits = events > 0 && clashes*200 <= events && retries*3 <= events
		default:
			fits = events >= fewEvents && clashes == 0 && retries*10 <= events
		}
		if fits && (!c.numbersRows() || c.rank == certainID && !ch.table) {
			return c.column
		}
	}
	return nil
}

// repeats counts the events that have an earlier event's id: with the same values, and with others.
func (c *idCandidate) repeats() (retries, clashes int) {
	slices.SortFunc(c.sightings, func(a, b idSighting) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.content, b.content)) })
	for i := 1; i < len(c.sightings); i++ {
		switch this, before := c.sightings[i], c.sightings[i-1]; {
		case this == before:
			retries++
		case this.id == before.id:
			clashes++
		}
	}
	return retries, clashes
}

// numbersRows reports whether the values count the sample's events from 0 or 1, as they would again in the next file.
func (c *column) numbersRows() bool {
	r := c.scalar.nearest(func(r *reading) bool { return r.spec.Type == value.Int64 })
	return r != nil && (r.least == 0 || r.least == 1) && r.greatest-r.least+1 == int64(r.taken)
}
