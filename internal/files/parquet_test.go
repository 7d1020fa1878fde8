package files

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"nestd/proto/spec"
)

func parquetOf[T any](t testing.TB, rows []T, options ...parquet.WriterOption) string {
	t.Helper()
	var out bytes.Buffer
	if err := parquet.Write(&out, rows, options...); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func typesOf(fields []*spec.Field) string {
	var parts []string
	for _, f := range fields {
		text := f.Type.String()
		if f.Fields != nil {
			text = "{" + typesOf(f.Fields) + "}"
		}
		if f.Repeated {
			text = "[" + text + "]"
		}
		parts = append(parts, f.Name+" "+text)
	}
	return strings.Join(parts, ", ")
}

type parquetItem struct {
	SKU  *string `parquet:"sku,optional"`
	Tags []int32 `parquet:"tags"`
}

type parquetOrder struct {
	At     time.Time       `parquet:"at,timestamp(microsecond)"`
	Day    int32           `parquet:"day,date"`
	Total  [16]byte        `parquet:"total,decimal(9:38)"`
	Count  uint64          `parquet:"count"`
	Ratio  float64         `parquet:"ratio"`
	Raw    []byte          `parquet:"raw"`
	Doc    string          `parquet:"doc,json"`
	Buyer  *parquetItem    `parquet:"buyer,optional"`
	Items  []parquetItem   `parquet:"items,list"`
	Scores map[int32]int64 `parquet:"scores"`
}

func parquetOrders() []parquetOrder {
	sku, minusOne := "a\"b", [16]byte(bytes.Repeat([]byte{0xff}, 16))
	return []parquetOrder{
		{At: time.UnixMicro(1772600767250001), Day: 20516, Total: minusOne, Count: math.MaxUint64, Ratio: math.NaN(), Raw: []byte{0xff, 0}, Doc: `{"a":1}`,
			Buyer: &parquetItem{}, Items: []parquetItem{{&sku, []int32{1, 2}}, {}, {Tags: []int32{3}}}, Scores: map[int32]int64{7: -1}},
		{At: time.Unix(0, 0), Ratio: 2, Raw: []byte{}, Doc: "[]"},
	}
}

func TestParquet(t *testing.T) {
	const want = `1:{"at":"2026-03-04T05:06:07.250001Z","day":"2026-03-04","total":-0.000000001,"count":18446744073709551615,"ratio":"NaN",` +
		`"raw":"/wA=","doc":{"a":1},"buyer":{"sku":null,"tags":[]},` +
		`"items":[{"sku":"a\"b","tags":[1,2]},{"sku":null,"tags":[]},{"sku":null,"tags":[3]}],"scores":{"7":-1}} ` +
		`2:{"at":"1970-01-01T00:00:00Z","day":"1970-01-01","total":0,"count":0,"ratio":2,"raw":"","doc":[],"buyer":null,"items":[],"scores":{}}`
	const types = "at TIMESTAMP, day DATE, total NUMERIC, count NUMERIC, ratio FLOAT64, raw BYTES, doc JSON, " +
		"buyer {sku STRING, tags [INT64]}, items [{sku STRING, tags [INT64]}], scores JSON"
	text := parquetOf(t, parquetOrders(), parquet.MaxRowsPerRowGroup(1), parquet.Compression(&parquet.Snappy))
	path := filepath.Join(t.TempDir(), "export")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, stdin := range map[string]string{path: "", "-": zipped(text)} {
		records, err := readAll([]string{name}, Options{Stdin: strings.NewReader(stdin)})
		if got := transcript(records); err != nil || got != want {
			t.Fatalf("%s:\n got %s, %v\nwant %s", name, got, err, want)
		}
		if got := typesOf(records[0].Types); got != types {
			t.Errorf("got types %s", got)
		}
	}
}

func TestParquetTimesWithoutAZone(t *testing.T) {
	type row struct {
		At   time.Time `parquet:"at,timestamp(microsecond:local)"`
		Wall time.Time `parquet:"wall,timestamp(microsecond:local)"`
	}
	const local, utc = `1:{"at":"1970-01-01T00:00:05","wall":"1970-01-01T00:00:05"}`, `1:{"at":"1970-01-01T00:00:05Z","wall":"1970-01-01T00:00:05"}`
	for _, c := range []struct {
		writer, zone string
		flag         Clock
		want         string
	}{
		{"unknown", "UTC", "", local},
		{"unknown", "Asia/Tokyo", "", "--parquet-times utc"},
		{"unknown", "Asia/Tokyo", UTC, utc},
		{"unknown", "Asia/Tokyo", Local, local},
		{"DuckDB", "Asia/Tokyo", "", local},
	} {
		text := parquetOf(t, []row{{time.Unix(5, 0).UTC(), time.Unix(5, 0).UTC()}}, parquet.CreatedBy(c.writer, "1", ""))
		p := pipelineOf(t, "time: at, latest: {wall: DATETIME}, timezone: "+c.zone)
		records, err := readAll([]string{"-"}, Options{Stdin: strings.NewReader(text), Pipeline: p, ParquetTimes: c.flag})
		if got := fmt.Sprint(transcript(records), err); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestDamagedParquetIsAnErrorAndNoPanic(t *testing.T) {
	text := parquetOf(t, parquetOrders())
	if _, err := read(text[:len(text)-9]); err == nil || !strings.Contains(err.Error(), "Parquet file is cut short") {
		t.Errorf("got %v", err)
	}
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for range 200 {
		damaged := []byte(text)
		damaged[len(parquetMagic)+random.IntN(len(text)/2)] ^= 1 << random.IntN(8)
		if _, err := read(string(damaged)); err != nil {
			refused++
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}
