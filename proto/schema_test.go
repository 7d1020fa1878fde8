package proto

import (
	"slices"
	"strings"
	"testing"

	"cloud.google.com/go/bigquery/storage/managedwriter/adapt"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

func TestDescriptorIsAsGoogleNormalizesIt(t *testing.T) {
	const deep = `
time: at
key: {k: STRING}
arrays:
  g:
    gap: 1h
    arrays:
      e:
        fields: {größe: INT64, a: {fields: {b: {repeated: true, fields: {c: DATE}}}}}`
	l := nextLayout(t, newLayout(t, deep), deep+"\nlatest: {added: {fields: {n: NUMERIC}}}")
	want, err := adapt.NormalizeDescriptor(decoderOf(t, l.Row).descriptor)
	if err != nil {
		t.Fatal(err)
	}
	// The helper puts the row's name before each type's.
	for _, message := range append([]*descriptorpb.DescriptorProto{want}, want.NestedType...) {
		message.Name = new(strings.TrimPrefix(message.GetName(), "Row_"))
		for _, f := range message.Field {
			if f.TypeName != nil {
				f.TypeName = new(strings.TrimPrefix(f.GetTypeName(), "Row_"))
			}
		}
	}
	if got := l.Row.Descriptor(); !proto.Equal(got, want) || len(got.NestedType) != 5 {
		t.Errorf("got\n%v\nwant\n%v", got, want)
	}
}

func TestSchemaHasDescriptionsAndPolicyTags(t *testing.T) {
	const tag = "projects/p/locations/eu/taxonomies/1/policyTags/2"
	schema := newLayout(t, `
time: at
arrays:
  e:
    description: Payments
    fields: {pay: {type: INT64, description: In cents, policy_tags: `+tag+`}}
rollups: {top: {max: e.pay, description: The largest}, n: {count: e.pay}}`).Row.Schema()
	array, pay, top, n := schema[1], schema[1].Fields[0], schema[2], schema[3]
	if array.Description != "Payments" || pay.Description != "In cents" || top.Description != "The largest" {
		t.Errorf("the descriptions are %q, %q and %q", array.Description, pay.Description, top.Description)
	}
	if !slices.Equal(pay.PolicyTags.Names, []string{tag}) || !slices.Equal(top.PolicyTags.Names, []string{tag}) || n.PolicyTags != nil {
		t.Errorf("the tags are %v, %v and %v", pay.PolicyTags, top.PolicyTags, n.PolicyTags)
	}
}

func TestProtoFileNamesAnyColumn(t *testing.T) {
	text := newLayout(t, edited("v: STRING", "2fa: BOOL")).Row.ProtoFile()
	for _, want := range []string{`syntax = "proto2";`, "annotations.proto", "optional string k = 1;", "repeated _Struct3 e = 3;", `column_name) = "2fa"];`} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}
