package proto

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

func TestLogicalBytes(t *testing.T) {
	l := newLayout(t, `
time: at
key: {k: STRING}
latest: {owner: STRING}
arrays:
  e:
    fields: {n: NUMERIC, on: BOOL, tags: ARRAY<STRING>, pair: {fields: {x: FLOAT64, y: FLOAT64}}}
rollups: {events: {count: e}}`)
	out := encodeText(l, `
{"k":"four","at":1780272000,"owner":"abc","n":1,"on":true,"tags":["a","bc"],"x":1}
{"k":"four","at":1780272001,"owner":"abcde","z":1}`)
	const (
		key, day, stamp, rollup, ownID, ownTime, written = 2 + 4, 8, 8, 8, 8, 8, 8
		firstOwner, secondOwner                          = 2 + 3, 2 + 5
		first, second                                    = 16 + 1 + (2 + 1) + (2 + 2) + 8, len(`{"z":1}`)
	)
	want := Size{
		Nested: int64(key + day + written + secondOwner + stamp + rollup + first + second + 2*(ownID+ownTime)),
		Flat:   int64(2*(key+ownTime) + firstOwner + secondOwner + first + second),
	}
	if _, got := foldEvents(t, l, out.Events...); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

const rollupPipeline = `
time: "@publish_time"
key: {k: STRING}
arrays:
  e:
    fields: {n: INT64, f: FLOAT64}
rollups: {total: {sum: e.n}, low: {min: e.f}, high: {max: e.f}}`

func TestOnlyTheWholeSumCanOverflow(t *testing.T) {
	l := newLayout(t, rollupPipeline)
	events := encodeText(l, `{"n":9223372036854775807} {"n":1} {"n":-2}`).Events
	if row, _ := foldEvents(t, l, events...); !strings.Contains(decoderOf(t, l.Row).json(t, row), `"total":9223372036854775806`) {
		t.Errorf("got %s", decoderOf(t, l.Row).json(t, row))
	}
	_, _, err := l.NewFolder().Fold(nil, events[0].Key, [][]byte{events[0].Body, events[1].Body}, 0)
	if err == nil || !strings.Contains(err.Error(), "rollup total") || !strings.Contains(err.Error(), "give e.n a wider type") {
		t.Errorf("got %v, want the rollup and the fix", err)
	}
}

func TestNaNIsBothMinAndMax(t *testing.T) {
	l := newLayout(t, rollupPipeline)
	for _, message := range []string{`{"f":"NaN"} {"f":1} {"f":-1}`, `{"f":1} {"f":"NaN"} {"f":-1}`, `{"f":1} {"f":-1} {"f":"NaN"}`} {
		row, _ := foldEvents(t, l, encodeText(l, message).Events...)
		m := decoderOf(t, l.Row).message(t, row)
		fields := m.Descriptor().Fields()
		if low, high := m.Get(fields.ByName("low")).Float(), m.Get(fields.ByName("high")).Float(); !math.IsNaN(low) || !math.IsNaN(high) {
			t.Errorf("%s: min %v, max %v", message, low, high)
		}
	}
}

func TestEveryTypeIsRebuilt(t *testing.T) {
	l := newLayout(t, `
time: {from: at, format: "%d.%m.%Y %H:%M"}
timezone: Europe/Berlin
key: {k: DATE}
arrays:
  e:
    when: {kind: "*"}
    fields:
      s: STRING
      b: BYTES
      i: INT64
      f: FLOAT64
      n: NUMERIC
      big: BIGNUMERIC
      on: BOOL
      ts: {type: TIMESTAMP, unit: ms}
      dt: DATETIME
      tm: TIME
      geo: GEOGRAPHY
      j: JSON
      price: {type: NUMERIC, format: currency}`)
	checkRebuilt(t, l, onlyEvent(t, encodeText(l, `{"at":"01.06.2026 00:30","k":"0001-01-01","kind":7,"s":"\u0000\"é","b":"AP8=","i":-9223372036854775808,
		"f":"-Infinity","n":"0.000000001","big":1e38,"on":false,"ts":5,"dt":"2026-01-02 03:04:05.000006","tm":"23:59:59","geo":"POINT(1 2)",
		"j":"text","price":"$1,234.50"}`)))
}

func TestSplitGivesRunsThatFit(t *testing.T) {
	l := newLayout(t, rollupPipeline)
	const half = `{"n":4611686018427387904} `
	events := encodeText(l, half+strings.Repeat(`{"n":1} `, 10)+half+half+`{"n":1}`).Events
	if got := l.NewFolder().Split(events[0].Key, bodiesOf(events)); !slices.Equal(got, []int{11, 1, 2}) {
		t.Errorf("got runs of %v", got)
	}
}

func TestPublishTimeComesBeforeArrival(t *testing.T) {
	l := newLayout(t, "time: at\nlatest: {v: STRING}")
	published := func(v string, after time.Duration) Event {
		return onlyEvent(t, encodeMessage(l, Message{Data: []byte(`{"at":1780272000,"v":"` + v + `"}`), PublishTime: testNow.Add(after)}))
	}
	row, _ := foldEvents(t, l, published("a", time.Millisecond), published("z", 0))
	if got := decoderOf(t, l.Row).json(t, row); !strings.Contains(got, `"v":"a"`) {
		t.Errorf("got %s", got)
	}
	if wire, _ := l.Row.Find(row, l.Written); !slices.Equal(wire, protowire.AppendVarint(nil, uint64(testNow.UnixMicro()))) {
		t.Errorf("%s is %x", WrittenColumn, wire)
	}
}

func TestGroupsAreBilledOnce(t *testing.T) {
	l := newLayout(t, "time: at\narrays: {g: {key: {k: STRING}, arrays: {e: {fields: {at: TIMESTAMP}}}}}")
	row, got := foldEvents(t, l, encodeText(l, `{"k":"abc","at":1780272000} {"k":"abc","at":1780272001}`).Events...)
	const key, at = 2 + 3, 8
	if whole, _ := l.Row.logicalBytes(row); got != (Size{Nested: int64(whole), Flat: 2 * (key + at)}) {
		t.Errorf("got %+v of a row of %d bytes", got, whole)
	}
}

// Each of these would run for hours if folding took time in proportion to the square of the events.
func TestHotKeysFold(t *testing.T) {
	const events = 50_000
	l := newLayout(t, `
time: at
arrays:
  each: {key: {n: INT64}, latest: {v: INT64}, arrays: {e: {fields: {v: INT64}}}}
  sessions: {gap: 1s, arrays: {e: {fields: {v: INT64}}}}
rollups: {kinds: {distinct: each.e.v}, final: {last: each.e.v}, visits: {count: sessions}}`)
	var text []byte
	for i := range events {
		text = fmt.Appendf(text, `{"at":%d,"n":%d,"v":%d}`+"\n", 1780272000+i+i/1000, -i, i%777)
	}
	row, _ := foldEvents(t, l, encodeText(l, string(text)).Events...)
	for i, want := range []uint64{777, (events - 1) % 777, events / 1000} {
		if wire, _ := l.Row.Find(row, l.Rollups[i].Column); !slices.Equal(wire, protowire.AppendVarint(nil, want)) {
			t.Errorf("%s is %x, want %d", l.Rollups[i].Column.Name, wire, want)
		}
	}
}
