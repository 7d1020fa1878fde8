package files

import (
	"bytes"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
)

// exportSchema marks types as BigQuery's exports do.
const exportSchema = `{"type": "record", "name": "Root", "fields": [
	{"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-micros"}]},
	{"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 9}},
	{"name": "doc", "type": {"type": "string", "sqlType": "JSON"}},
	{"name": "items", "type": {"type": "array", "items": {"type": "record", "name": "Item", "fields": [{"name": "n", "type": "long"}]}}}]}`

// avroOf writes two blocks with a library that the reader does not use.
func avroOf(t *testing.T, codec string) string {
	t.Helper()
	var out bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &out, Schema: exportSchema, CompressionName: codec})
	if err != nil {
		t.Fatal(err)
	}
	full := map[string]any{"at": goavro.Union("long.timestamp-micros", time.UnixMicro(1772600767250001)), "total": big.NewRat(-5, 4),
		"doc": `{"a":1}`, "items": []any{map[string]any{"n": 7}}}
	empty := map[string]any{"at": nil, "total": new(big.Rat), "doc": "[]", "items": []any{}}
	for _, block := range [][]any{{full, empty}, {empty}} {
		if err := w.Append(block); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func TestAvro(t *testing.T) {
	const empty = `{"at":null,"total":0.000000000,"doc":[],"items":[]}`
	const want = `1:{"at":"2026-03-04T05:06:07.250001Z","total":-1.250000000,"doc":{"a":1},"items":[{"n":7}]} 2:` + empty + " 3:" + empty
	for _, codec := range []string{"null", "deflate", "snappy"} {
		records, err := read(avroOf(t, codec))
		if got := transcript(records); err != nil || got != want {
			t.Fatalf("%s:\n got %s, %v\nwant %s", codec, got, err, want)
		}
		if got := typesOf(records[0].Types); got != "at TIMESTAMP, total NUMERIC, doc JSON, items [{n INT64}]" {
			t.Errorf("got types %s", got)
		}
	}
}

func TestAvroThatIsCutShort(t *testing.T) {
	text := avroOf(t, "deflate")
	marker := text[len(text)-16:]
	for end := len(avroMagic); end < len(text); end++ {
		_, err := read(text[:end])
		if betweenBlocks := strings.HasSuffix(text[:end], marker); !betweenBlocks && (err == nil || !strings.Contains(err.Error(), "cut short")) {
			t.Fatalf("cut at %d of %d: got %v", end, len(text), err)
		}
	}
}
