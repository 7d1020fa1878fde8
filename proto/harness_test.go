package proto

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"nestd/internal/config"
	"nestd/proto/spec"
	"nestd/proto/value"
)

var testNow = time.Date(2026, time.June, 15, 12, 0, 0, 0, time.UTC)

// testEnv has the variables KEY1, KEY2 and so on.
func testEnv(name string) (string, bool) {
	if !strings.HasPrefix(name, "KEY") {
		return "", false
	}
	return "secret " + name, true
}

func parsePipeline(t testing.TB, body string) *spec.Pipeline {
	t.Helper()
	head := "project: test-project\nstate: /state\npipelines:\n  p:\n    subscription: events\n    table: d.t\n    "
	parsed, err := config.Parse("test.yaml", []byte(head+strings.ReplaceAll(strings.TrimSpace(body), "\n", "\n    ")), testEnv)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Pipelines[0]
}

// nextLayout follows before, if there is one, by way of its saved form.
func nextLayout(t testing.TB, before *Layout, body string) *Layout {
	t.Helper()
	var numbering Numbering
	if before != nil {
		saved, _ := json.Marshal(before.Numbering())
		if err := json.Unmarshal(saved, &numbering); err != nil {
			t.Fatal(err)
		}
	}
	layout, err := NewLayout(parsePipeline(t, body), numbering)
	if err != nil {
		t.Fatal(err)
	}
	return layout
}

func newLayout(t testing.TB, body string) *Layout { return nextLayout(t, nil, body) }

func encodeMessage(l *Layout, m Message) *Batch {
	var out Batch
	out.Reset(testNow, l.Streamable(testNow))
	l.NewMapper().Map(&m, &out)
	return &out
}

func encodeText(l *Layout, data string) *Batch {
	return encodeMessage(l, Message{ID: []byte("m"), Data: []byte(data), PublishTime: testNow})
}

func onlyEvent(t testing.TB, b *Batch) Event {
	t.Helper()
	if len(b.Letters) > 0 {
		t.Fatalf("a dead letter: %s", b.Letters[0].Reason)
	} else if len(b.Events) != 1 {
		t.Fatalf("%d events, want one", len(b.Events))
	}
	return b.Events[0]
}

func bodiesOf(events []Event) (bodies [][]byte) {
	for _, e := range events {
		bodies = append(bodies, e.Body)
	}
	return bodies
}

func foldEvents(t testing.TB, l *Layout, events ...Event) ([]byte, Size) {
	t.Helper()
	row, size, err := l.NewFolder().Fold(nil, events[0].Key, bodiesOf(events), testNow.UnixMicro())
	if err != nil {
		t.Fatal(err)
	}
	return row, size
}

// rowReader reads rows as BigQuery does: with the protobuf library, and the descriptor that is sent.
type rowReader struct {
	shape      *Column
	descriptor protoreflect.MessageDescriptor
}

// decoders are kept, since making one costs more than all else that the fuzzer does. No test here is parallel.
var decoders = map[*Column]rowReader{}

func decoderOf(t testing.TB, shape *Column) rowReader {
	t.Helper()
	if d, ok := decoders[shape]; ok {
		return d
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{Name: new("row.proto"), MessageType: []*descriptorpb.DescriptorProto{shape.Descriptor()}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	decoders[shape] = rowReader{shape, file.Messages().Get(0)}
	return decoders[shape]
}

func (d rowReader) message(t testing.TB, row []byte) protoreflect.Message {
	t.Helper()
	m := dynamicpb.NewMessage(d.descriptor)
	if err := proto.Unmarshal(row, m); err != nil {
		t.Fatal(err)
	}
	// The library lets a second value of one field replace the first.
	if size := proto.Size(m); size != len(row) || len(m.GetUnknown()) > 0 {
		t.Fatalf("of a row's %d bytes, the library keeps %d, and does not know %d", len(row), size, len(m.GetUnknown()))
	}
	return m
}

// json spells a row with its columns in order, leaving out NULLs, the id hash and when it was written.
func (d rowReader) json(t testing.TB, row []byte) string {
	return spellStruct(d.shape, d.message(t, row))
}

func spellStruct(c *Column, m protoreflect.Message) string {
	var members []string
	for _, f := range c.Fields {
		field := m.Descriptor().Fields().ByNumber(f.Number)
		if !m.Has(field) || f.Name == IDColumn || f.Name == WrittenColumn {
			continue
		}
		name := string(field.Name())
		var text string
		if proto.HasExtension(field.Options(), storagepb.E_ColumnName) {
			name = proto.GetExtension(field.Options(), storagepb.E_ColumnName).(string)
		}
		if field.IsList() {
			var elements []string
			for list, i := m.Get(field).List(), 0; i < list.Len(); i++ {
				elements = append(elements, spellValue(f, list.Get(i)))
			}
			text = "[" + strings.Join(elements, ",") + "]"
		} else {
			text = spellValue(f, m.Get(field))
		}
		members = append(members, quote(name)+":"+text)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func spellValue(c *Column, v protoreflect.Value) string {
	switch {
	case c.IsStruct():
		return spellStruct(c, v.Message())
	case c.Type == value.String:
		return quote(v.String())
	case c.Type == value.Timestamp:
		return quote(time.UnixMicro(v.Int()).UTC().Format("2006-01-02 15:04:05.999999"))
	case c.Type == value.Date:
		return quote(time.Unix(v.Int()*secondsPerDay, 0).UTC().Format(time.DateOnly))
	case c.Type == value.Numeric:
		return string(value.NewParser(value.Spec{Type: c.Type}).AppendJSON(nil, v.Bytes()))
	case c.Type.Proto() == descriptorpb.FieldDescriptorProto_TYPE_BYTES:
		return fmt.Sprintf(`"%x"`, v.Bytes())
	default:
		return v.String()
	}
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

// readLetter gives what `nestd dead replay` would send again.
func readLetter(t testing.TB, l DeadLetter) Message {
	t.Helper()
	row := decoderOf(t, DeadRow).message(t, l.Row)
	get := func(name protoreflect.Name) protoreflect.Value {
		return row.Get(row.Descriptor().Fields().ByName(name))
	}
	if get("cause").String() != string(l.Cause) || get("reason").String() != l.Reason || get("time").Int() != testNow.UnixMicro() {
		t.Fatalf("the row of letter %q is %v", l.Reason, row)
	}
	m := Message{Data: get("data").Bytes(), ID: []byte(get("message_id").String()), Position: int(get("position").Int())}
	if published := get("publish_time").Int(); published != 0 {
		m.PublishTime = time.UnixMicro(published)
	}
	if attributes := get("attributes").String(); attributes != "" {
		if err := json.Unmarshal([]byte(attributes), &m.Attributes); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

// checkReason wants what is wrong, with the field's name where one field is at fault, and then the fix.
func checkReason(t testing.TB, l DeadLetter) {
	t.Helper()
	hasFix := strings.Contains(l.Reason, "; ") || l.Cause == BadValue && strings.Count(l.Reason, ": ") > 1
	ofWholeEvent := l.Cause == BadJSON || l.Cause == OverLimit || l.Cause == NoArray
	if !hasFix || !ofWholeEvent && !strings.HasPrefix(l.Reason, "the expression of ") && !strings.HasPrefix(l.Reason, "field ") {
		t.Errorf("the reason of a %s letter lacks its field or its fix: %s", l.Cause, l.Reason)
	}
}

// checkRebuilt makes a dead letter of an event, and wants the letter to give the same row when it is sent again.
func checkRebuilt(t testing.TB, l *Layout, e Event) {
	t.Helper()
	m := readLetter(t, l.NewRebuilder().Letters(testNow, e.Key, e.Body, Rejected, "no")[0])
	again := encodeMessage(l, m)
	if len(again.Events) != 1 {
		t.Errorf("the rebuilt event %s gives %q", m.Data, again.bytes)
		return
	}
	d := decoderOf(t, l.Row)
	was, _ := foldEvents(t, l, e)
	is, _ := foldEvents(t, l, again.Events[0])
	if d.json(t, is) != d.json(t, was) || again.Events[0].ID != e.ID {
		t.Errorf("the rebuilt event %s gives\n%s, not\n%s", m.Data, d.json(t, is), d.json(t, was))
	}
}
