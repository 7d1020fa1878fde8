package proto

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Schema gives c's fields as BigQuery's tables API and `bq mk --schema` take them.
func (c *Column) Schema() []*bq.TableFieldSchema {
	var fields []*bq.TableFieldSchema
	for _, f := range c.Fields {
		field := &bq.TableFieldSchema{Name: f.Name, Type: f.Type.String(), Mode: "NULLABLE", Fields: f.Schema(), Description: f.Description}
		if f.PolicyTags != nil {
			field.PolicyTags = &bq.TableFieldSchemaPolicyTags{Names: f.PolicyTags}
		}
		if f.IsStruct() {
			field.Type = "RECORD"
		}
		if f.Repeated {
			field.Mode = "REPEATED"
		}
		fields = append(fields, field)
	}
	return fields
}

// Descriptor describes the message of c's fields in self-contained proto2, as the Write API needs. It has the form
// that Google's adapt.NormalizeDescriptor gives: every STRUCT's type directly under the row's, and all in order.
func (c *Column) Descriptor() *descriptorpb.DescriptorProto {
	var structs []*descriptorpb.DescriptorProto
	row := c.describe("Row", "_Struct", &structs)
	row.NestedType = slices.SortedFunc(slices.Values(structs), func(a, b *descriptorpb.DescriptorProto) int { return cmp.Compare(*a.Name, *b.Name) })
	return row
}

var protoName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// describe adds the types of the STRUCTs inside c to structs. Each is named by the prefix and its field number.
func (c *Column) describe(name, prefix string, structs *[]*descriptorpb.DescriptorProto) *descriptorpb.DescriptorProto {
	message := &descriptorpb.DescriptorProto{Name: &name}
	for _, f := range slices.SortedFunc(slices.Values(c.Fields), func(a, b *Column) int { return cmp.Compare(a.Number, b.Number) }) {
		field := &descriptorpb.FieldDescriptorProto{
			Name:   &f.Name,
			Number: new(int32(f.Number)),
			Label:  descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
		}
		if f.Repeated {
			field.Label = descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum()
		}
		// Made-up names start with an underscore, which no user's column does.
		if !protoName.MatchString(f.Name) {
			field.Name, field.Options = new(fmt.Sprintf("_column%d", f.Number)), &descriptorpb.FieldOptions{}
			proto.SetExtension(field.Options, storagepb.E_ColumnName, f.Name)
		}
		if f.IsStruct() {
			typeName := fmt.Sprint(prefix, f.Number)
			nested := f.describe(typeName, typeName+"_", structs)
			*structs = append(*structs, nested)
			field.Type, field.TypeName = descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum(), nested.Name
		} else {
			field.Type = f.Type.Proto().Enum()
		}
		message.Field = append(message.Field, field)
	}
	return message
}

// ProtoFile gives Descriptor as the text of a .proto file.
func (c *Column) ProtoFile() string {
	var text strings.Builder
	writeMessage(&text, c.Descriptor(), "")
	header := "syntax = \"proto2\";\n\n"
	if strings.Contains(text.String(), columnNameOption) {
		header += "import \"google/cloud/bigquery/storage/v1/annotations.proto\";\n\n"
	}
	return header + text.String()
}

const columnNameOption = "(.google.cloud.bigquery.storage.v1.column_name)"

func writeMessage(text *strings.Builder, message *descriptorpb.DescriptorProto, indent string) {
	keyword := func(constant, prefix string) string { return strings.ToLower(strings.TrimPrefix(constant, prefix)) }
	fmt.Fprintf(text, "%smessage %s {\n", indent, message.GetName())
	for _, f := range message.Field {
		kind, option := f.GetTypeName(), ""
		if kind == "" {
			kind = keyword(f.GetType().String(), "TYPE_")
		}
		if f.Options != nil {
			option = fmt.Sprintf(" [%s = %q]", columnNameOption, proto.GetExtension(f.Options, storagepb.E_ColumnName))
		}
		fmt.Fprintf(text, "%s  %s %s %s = %d%s;\n", indent, keyword(f.GetLabel().String(), "LABEL_"), kind, f.GetName(), f.GetNumber(), option)
	}
	for _, nested := range message.NestedType {
		text.WriteString("\n")
		writeMessage(text, nested, indent+"  ")
	}
	fmt.Fprintf(text, "%s}\n", indent)
}
