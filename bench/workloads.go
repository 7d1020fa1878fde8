package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"nestd/internal/local/warehouse"
	"nestd/internal/trips"
)

// workload is events, and the part of a pipeline's config that nests them.
type workload struct {
	pipeline string
	events   int
	event    func(i int) []byte
	written  int // how many of them belong in the table
	dead     int

	encoded    [][]byte          // the messages, unless each is one event's JSON
	perMessage int               // events in each of those
	files      map[string]string // to put beside the config
	sink       warehouse.Sink    // takes the rows; without one they are only counted
}

// messages gives the messages of the events from one to another, which are multiples of perMessage or the end.
func (w workload) messages(from, to int) (all [][]byte) {
	if w.encoded != nil {
		return w.encoded[from/w.perMessage : (to+w.perMessage-1)/w.perMessage]
	}
	for i := from; i < to; i++ {
		all = append(all, w.event(i))
	}
	return all
}

var yesterday = time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -2)

const taxiPipeline = `id: trip_id
time: trip_start_timestamp
key: {company: STRING, taxi_id: STRING}
arrays:
  details:
    fields: {trip_id: STRING, trip_start_timestamp: TIMESTAMP, trip_end_timestamp: TIMESTAMP, trip_seconds: INT64,
      trip_miles: FLOAT64, pickup_census_tract: INT64, dropoff_census_tract: INT64, pickup_community_area: INT64,
      dropoff_community_area: INT64}
  payment:
    fields: {fare: FLOAT64, tips: FLOAT64, tolls: FLOAT64, extras: FLOAT64, trip_total: FLOAT64, payment_type: STRING}
  geographic:
    fields: {pickup_centroid_latitude: FLOAT64, pickup_centroid_longitude: FLOAT64, pickup_centroid_location: STRING,
      dropoff_centroid_latitude: FLOAT64, dropoff_centroid_longitude: FLOAT64, dropoff_centroid__location: STRING}`

func taxi(n int) workload {
	return workload{pipeline: taxiPipeline, events: n, event: trips.Day{Date: yesterday, Count: n, Seed: 1}.Trip, written: n}
}

// grouped nests the trips in a group for each payment type, and computes three columns.
func grouped(n int) workload {
	w := taxi(n)
	head, arrays, _ := strings.Cut(w.pipeline, "arrays:\n")
	arrays = strings.Replace(arrays, "payment_type: STRING", `tip_share: {type: FLOAT64, expr: "fare == 0.0 ? null : tips / fare"},
      is_long: {type: BOOL, expr: event.trip_miles > 10}, surcharge: {type: FLOAT64, expr: tolls + extras}`, 1)
	w.pipeline = head + "arrays:\n  methods:\n    key: {payment_type: STRING}\n    arrays:\n" + "    " + strings.ReplaceAll(arrays, "\n", "\n    ")
	return w
}

// hashed replaces each taxi's id by its HMAC.
func hashed(n int) workload {
	w := taxi(n)
	w.pipeline += "\nhash: [taxi_id]\nhash_key: {file: hash.key}"
	w.files = map[string]string{"hash.key": strings.Repeat("benchmark key ", 4)}
	return w
}

func keyedBy(key string) func(int) workload {
	return func(n int) workload {
		w := taxi(n)
		w.pipeline = strings.Replace(w.pipeline, "{company: STRING, taxi_id: STRING}", key, 1)
		w.pipeline = strings.Replace(w.pipeline, "payment_type: STRING", "payment_type: STRING, company: STRING, taxi_id: STRING", 1)
		return w
	}
}

func halfDuplicates(n int) workload {
	w := taxi(n / 2)
	trip := w.event
	w.events, w.event = 2*w.events, func(i int) []byte {
		if i%2 == 1 {
			return trip(random(i).IntN(i/2 + 1))
		}
		return trip(i / 2)
	}
	return w
}

// allBad is a third each of broken JSON, wrong types and missing times.
func allBad(n int) workload {
	w := taxi(n)
	trip := w.event
	w.written, w.dead, w.event = 0, n, func(i int) []byte {
		switch event := string(trip(i)); i % 3 {
		case 0:
			return []byte(event[:len(event)-40])
		case 1:
			return []byte(strings.Replace(event, `"fare":`, `"fare":"soon","was":`, 1))
		default:
			return []byte(strings.Replace(event, "trip_start_timestamp", "trip_begin_timestamp", 1))
		}
	}
	return w
}

func random(i int) *rand.Rand { return rand.New(rand.NewPCG(uint64(i), 7)) }

// column is a kind of generated field.
type column struct {
	kind  string // "" if the config leaves it out
	value func(dst []byte, r *rand.Rand) []byte
}

func oneOf(kind string, spellings ...string) column {
	return column{kind, func(dst []byte, r *rand.Rand) []byte { return append(dst, spellings[r.IntN(len(spellings))]...) }}
}

var (
	word    = oneOf("STRING", `"checkout"`, `"/products/shoes?page=2"`, `"Mozilla/5.0"`, `"en-GB"`, `null`, `"campaign_spring"`)
	boolean = oneOf("BOOL", "true", "false")
	escaped = oneOf("STRING", `"na\u00efve \"caf\u00e9\"\n\ud83d\ude95 C:\\temp\\x"`, `"東京都渋谷区神南一丁目 🚕"`,
		`"Größe: äußerst übermäßig"`, `"\u041f\u0440\u0438\u0432\u0435\u0442, \u043c\u0438\u0440"`)
	integer = column{"INT64", func(dst []byte, r *rand.Rand) []byte { return strconv.AppendInt(dst, r.Int64N(100_000), 10) }}
	float   = column{"FLOAT64", func(dst []byte, r *rand.Rand) []byte { return strconv.AppendFloat(dst, 1000*r.Float64(), 'f', 3, 64) }}
	numeric = column{"NUMERIC", func(dst []byte, r *rand.Rand) []byte { return strconv.AppendFloat(dst, 1e7*r.Float64(), 'f', 4, 64) }}
)

func unmapped(c column) column { return column{"", c.value} }

// generated makes events of a user, an id, a time and this many more fields, which take the kinds in turn.
// It makes 1/share as many as the taxi case, 15 for each user.
func generated(share, fields int, shuffled bool, kinds ...column) func(int) workload {
	return func(n int) workload {
		n /= share
		pipeline := "id: id\ntime: at\nkey: {user: STRING}\narrays:\n  events:\n    fields:\n      id: STRING\n      at: TIMESTAMP\n"
		names := make([]string, fields)
		for f := range names {
			names[f] = fmt.Sprintf("field_%d", f)
			if kinds[f%len(kinds)].kind != "" {
				pipeline += fmt.Sprintf("      %s: %s\n", names[f], kinds[f%len(kinds)].kind)
			}
		}
		return workload{pipeline: pipeline, events: n, written: n, event: func(i int) []byte {
			r := random(i)
			at := yesterday.Add(time.Duration(float64(i) / float64(n) * float64(24*time.Hour)))
			b := fmt.Appendf(make([]byte, 0, 100+40*fields), `{"user":"u%d","id":"e%d","at":"%s"`, r.IntN(n/15+1), i, at.Format(time.RFC3339))
			order := r.Perm(fields)
			for f := range names {
				if shuffled {
					f = order[f]
				}
				b = kinds[f%len(kinds)].value(append(append(append(b, `,"`...), names[f]...), `":`...), r)
			}
			return append(b, '}')
		}}
	}
}
