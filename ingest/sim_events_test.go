package ingest

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dgryski/go-farm"

	"nestd/internal/config"
	"nestd/proto/spec"
)

// simConfig is the parts of the pipeline's config that change.
type simConfig struct {
	window     spec.Window
	noteColumn bool // trips has a column for the field that is otherwise left over
	notesArray bool // another array is aligned with trips, and comes before it
}

const simYAML = `
project: simulated
state: /state
pipelines:
  p:
    subscription: events
    table: d.t
    id: eid
    time: at
    timezone: America/Chicago
    key: {k: STRING}
    latest: {driver: STRING}
    arrays:
      %s
      trips: {when: {kind: trip}, fields: {%s eid: STRING, at: TIMESTAMP, fare: INT64}}
      tips: {when: {kind: trip}, fields: {tip: INT64}}
      refunds: {when: {kind: refund}, fields: {eid: STRING, at: TIMESTAMP, fare: INT64, note: STRING}}
    rollups:
      trip_count: {count: trips}
      revenue: {sum: trips.fare}
    ignore: [eid]
    skip: {kind: heartbeat}
`

func (c simConfig) parse() *spec.Pipeline {
	var array, column string
	if c.notesArray {
		array = "notes: {when: {kind: trip}, fields: {note: STRING}}"
	}
	if c.noteColumn {
		column = "note: STRING,"
	}
	parsed, err := config.Parse("simulation.yaml", fmt.Appendf(nil, simYAML, array, column), nil)
	must(err)
	p := parsed.Pipelines[0]
	p.Window = c.window
	p.Window.Remember = 10_000 * 24 * time.Hour
	return p
}

// poisonFare is a value that BigQuery rejects.
const poisonFare = -13

// entityDay is what the table is grouped by. The empty key is NULL.
type entityDay struct {
	key string
	day int32
}

// simEvent is what a producer meant to say. It may be published any number of times.
type simEvent struct {
	*identity
	kind   string // trip, refund, profile (which sets latest alone), heartbeat (skipped) or bad
	at     time.Time
	fare   int64 // with the id, it tells the event
	driver string
	note   string
	text   string
	copies []origin
	// displaced says that another event with its id was safe in the state before this one was published.
	displaced bool
}

// identity is an id, and the events that have it.
type identity struct {
	id      string
	group   entityDay
	events  []*simEvent
	arrived time.Time // by nestd's clock, at the earliest
}

// origin is an event's place in a message.
type origin struct {
	message  string
	position int64
}

// eventSource makes up events.
type eventSource struct {
	*simulation
	actions    int // in the whole run
	burst      int // messages published at once, at most
	keys       int
	poisonRate float64
	zone       *time.Location

	all        []*simEvent
	identities []*identity
	byHash     map[uint64]*identity
	lastDayEnd time.Time
}

func newEventSource(s *simulation) *eventSource {
	zone, err := time.LoadLocation("America/Chicago")
	must(err)
	e := &eventSource{
		simulation: s, actions: 60 + s.IntN(160), burst: pick(s, 2, 6, 12), keys: pick(s, 1, 3, 20),
		poisonRate: pick(s, 0, 0, 0.01, 0.1), zone: zone, byHash: map[uint64]*identity{},
	}
	// Enough for the paths that only size leads to: sweeps of many windows, and windows of many events.
	if s.chance(0.07) {
		e.actions, e.burst, e.keys, e.poisonRate = 60, 1000, pick(s, 1, 4, 1500, 3000), e.poisonRate/100
	}
	return e
}

func (e *eventSource) publish() {
	const plenty, trickle = 2200, 12
	for range min(1+e.IntN(e.burst), max((plenty-len(e.all))/2, trickle)) {
		m := &fakeMessage{id: strconv.Itoa(len(e.pubsub.messages)), published: e.trueTime()}
		var texts []string
		for position := range pick(e.simulation, 1, 1, 1, 2, 4) {
			event := e.next()
			event.copies = append(event.copies, origin{m.id, int64(position)})
			m.events, texts = append(m.events, event), append(texts, event.text)
		}
		m.data = strings.Join(texts, "\n")
		if e.chance(0.3) {
			m.data = "[" + strings.Join(texts, ",") + "]"
		}
		e.pubsub.messages = append(e.pubsub.messages, m)
	}
}

func (e *eventSource) next() *simEvent {
	var earlier *simEvent
	if len(e.all) > 0 {
		earlier = e.all[e.IntN(len(e.all))]
	}
	event := &simEvent{fare: e.Int64N(1000), kind: pick(e.simulation, "trip", "trip", "trip", "trip", "trip", "refund", "refund", "profile")}
	switch n := e.IntN(100); {
	case n < 10 && earlier != nil: // a publisher's retry
		return earlier
	case n < 13 && earlier != nil && len(earlier.events) == 1 && earlier.isElement():
		event.identity, event.kind, event.at, event.fare = earlier.identity, earlier.kind, earlier.at, earlier.fare+1000
		event.displaced = earlier.fare != poisonFare && e.pubsub.isAcked(earlier.copies[0].message)
	case n < 16:
		event.kind = pick(e.simulation, "heartbeat", "bad")
		fallthrough
	default:
		event.at = e.trueTime().Add(-pick(e.simulation, 0, 0, 0, 0, 0, time.Minute, time.Hour, 30*time.Hour, -20*time.Hour)).Truncate(time.Minute)
		event.identity = e.newIdentity(event.at)
	}
	if event.isElement() && e.chance(e.poisonRate) && len(event.events) == 0 {
		event.fare = poisonFare
	}
	if event.kind == "profile" || event.kind != "bad" && e.chance(0.3) {
		// Events of one time name one driver, since the simulation does not follow which of them arrives last.
		event.driver = []string{"ann", "bo", "cy", "di"}[event.at.Unix()/60%4]
	}
	if event.isElement() && e.chance(0.5) {
		event.note = strings.Repeat("n", pick(e.simulation, 1, 20, 200))
	}
	event.text = event.json()
	event.events, e.all = append(event.events, event), append(e.all, event)
	return event
}

func (e *eventSource) newIdentity(at time.Time) *identity {
	year, month, day := at.In(e.zone).Date()
	id := &identity{id: "e" + strconv.Itoa(len(e.identities))}
	id.group.day = int32(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / (24 * 60 * 60))
	if key := e.IntN(e.keys); key != 2 {
		id.group.key = "k" + strconv.Itoa(key)
	}
	if end := e.dayEnd(id.group.day); end.After(e.lastDayEnd) {
		e.lastDayEnd = end
	}
	e.identities, e.byHash[farm.Fingerprint64([]byte(id.id))] = append(e.identities, id), id
	return id
}

func (e *eventSource) dayEnd(day int32) time.Time {
	return time.Date(1970, time.January, int(day)+2, 0, 0, 0, 0, e.zone)
}

func (e *simEvent) isElement() bool { return e.kind == "trip" || e.kind == "refund" }

func (e *simEvent) json() string {
	text := fmt.Appendf(nil, `{"eid":%q,"kind":%q,"at":%d`, e.id, e.kind, e.at.Unix())
	for _, field := range [][2]string{{"k", e.group.key}, {"driver", e.driver}, {"note", e.note}} {
		if field[1] != "" {
			text = fmt.Appendf(text, `,"%s":"%s"`, field[0], field[1])
		}
	}
	switch e.kind {
	case "trip":
		text = fmt.Appendf(text, `,"fare":%d,"tip":%d`, e.fare, e.fare+1)
	case "refund", "bad":
		text = fmt.Appendf(text, `,"fare":%d`, e.fare)
	}
	return string(text) + "}"
}
