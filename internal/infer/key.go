package infer

import (
	"cmp"
	"fmt"
	"slices"

	"nestd/proto/value"
)

// The ranks of the things that people filter events by.
const (
	personRank = 100
	deviceRank = 95
	siteRank   = 88
	ownerRank  = 72 // of devices and sites
	orderRank  = 70
	topicRank  = 60
	otherRank  = 42 // anything that has an id
	placeRank  = 38
)

var entityRanks = rankWords(map[int]string{
	personRank: "user customer cust client visitor member account patient player student employee driver rider subscriber person " +
		"actor author buyer shopper cardholder principal anonymous distinct pseudo uid profile kunde kunden cliente usuario utilisateur",
	deviceRank: "device sensor vehicle taxi cab medallion bike bicycle scooter truck car bus train tail aircraft vessel ship mmsi " +
		"icao vin imei mac serial meter machine turbine tracker asset host server node computer card wallet symbol ticker",
	siteRank:  "site station store shop room building plant warehouse facility branch terminal till",
	ownerRank: "company tenant organization organisation org workspace merchant vendor seller supplier fleet carrier airline",
	orderRank: "order invoice shipment parcel booking ticket repo repository project email ip session",
	topicRank: "product item sku service app application instance pod container cluster origin airport route net network team " +
		"campaign game match job component entity",
	placeRank: "location city county country region district borough zone source series",
})

func rankWords(lists map[int]string) map[string]int {
	ranks := map[string]int{}
	for rank, list := range lists {
		for word := range wordSet(list) {
			ranks[word] = rank
		}
	}
	return ranks
}

// kindWords name what sort of event or thing it is. Such a field is no entity, and changes from event to event.
var kindWords = wordSet("type kind status state level action category class method event result reason error step")

// keyChooser finds the entity that a person would key the events by.
type keyChooser struct {
	*fields
	profile *profile
	taken   []*column // the time and the id
}

// choose gives the key, or nil if no field names an entity.
func (k keyChooser) choose() []*column {
	const enough, tie = 20, 1
	scores, top := map[*vector]float64{}, 0.0
	for _, v := range k.profile.vectors {
		scores[v] = k.score(v)
		top = max(top, scores[v])
	}
	if top < enough {
		return nil
	}
	var best *vector
	mostSaved := -1.0
	for _, v := range k.profile.vectors {
		if scores[v] < top-tie {
			continue
		}
		repeats := 1 - float64(k.profile.partition(v.column).parts)/float64(max(len(v.hashes), 1))
		if saved := repeats * float64(v.bytes); saved > mostSaved {
			best, mostSaved = v, saved
		}
	}
	return k.withOwner(best)
}

// qualifies leaves out measures, calendar parts, free text, row numbers and fields that are mostly NULL.
func (k keyChooser) qualifies(v *vector) bool {
	return v.canIdentify() && !slices.Contains(k.taken, v.column) && k.missingShare(v.column) <= 0.5 && !v.scalar.isProse() &&
		!v.words.isMeasure() && !v.words.endsIn(calendarWords) && !v.words.mentions(positionWords)
}

// score says how surely a field names the entity. It goes by the name, and is lowered by what the values show.
func (k keyChooser) score(v *vector) float64 {
	before, subject, after := v.words.subject()
	if isDigits(subject) && len(before) > 0 { // icao24
		before, subject = before[:len(before)-1], before[len(before)-1]
	}
	rank := entityRanks[subject]
	switch {
	case !k.qualifies(v) || kindWords[subject]:
		return 0
	case rank == 0 && v.scalar.personal.mostly() && !v.words.mentions(versionWords):
		rank = orderRank
	case rank == 0 && (v.words.isID() || subject == "" && len(after) > 0):
		rank = otherRank
	case rank == 0:
		return 0
	}
	score := float64(rank-3*len(before)-4*(len(v.path)-1)) - 50*k.missingShare(v.column)
	if !v.words.isID() {
		score -= 6
	}
	if len(after) == 0 && v.spec.Type == value.Int64 {
		score -= 10 // it may be a count
	}
	switch distinct := v.distinct(); {
	case v.filled < 2:
	case distinct == 1:
		score -= 35
	case distinct == v.filled:
		score -= 25
	}
	return score
}

func isDigits(word string) bool { return word != "" && allOf([]byte(word), digits) }

// withOwner adds the field that names the entity's company or the like, if the sample shows that it seldom changes.
// In the key it is stored once, and a change only starts another row.
func (k keyChooser) withOwner(entity *vector) []*column {
	const evidence = 20 // rows of several events
	key := []*column{entity.column}
	rows := k.profile.partition(key...)
	for _, v := range k.profile.vectors {
		_, subject, _ := v.words.subject()
		if v == entity || entityRanks[subject] != ownerRank || !k.qualifies(v) || rows.shared < evidence || v.distinct() < 2 {
			continue
		}
		if (k.profile.partition(entity.column, v.column).parts-rows.parts)*50 <= rows.shared {
			return append(key, v.column)
		}
	}
	return key
}

// askForKey is the error for a sample in which no field names an entity. It lists the fields that could serve.
func (k keyChooser) askForKey() error {
	var usable []*vector
	for _, v := range k.profile.vectors {
		if k.qualifies(v) && v.spec.Type != value.Int64 && (v.filled < 2 || v.distinct() < v.filled) {
			usable = append(usable, v)
		}
	}
	slices.SortStableFunc(usable, func(a, b *vector) int { return cmp.Compare(b.distinct(), a.distinct()) })
	offer := ""
	if len(usable) > 0 {
		offer = " (these have values that repeat: " + labels(columnsIn(usable)) + ")"
	}
	return fmt.Errorf("no field is named like an entity, such as a user, device, order or site: "+
		"name the one that queries will filter by with --key%s, or use --key %s for one row a day", offer, none)
}

func columnsIn(vectors []*vector) (columns []*column) {
	for _, v := range vectors {
		columns = append(columns, v.column)
	}
	return columns
}
