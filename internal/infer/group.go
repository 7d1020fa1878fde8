package infer

import (
	"slices"

	"nestd/proto/value"
)

// groupWords name what gathers several of an entity's events.
var groupWords = wordSet("session visit invoice order cart basket receipt transaction checkout booking shipment " +
	"trip ride journey flight trace request conversation call game")

// group is a field such as an invoice or session id, with the fields that are constant inside it.
// All of them are the group's key, so a value that does change only starts another element.
type group struct {
	name string
	key  []*column // the id comes first
}

// findGroup gives the group that saves the most bytes, or nil if the sample shows none.
// The columns in placed are in the row's key or must stay with each event.
func findGroup(p *profile, f *fields, key, placed []*column) (best *group) {
	const evidence = 3 // elements of several events
	mostSaved := 0
	for _, id := range p.vectors {
		_, subject, _ := id.words.subject()
		if !groupWords[subject] || !id.canIdentify() || slices.Contains(placed, id.column) || f.missingShare(id.column) > 0.5 {
			continue
		}
		events, elements := len(id.hashes), p.partition(append(slices.Clip(key), id.column)...)
		if elements.shared < evidence || elements.parts*3 > events*2 {
			continue
		}
		constants := constantColumns(p, elements, append(slices.Clip(placed), id.column))
		constants = slices.DeleteFunc(constants, func(v *vector) bool { return !v.spec.Type.Groupable() })
		shared := id.bytes
		for _, v := range constants {
			shared += v.bytes
		}
		const elementBytes = 8 // the time of its first event
		if saved := shared - shared*elements.parts/events - elementBytes*elements.parts; len(constants) > 0 && saved > mostSaved {
			best, mostSaved = &group{name: subject + "s", key: append([]*column{id.column}, columnsIn(constants)...)}, saved
		}
	}
	return best
}

// constantColumns gives the columns that seem to describe the parts of a partition: they differ between parts and
// never inside one. It leaves out those whose names say that they change.
func constantColumns(p *profile, parts partition, placed []*column) (found []*vector) {
	for _, v := range p.vectors {
		changes := v.words.endsIn(kindWords) && len(v.words) == 1 || v.words.mentions(eventWords) ||
			v.spec.Type == value.Int64 && v.words.isMeasure() && !v.words.mentions(groupWords)
		if !changes && !slices.Contains(placed, v.column) && parts.constant(v) && v.distinct() > 1 {
			found = append(found, v)
		}
	}
	return found
}
