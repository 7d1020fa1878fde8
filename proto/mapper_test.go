package proto

import (
	"maps"
	"reflect"
	"strings"
	"testing"

	"nestd/proto/decode"
)

func TestMapperPausesInsideAMessage(t *testing.T) {
	l := newLayout(t, plainPipeline)
	message := Message{ID: []byte("m"), Data: []byte(`[{"text":"a"},7,{"text":"b"}]`), PublishTime: testNow}
	whole := encodeMessage(l, message)
	mapper := l.NewMapper()
	mapper.Open(&message)
	var events []Event
	var letters, size int
	for more := true; more; {
		var out Batch
		out.Reset(testNow, AllDays)
		more = mapper.Next(&out)
		events, letters, size = append(events, out.Events...), letters+len(out.Letters), size+out.Size()
	}
	if !reflect.DeepEqual(events, whole.Events) || letters != 1 || size != whole.Size() {
		t.Errorf("%d events, %d letters and %d bytes", len(events), letters, size)
	}
}

func TestReplayDoesNotHashTwice(t *testing.T) {
	const pipeline = `
time: "@publish_time"
hash: [mail, "@attributes.user"]
hash_key: {env: KEY1}
key: {mail: STRING}
arrays:
  e: {fields: {n: INT64, phone: STRING, user: {type: STRING, from: "@attributes.user"}}}`
	message := Message{ID: []byte("m"), Data: []byte(`{"mail":"a@b.c","phone":"555","n":"many"}`), PublishTime: testNow, Attributes: map[string]string{"user": "ann"}}
	broken := newLayout(t, pipeline)
	letter := readLetter(t, encodeMessage(broken, message).Letters[0])
	if strings.Contains(string(letter.Data), "a@b.c") || letter.Attributes["user"] == "ann" || message.Attributes["user"] != "ann" {
		t.Errorf("the letter has %s and %v, and the message %v", letter.Data, letter.Attributes, message.Attributes)
	}
	mended := newLayout(t, strings.NewReplacer("n: INT64", "n: STRING", "[mail,", "[mail, phone,").Replace(pipeline))
	direct := onlyEvent(t, encodeMessage(mended, message))
	if replayed := onlyEvent(t, encodeMessage(mended, letter)); !reflect.DeepEqual(replayed, direct) {
		t.Errorf("the replay gives %q, not %q", replayed.Body, direct.Body)
	}
	if key, err := broken.NewMapper().Key(&letter); err != nil || string(broken.AppendWindowKey(nil, key, direct.Day)) != string(direct.Key) {
		t.Errorf("the letter's key is %q, %v", key, err)
	}
}

func TestRebuiltLetterHasEveryValue(t *testing.T) {
	l := newLayout(t, `
id: eid
time: at
latest: {n: INT64}
arrays:
  orders: {when: {order: "*"}, fields: {n: INT64}}
  refunds: {when: {kind: refund}, fields: {n: INT64}}
ignore: [eid, ip]`)
	const kept = `{"at":"2026-06-01T00:00:00Z","eid":"e1","kind":"sale","n":1,"order":{"sku":"a"}`
	e := onlyEvent(t, encodeText(l, kept+`,"ip":"x"}`))
	if got := string(readLetter(t, l.NewRebuilder().Letters(testNow, e.Key, e.Body, ReusedID, "no")[0]).Data); got != kept+"}" {
		t.Errorf("got %s", got)
	}
}

func TestNamesThatAreDataAreNotShown(t *testing.T) {
	mapper, out := newLayout(t, "time: at\narrays: {e: {fields: {n: {type: INT64, from: seen.n}}}}").NewMapper(), &Batch{}
	out.Reset(testNow, AllDays)
	mapper.Map(&Message{Data: []byte(`
{"at":1780272000,"seen":{"ann@example.com":1,"192.0.2.1":1,"+1 202 555 0143":1,"line 2":1},"9f86d081884c":1,"@type":1}
{"at":1780272000,"ann@example.com":1,"ann@example.com":2}`)}, out)
	if got, want := mapper.Unmapped.Counts(), map[string]int64{"seen.*": 3, "seen.line 2": 1, "*": 1, "@type": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if reason := out.Letters[0].Reason; strings.Contains(reason, "example") {
		t.Errorf("the reason is %s", reason)
	}
}

func TestCoverageNamesWhatHadNoEffect(t *testing.T) {
	l := newLayout(t, `
time: "@publish_time"
skip: {kind: "p*"}
latest: {plan: STRING, town: STRING}
arrays:
  e: {fields: {n: INT64, typo: STRING}}
  refunds: {when: {kind: refund}, fields: {n: INT64}}`)
	mapper, folder, out, coverage := l.NewMapper(), l.NewFolder(), &Batch{}, NewCoverage()
	mapper.Coverage, folder.Coverage = coverage, coverage
	out.Reset(testNow, AllDays)
	mapper.Map(&Message{Data: []byte(`{"kind":"ping","n":1,"plan":"a","town":"x"} {"plan":"a","town":"x"} {"plan":"b"}`), PublishTime: testNow}, out)
	if _, _, err := folder.Fold(nil, out.Events[0].Key, bodiesOf(out.Events), 0); err != nil {
		t.Fatal(err)
	}
	want := CoverageReport{[]string{"e.typo"}, []string{"skip", "when of refunds"}, map[string]int64{"plan": 1}}
	if got := coverage.Report(l); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}

func TestTestedValueIsKeptUnlessAJoinedArrayTellsIt(t *testing.T) {
	l := newLayout(t, `
time: "@publish_time"
arrays:
  all: {fields: {code: INT64}}
  refunds: {when: {kind: refund}, fields: {n: INT64}}
  agents: {when: {code: ["007", "008"]}, fields: {n: INT64}}`)
	for event, want := range map[string]bool{`{"kind":"sale"}`: true, `{"kind":"refund","code":"007"}`: false} {
		e := onlyEvent(t, encodeText(l, event))
		checkRebuilt(t, l, e)
		if row, _ := foldEvents(t, l, e); strings.Contains(string(row), `"kind"`) != want {
			t.Errorf("%s gives %s", event, decoderOf(t, l.Row).json(t, row))
		}
	}
}

func TestEnumIsRebuiltForBothItsColumns(t *testing.T) {
	l := newLayout(t, "time: at\nlatest: {colour: STRING, code: {type: INT64, from: colour}}")
	decoded := map[string]string{decode.DecodedAttribute: decode.DecodedEvent}
	checkRebuilt(t, l, onlyEvent(t, encodeMessage(l, Message{Data: []byte(`{"at":1780272000,"colour":{"@enum":["RED",2]}}`), Attributes: decoded})))
}

func TestASentValueWinsOverAnImpliedZero(t *testing.T) {
	l := newLayout(t, "time: at\nlatest: {cents: {type: INT64, also: amount}}")
	for fields, want := range map[string]string{
		`"cents":{"@default":0},"amount":250`:            `"cents":250`,
		`"cents":{"@default":0},"amount":{"@default":0}`: `"cents":0`,
		`"cents":0,"amount":250`:                         `"cents":0`,
	} {
		data := []byte(`{"at":1780272000,` + fields + `}`)
		e := onlyEvent(t, encodeMessage(l, Message{Data: data, Attributes: map[string]string{decode.DecodedAttribute: decode.DecodedEvent}}))
		row, _ := foldEvents(t, l, e)
		if got := decoderOf(t, l.Row).json(t, row); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", fields, got, want)
		}
		checkRebuilt(t, l, e)
	}
}
