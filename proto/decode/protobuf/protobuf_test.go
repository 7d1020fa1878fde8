package protobuf_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"nestd/proto/decode"
	"nestd/proto/decode/protobuf"
	"nestd/proto/decode/schema"
	"nestd/proto/spec"
)

const everything = `syntax = "proto3";
package test;
import "google/protobuf/timestamp.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/wrappers.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/field_mask.proto";
import "old.proto";
message All {
  enum Color { NONE = 0; RED = 2; BLUE = -1; }
  string the_text = 3; double a_double = 1; float a_float = 2; bytes raw = 4; bool flag = 5; Color color = 6;
  int32 i32 = 7; int64 i64 = 8; uint32 u32 = 9; uint64 u64 = 10; sint32 s32 = 11; sint64 s64 = 12;
  fixed32 f32 = 13; fixed64 f64 = 14; sfixed32 sf32 = 15; sfixed64 sf64 = 16;
  optional int64 maybe = 17;
  repeated sint64 numbers = 20; repeated float floats = 21 [packed = false]; repeated string texts = 22; repeated Color colors = 23;
  All child = 30; repeated Leaf leaves = 31;
  map<string, Leaf> by_name = 32; map<sint32, bytes> by_number = 33; map<bool, Color> by_flag = 34;
  oneof choice { string as_text = 40; Leaf as_leaf = 41; int32 as_number = 42; }
  google.protobuf.Timestamp at = 50; google.protobuf.Duration took = 51; google.protobuf.Int64Value wrapped = 52;
  google.protobuf.Struct free = 53; google.protobuf.FieldMask mask = 54; repeated google.protobuf.BytesValue blobs = 55;
  Old old = 100000;
  message Leaf { int32 n = 1; repeated string tags = 2; }
}`

const old = `syntax = "proto2";
package test;
message Old { required int32 id = 1; optional string name = 2 [default = "x"]; repeated group Part = 3 { optional int32 size = 4; } }`

func descriptor(t testing.TB) protoreflect.MessageDescriptor {
	d, err := schema.Descriptor(&spec.Schema{File: "all.proto", Files: map[string]string{"all.proto": everything, "old.proto": old}})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func randomMessage(r *rand.Rand, d protoreflect.MessageDescriptor, depth int) protoreflect.Message {
	m := dynamicpb.NewMessage(d)
	switch d.Name() {
	case "Timestamp", "Duration":
		m.Set(d.Fields().Get(0), protoreflect.ValueOfInt64(r.Int64N(4e9)))
		m.Set(d.Fields().Get(1), protoreflect.ValueOfInt32([]int32{0, 5e8, 123456000, 7}[r.IntN(4)]))
		return m
	case "FieldMask", "Struct":
		text := map[protoreflect.Name]string{"FieldMask": `"userId,a.bC"`, "Struct": `{"a":[1.5,null,{},[]],"b":{"c":"","d":false}}`}[d.Name()]
		_ = protojson.Unmarshal([]byte(text), m)
		return m
	}
	for i := range d.Fields().Len() {
		switch f := d.Fields().Get(i); {
		case f.Cardinality() != protoreflect.Required && (r.IntN(3) == 0 || depth > 2):
		case f.IsMap():
			for range r.IntN(4) {
				m.Mutable(f).Map().Set(randomValue(r, f.MapKey(), depth).MapKey(), randomValue(r, f.MapValue(), depth))
			}
		case f.IsList():
			for range r.IntN(4) {
				m.Mutable(f).List().Append(randomValue(r, f, depth))
			}
		default:
			m.Set(f, randomValue(r, f, depth))
		}
	}
	return m
}

func randomValue(r *rand.Rand, f protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	bits := r.Uint64() >> r.IntN(65)
	if r.IntN(2) == 0 {
		bits = -bits
	}
	if f.Message() != nil {
		return protoreflect.ValueOfMessage(randomMessage(r, f.Message(), depth+1))
	}
	zero := f.Default()
	if f.IsList() {
		zero = dynamicpb.NewMessage(f.ContainingMessage()).NewField(f).List().NewElement()
	}
	switch zero.Interface().(type) {
	case bool:
		return protoreflect.ValueOfBool(bits&1 == 1)
	case int32:
		return protoreflect.ValueOfInt32(int32(bits))
	case int64:
		return protoreflect.ValueOfInt64(int64(bits))
	case uint32:
		return protoreflect.ValueOfUint32(uint32(bits))
	case uint64:
		return protoreflect.ValueOfUint64(bits)
	case float32:
		return protoreflect.ValueOfFloat32(math.Float32frombits(uint32(bits)))
	case float64:
		return protoreflect.ValueOfFloat64([]float64{math.Float64frombits(bits), math.Inf(-1), float64(bits) / 100}[r.IntN(3)])
	case string:
		return protoreflect.ValueOfString([]string{"", "a", "é\n\"", "12"}[r.IntN(4)])
	case []byte:
		return protoreflect.ValueOfBytes(protowire.AppendVarint(nil, bits)[1:])
	default:
		return protoreflect.ValueOfEnum([]protoreflect.EnumNumber{0, 2, -1, 9}[r.IntN(4)])
	}
}

// normal parses JSON, and removes the differences that are intended: quoted numbers, empty lists and maps,
// a time's trailing zeros, and the name of a group.
func normal(t testing.TB, text []byte) any {
	var tree any
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&tree); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return normalValue(tree)
}

func normalValue(v any) any {
	switch v := v.(type) {
	case json.Number:
		return normalValue(string(v))
	case string:
		if n, ok := new(big.Rat).SetString(v); ok && len(v) < 400 {
			return n.String()
		}
		if strings.HasSuffix(v, "Z") && strings.Contains(v, ".") {
			return strings.TrimRight(v, "0Z")
		}
	case []any:
		for i := range v {
			v[i] = normalValue(v[i])
		}
	case map[string]any:
		out := map[string]any{}
		for key, member := range v {
			member = normalValue(member)
			if !reflect.DeepEqual(member, []any{}) && !reflect.DeepEqual(member, map[string]any{}) {
				out[strings.Replace(key, "Part", "part", 1)] = member
			}
		}
		return out
	}
	return v
}

var reference = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

// read decodes a message, and checks that its dead letter would replay to the same typed values.
func read(t testing.TB, s decode.Schema, encoding string, data []byte) ([]byte, *decode.Error) {
	d, replay := decode.New(decode.Options{Schema: s}), decode.New(decode.Options{Schema: s})
	d.Open(&decode.Message{Data: data, Attributes: map[string]string{decode.SchemaRevisionAttribute: "1", decode.SchemaEncodingAttribute: encoding}})
	e := d.Next()
	if e == nil {
		return nil, nil
	}
	if e.Err != nil {
		return nil, e.Err
	}
	text := e.AppendJSON(nil, 0, nil)
	letter, attributes := d.DeadLetter(nil)
	replay.Open(&decode.Message{Data: letter, Attributes: attributes})
	if again := replay.Next(); again.Err != nil {
		t.Fatalf("%s does not replay: %v", letter, again.Err)
	}
	if again, _ := replay.DeadLetter(nil); !bytes.Equal(again, letter) && !bytes.Contains(data, []byte("@")) {
		t.Fatalf("%s replays as %s", letter, again)
	}
	return text, nil
}

func agree(t testing.TB, s decode.Schema, encoding string, data []byte, m proto.Message) {
	t.Helper()
	want, err := reference.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	got, refused := read(t, s, encoding, data)
	if refused != nil || !reflect.DeepEqual(normal(t, got), normal(t, want)) {
		t.Fatalf("%s %q:\n got %s, %v\nwant %s", encoding, data, got, refused, want)
	}
}

func marshal(t testing.TB, m protoreflect.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m.Interface())
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestAgreesWithTheReference(t *testing.T) {
	d := descriptor(t)
	s := protobuf.New(d)
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		var data []byte
		for range 1 + seed%3 { // messages that follow each other are merged
			data = append(data, marshal(t, randomMessage(r, d, 0))...)
		}
		m := dynamicpb.NewMessage(d)
		if err := proto.Unmarshal(data, m); err != nil {
			t.Fatal(err)
		}
		agree(t, s, "BINARY", data, m)
		text, err := protojson.MarshalOptions{UseProtoNames: seed%2 == 0, UseEnumNumbers: seed%5 == 0, EmitUnpopulated: seed%7 == 0}.Marshal(m)
		if err != nil {
			t.Fatal(err)
		}
		if seed%7 == 0 { // with nulls, which the reference's output would not have
			if _, refused := read(t, s, "JSON", text); refused != nil {
				t.Fatal(refused)
			}
			continue
		}
		agree(t, s, "JSON", text, m)
	}
}

func field(number protowire.Number, inside []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), inside)
}

func TestUnknownFieldsAreKept(t *testing.T) {
	s := protobuf.New(descriptor(t).Messages().ByName("Leaf"))
	data := slices.Concat([]byte{9 << 3, 1, 1 << 3, 5}, field(1, []byte("hi")), []byte{9 << 3, 2})
	if got, err := read(t, s, "BINARY", data); string(got) != `{"n":5,"1":"aGk=","9":[1,2]}` {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := read(t, s, "JSON", []byte(`{"newField":{"a":"1"},"n":null}`)); string(got) != `{"newField":{"a":"1"},"n":0}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestOnlyZerosThatWereNotSentAreImplied(t *testing.T) {
	s := protobuf.New(descriptor(t).Messages().ByName("Leaf"))
	for data, want := range map[string]bool{"": true, "\x08\x00": false} {
		var tape decode.Tape
		if err := s.ReadBinary(&tape, []byte(data)); err != nil || tape.Items[1].Implied != want {
			t.Errorf("%q: %v, implied is not %v", data, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	var deep []byte
	for range decode.MaxDepth {
		deep = field(30, deep)
	}
	s := protobuf.New(descriptor(t))
	for want, data := range map[string][]byte{
		"binary Protobuf for test.All: the data ends early, or a tag or length is wrong in field the_text": {3<<3 | 2, 5, 'a'},
		"a string is not UTF-8 in field child.leaves.tags":                                                 field(30, field(31, field(2, []byte{0xff}))),
		"a required value is missing in field old.id":                                                      field(100000, nil),
		"more than 100 levels":    deep,
		"more than 1000000 field": field(20, make([]byte, 2*decode.MaxValues)),
		"and list elements":       bytes.Repeat(field(31, nil), decode.MaxValues/2+1),
	} {
		if _, err := read(t, s, "BINARY", data); err == nil || !strings.Contains(err.Reason, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEncodingIsFoundWithoutAttributes(t *testing.T) {
	leaf, err := schema.Compile(&spec.Schema{File: "a.proto", Files: map[string]string{"a.proto": `syntax = "proto3"; message A { string the_body = 1; }`}})
	if err != nil {
		t.Fatal(err)
	}
	d := decode.New(decode.Options{Schema: leaf})
	for data, want := range map[string]string{
		"\n\n" + `{"a":1234}`:      `{"the_body":"{\"a\":1234}"}`, // also valid JSON
		` {"theBody":"x"}`:         `{"the_body":"x"}`,
		`[{"theBody":"y"}]`:        `{"the_body":"y"}`,
		`{"theBody":`:              "not valid JSON",
		"\x0a\x05a":                "not valid binary Protobuf",
		"\x28\xb5\x2f\xfd\x01abcd": `{"the_body":"","5":6069,"31":1684234849}`, // begins as zstd does
	} {
		d.Open(&decode.Message{Data: []byte(data)})
		e := d.Next()
		if e.Err != nil && !strings.HasPrefix(e.Err.Reason, want) || e.Err == nil && string(e.AppendJSON(nil, 0, nil)) != want {
			t.Errorf("%q: got %v, want %s", data, e.Err, want)
		}
	}
}

func TestFields(t *testing.T) {
	got := map[string]string{}
	for _, f := range protobuf.New(descriptor(t)).Fields() {
		got[f.Name] = f.Type.String() + map[bool]string{true: "[]"}[f.Repeated]
	}
	for name, want := range map[string]string{
		"u64": "NUMERIC", "colors": "STRING[]", "child": "JSON", "leaves": "STRUCT[]", "by_name": "JSON",
		"at": "TIMESTAMP", "wrapped": "INT64", "free": "JSON", "blobs": "BYTES[]", "took": "STRING",
	} {
		if got[name] != want {
			t.Errorf("%s is %s, want %s", name, got[name], want)
		}
	}
}

func FuzzBinary(f *testing.F) {
	d := descriptor(f)
	s := protobuf.New(d)
	for seed := range uint64(8) {
		f.Add(marshal(f, randomMessage(rand.New(rand.NewPCG(seed, 1)), d, 2)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, refused := read(t, s, "BINARY", data)
		m, known := dynamicpb.NewMessage(d), dynamicpb.NewMessage(d)
		if unmarshal(proto.UnmarshalOptions{}, data, m) != nil || refused != nil && refused.Cause == decode.OverLimit {
			return
		}
		_ = unmarshal(proto.UnmarshalOptions{DiscardUnknown: true}, data, known)
		if _, err := reference.Marshal(m); err == nil && proto.Size(m) == proto.Size(known) {
			agree(t, s, "BINARY", data, m)
		}
	})
}

// unmarshal survives the reference's panic on a map key that is sent twice with different wire types.
func unmarshal(options proto.UnmarshalOptions, data []byte, m proto.Message) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("panic")
		}
	}()
	return options.Unmarshal(data, m)
}

func FuzzJSON(f *testing.F) {
	d := descriptor(f)
	s := protobuf.New(d)
	for seed := range uint64(8) {
		f.Add([]byte(protojson.Format(randomMessage(rand.New(rand.NewPCG(seed, 1)), d, 2).Interface())))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, refused := read(t, s, "JSON", data)
		if refused != nil && refused.Cause != decode.OverLimit && json.Valid(data) && protojson.Unmarshal(data, dynamicpb.NewMessage(d)) == nil {
			t.Fatalf("refused what the reference takes: %v", refused)
		}
	})
}
