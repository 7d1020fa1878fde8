package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protowire"
)

// format is a way to put taxi trips in messages.
type format struct {
	perMessage int
	encode     func(events [][]byte) []byte
	schemaFile string // its name, if there is one
	schema     func() string
}

// in encodes the taxi case beforehand, since encoding would otherwise turn the backlog into a trickle.
func (f format) in(n int) workload {
	w := taxi(n)
	w.perMessage = f.perMessage
	for from := 0; from < n; from += f.perMessage {
		var events [][]byte
		for i := from; i < min(from+f.perMessage, n); i++ {
			events = append(events, w.event(i))
		}
		w.encoded = append(w.encoded, f.encode(events))
	}
	if f.schemaFile != "" {
		w.files = map[string]string{f.schemaFile: f.schema()}
		w.pipeline += "\nschema: {file: " + f.schemaFile + "}"
	}
	return w
}

var compressor, _ = zstd.NewWriter(nil) // only an option can fail

var zstdBatches = format{perMessage: 100, encode: func(events [][]byte) []byte {
	return bytes.Clone(compressor.EncodeAll(bytes.Join(events, []byte("\n")), nil))
}}

// tripFields has the name and column type of each field of a trip. Times are strings, as they are in the JSON.
var tripFields = regexp.MustCompile(`(\w+): (STRING|TIMESTAMP|INT64|FLOAT64)`).FindAllStringSubmatch(taxiPipeline, -1)

// eachField visits a trip's fields in the schema's order. The text of a null is "".
func eachField(event []byte, visit func(number int, kind, text string)) {
	var values map[string]json.RawMessage
	_ = json.Unmarshal(event, &values) // the generator's JSON is valid
	for i, f := range tripFields {
		visit(i+1, f[2], strings.Trim(strings.TrimPrefix(string(values[f[1]]), "null"), `"`))
	}
}

func parseNumber(text string) float64 {
	n, _ := strconv.ParseFloat(text, 64) // likewise
	return n
}

var protobuf = format{
	perMessage: 1, schemaFile: "trip.proto",
	schema: func() string {
		text := "syntax = \"proto3\";\nmessage Trip {\n"
		for i, f := range tripFields {
			kind := map[string]string{"STRING": "string", "TIMESTAMP": "string", "INT64": "int64", "FLOAT64": "double"}[f[2]]
			text += fmt.Sprintf("optional %s %s = %d;\n", kind, f[1], i+1)
		}
		return text + "}\n"
	},
	encode: func(events [][]byte) (out []byte) {
		eachField(events[0], func(number int, kind, text string) {
			tag := func(t protowire.Type) []byte { return protowire.AppendTag(out, protowire.Number(number), t) }
			switch {
			case text == "":
			case kind == "INT64":
				out = protowire.AppendVarint(tag(protowire.VarintType), uint64(parseNumber(text)))
			case kind == "FLOAT64":
				out = protowire.AppendFixed64(tag(protowire.Fixed64Type), math.Float64bits(parseNumber(text)))
			default:
				out = protowire.AppendString(tag(protowire.BytesType), text)
			}
		})
		return out
	},
}

var avro = format{
	perMessage: 1, schemaFile: "trip.avsc",
	schema: func() string {
		var fields []string
		for _, f := range tripFields {
			kind := map[string]string{"STRING": "string", "TIMESTAMP": "string", "INT64": "long", "FLOAT64": "double"}[f[2]]
			fields = append(fields, fmt.Sprintf(`{"name": %q, "type": ["null", %q]}`, f[1], kind))
		}
		return `{"type": "record", "name": "Trip", "fields": [` + strings.Join(fields, ", ") + "]}"
	},
	encode: func(events [][]byte) (out []byte) {
		const null, present = 0, 2 // the union's branches, in zig-zag
		eachField(events[0], func(_ int, kind, text string) {
			switch {
			case text == "":
				out = append(out, null)
			case kind == "INT64":
				out = binary.AppendVarint(append(out, present), int64(parseNumber(text)))
			case kind == "FLOAT64":
				out = binary.LittleEndian.AppendUint64(append(out, present), math.Float64bits(parseNumber(text)))
			default:
				out = append(binary.AppendVarint(append(out, present), int64(len(text))), text...)
			}
		})
		return out
	},
}
