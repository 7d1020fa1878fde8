package infer

import (
	"regexp"
	"slices"
	"strings"
)

// vocabulary is a set of lower-case words that fields' names are compared with.
type vocabulary map[string]bool

func wordSet(words string) vocabulary {
	set := vocabulary{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

var (
	idWords   = wordSet("id uuid guid ulid key")
	codeWords = wordSet("zip zipcode postal postcode plz phone telephone tel mobile fax msisdn isbn ean upc gtin sku barcode " +
		"version firmware ip iban imei serial ssn fips icd")
	codeEndings = wordSet("code no nr number ref reference pin release build revision ver sdk diagnosis section chapter")
	amountWords = wordSet("price amount cost fare fee revenue tax tip tips discount balance rate ratio lat lon lng latitude longitude")
	// measureWords name what is counted or measured. Such a field is a number even if it comes in quotes.
	measureWords = wordSet("count total sum quantity qty size length len bytes duration seconds secs ms millis minutes delay " +
		"latency distance miles km speed weight height width depth age score rating temp temperature humidity pressure " +
		"volume voltage percent pct value tolls extras units views clicks")
	calendarWords = wordSet("year month day weekday week quarter hour hr minute second dow season")
	timeWords     = wordSet("time timestamp tstamp ts date datetime epoch created updated modified datum zeit zeitstempel fecha")
	timeEndings   = wordSet("at on t dt day when")
	// instantEndings are the names that are never a duration, as "time" may be.
	instantEndings = wordSet("timestamp tstamp ts date datetime at datum zeitstempel fecha")
	// loadWords name the times at which a system handled an event, rather than the time at which it happened.
	loadWords = wordSet("received receive recv sent ingested ingest ingestion processed loaded load etl server collector inserted " +
		"insert synced sync exported export imported extracted fetched scraped uploaded upload generated delivered")
)

// name is the lower-case words of a field's name.
type name []string

var wordPattern = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{Lu}+|\pN+`)

// acronymEnd finds the start of Address in IPAddress.
var acronymEnd = regexp.MustCompile(`(\p{Lu})(\p{Lu}\p{Ll}{2})`)

// joinedEndings are written without a break after another word, as in userid and tailnum.
var joinedEndings = []string{"id", "name", "num", "ip"}

// nameOf splits a key, such as customerID, "Trip Start" or userid, into words.
func nameOf(key string) (words name) {
	for _, word := range wordPattern.FindAllString(acronymEnd.ReplaceAllString(key, "$1 $2"), -1) {
		word = strings.ToLower(word)
		i := slices.IndexFunc(joinedEndings, func(ending string) bool {
			start, joined := strings.CutSuffix(word, ending)
			return joined && (entityRanks[start] > 0 || eventWords[start] || groupWords[start] || positionWords[start])
		})
		if i >= 0 {
			words = append(words, strings.TrimSuffix(word, joinedEndings[i]))
			word = joinedEndings[i]
		}
		words = append(words, word)
	}
	return words
}

func (n name) mentions(words vocabulary) bool {
	return slices.ContainsFunc(n, func(word string) bool { return words[word] })
}

func (n name) endsIn(words vocabulary) bool { return len(n) > 0 && words[n[len(n)-1]] }

func (n name) isID() bool { return n.endsIn(idWords) }

func (n name) isCode() bool { return n.mentions(codeWords) && !n.isMeasure() || n.endsIn(codeEndings) }

func (n name) isMeasure() bool { return n.endsIn(measureWords) || n.endsIn(amountWords) }

func (n name) isTime() bool { return !n.isID() && (n.mentions(timeWords) || n.endsIn(timeEndings)) }

// identifierEndings may follow the word for a thing in the name of a field that identifies it.
var identifierEndings = wordSet("id uuid guid ulid key no nr num number code ref name login address addr hash arn identity identifier")

// subject gives the word for the thing that a field identifies, such as user for domain_user_id.
// It also gives the words before it, and those after.
func (n name) subject() (before name, word string, after name) {
	end := len(n)
	for end > 0 && identifierEndings[n[end-1]] {
		end--
	}
	if end == 0 {
		return nil, "", n
	}
	return n[:end-1], n[end-1], n[end:]
}
