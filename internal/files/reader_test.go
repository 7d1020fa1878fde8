package files

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

func readAll(patterns []string, options Options) ([]Record, error) {
	reader, err := Open(patterns, options)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var records []Record
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return records, err
		}
		kept := *record
		kept.Data = bytes.Clone(record.Data)
		if record.Saved != nil {
			kept.Saved = new(*record.Saved)
		}
		records = append(records, kept)
	}
}

func read(text string) ([]Record, error) {
	return readAll([]string{"-"}, Options{Stdin: strings.NewReader(text)})
}

// transcript gives each record as LINE:DATA, or LINE!DATA if it is broken.
func transcript(records []Record) string {
	var parts []string
	for _, record := range records {
		mark := ":"
		if record.Err != nil {
			mark = "!"
		}
		parts = append(parts, fmt.Sprint(record.Line, mark, string(record.Data)))
	}
	return strings.Join(parts, " ")
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

var layouts = []struct{ name, text, want string }{
	{"lines", "{\"a\":1}\n\n{\"a\":{\"b\":\"}\"}}\r\n {\"a\":3} ", `1:{"a":1} 3:{"a":{"b":"}"}} 4:{"a":3}`},
	{"old Mac lines", "{\"a\":1}\r{\"a\":2}\r{\"a\":3}\r", `1:{"a":1} 2:{"a":2} 3:{"a":3}`},
	{"several on a line", "{}\n{\"a\":1}{\"a\":2}, {\"a\":\"\\\"{\"}\n", `1:{} 2:{"a":1} 2:{"a":2} 2:{"a":"\"{"}`},
	{"array", bom + `[{"a":[1,{}]},7,{"a":NaN} , [1,2]]`, `1:{"a":[1,{}]} 1!7 1:{"a":NaN} 1![1,2]`},
	{"arrays", "[{}]\n[]\n[{},\n{}]", `1:{} 3:{} 4:{}`},
	{"indented", "[\n {\n  \"a\": [\n   {}\n  ]\n },\n {}\n]", "2:{\n  \"a\": [\n   {}\n  ]\n } 7:{}"},
	{"unindented", "{\n\"a\": [\n{},\n{}\n]\n}\n{}", "1:{\n\"a\": [\n{},\n{}\n]\n} 7:{}"},
	{"one record on several lines", "{}\n{\"a\":{\n\"b\":[\n{}\n]}}\n{}\n", "1:{} 2:{\"a\":{\n\"b\":[\n{}\n]}} 6:{}"},
	{"zstd", string(zstd.EncodeTo(nil, []byte("{}\n"))), `1:{}`},
	{"cut lines", "{\"a\":\n{\"a\":\"x\n{\"a\":[\n[INFO] up\n{}\n{\"a\":{}\n{\"a", `1!{"a": 2!{"a":"x 3!{"a":[ 4![INFO] up 5:{} 6!{"a":{} 7!{"a`},
	{"cut start", "a\":1}\n{\"a\":2}\n", `1!a":1} 2:{"a":2}`},
	{"fenced JSON", "```json\n// note\n{}\n```\n", `3:{}`},
	{"gzip members", zipped("{}\n") + zipped("{\"a\":1}\n"), `1:{} 2:{"a":1}`},
	{"empty", "\n", ``},
	{"header only", "a,b\n", ``},
	{"one column", "a\nx y\n", `2:{"a":"x y"}`},
	{"quotes", "a,b\n\"x,\"\"y\"\"\nz\",\n\"Big\" mug,5\" nail \n", `2:{"a":"x,\"y\"\nz","b":null} 4:{"a":"\"Big\" mug","b":"5\" nail "}`},
	{"ragged", "a,b\n1\n1,2,3\n1,2,\n3,4\n5,6\n", `2!1 3!1,2,3 4:{"a":"1","b":"2"} 5:{"a":"3","b":"4"} 6:{"a":"5","b":"6"}`},
	{"short rows", "a;b;c\nx;1;y\nx;2\nx;3", `2:{"a":"x","b":"1","c":"y"} 3:{"a":"x","b":"2","c":null} 4:{"a":"x","b":"3","c":null}`},
	{"last row cut", "a,b,c\nx,1,y\nx,2", `2:{"a":"x","b":"1","c":"y"} 3!x,2`},
	{"row names", "\"a\",\"b\"\n\"1\",\"x\",2\n\"2\",\"y\",3\n", `2:{"column_1":"1","a":"x","b":"2"} 3:{"column_1":"2","a":"y","b":"3"}`},
	{"bare decimal commas", "id,b\n1,20,5\n2,21,5\n", `2!1,20,5 3!2,21,5`},
	{"backslashes", `a,b` + "\n" + `"5\"","\"x\", C:\\ \n"` + "\n", `2:{"a":"5\"","b":"\"x\", C:\\ \\n"}`},
	{"a path that ends in a backslash", `a,b` + "\n" + `"C:\","\\x"` + "\n", `2:{"a":"C:\\","b":"\\\\x"}`},
	{"names in angle brackets", "<DATE>,<OPEN>\nx,1\n", `2:{"<DATE>":"x","<OPEN>":"1"}`},
	{"stray quote", "a,b\n\"x,1\ny,2\n\"z\",3\n", `2!"x,1 3:{"a":"y","b":"2"} 4:{"a":"z","b":"3"}`},
	{"not UTF-8", "a,b\nx\xe9,1\n", "2!x\xe9,1"},
	{"units and totals", "a,b,c\n,(kg),\nx,1,y\nx,2,y\nTotal,3,\n\n", `2!,(kg), 3:{"a":"x","b":"1","c":"y"} 4:{"a":"x","b":"2","c":"y"} 5!Total,3,`},
	{"unnamed column", ",a,b\n0,x,y\n", `2:{"column_1":"0","a":"x","b":"y"}`},
	{"text only", "a,b,c\nx,y,z\n\nu,v,w\n", `2:{"a":"x","b":"y","c":"z"} 4:{"a":"u","b":"v","c":"w"}`},
	{"cells stay as written", "a;b;c\n192.168.178.100;2.100;-1 234,5 €\n", `2:{"a":"192.168.178.100","b":"2.100","c":"-1 234,5 €"}`},
}

func TestLayouts(t *testing.T) {
	for _, c := range layouts {
		records, err := read(c.text)
		if got := transcript(records); err != nil || got != c.want {
			t.Errorf("%s:\n got %s, %v\nwant %s", c.name, got, err, c.want)
		}
		for i, record := range records {
			if record.Ordinal != int64(i) || record.Err != nil && !strings.HasPrefix(record.Err.Error(), record.Where()+": ") {
				t.Errorf("%s: record %d has ordinal %d and error %v", c.name, i, record.Ordinal, record.Err)
			}
		}
	}
}

func sameIDs(a, b []Record) bool {
	return slices.EqualFunc(a, b, func(a, b Record) bool { return a.ID == b.ID })
}

func TestSavedTablesEqualTheCleanOne(t *testing.T) {
	const clean = "item,price,day\ntea,2.55,2024-01-31\njam,1234.5,2024-02-01\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, ",", "\t"))
	want, _ := read(clean)
	for name, text := range map[string]string{
		"BOM and CRLF": bom + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(clean, "\n", "\r"),
		"pipes":        strings.ReplaceAll(clean, ",", "|"),
		"padded":       strings.ReplaceAll(clean, ",", ", "),
		"trailing":     strings.ReplaceAll(clean, "\n", ",\n"),
		"UTF-16":       utf16,
		"gzip":         zipped(clean),
		"title":        "Sales, by day\n\n" + clean,
		"padded title": "Sales,,\n,,\n" + clean,
		"details":      "Exported,2024-03-01\nBy,Ann\n" + clean,
		"groups":       "What,,When\n" + clean,
		"sep line":     "sep=,\n" + clean,
		"fence":        "```csv\n" + clean + "```\n",
		"empty rows":   strings.ReplaceAll(clean, "\n", "\n  \n,,\n"),
		"joined":       strings.Replace(clean, "jam", "item,price,day\njam", 1),
	} {
		if got, err := read(text); err != nil || len(got) != 2 || !sameIDs(got, want) {
			t.Errorf("%s: got %s, %v", name, transcript(got), err)
		}
	}
}

func TestBackslashEscapesPastTheHeadAreNamed(t *testing.T) {
	records, err := read("a,b\n" + strings.Repeat("some more text,1\n", headSize/16) + `"a \"big\" mug",2` + "\n")
	if last := records[len(records)-1]; err != nil || !strings.Contains(fmt.Sprint(last.Err), "backslash escapes") {
		t.Errorf("got %s, %v, %v", last.Data, last.Err, err)
	}
}

func TestUnreadableFiles(t *testing.T) {
	lines, rows := zipped(strings.Repeat("{\"a\":1}\n", 1e5)), zipped("a,b\n"+strings.Repeat("1,2\n", 1e6))
	for _, c := range []struct{ text, want string }{
		{lines[:len(lines)-20], "gzip data is cut short"},
		{rows[:len(rows)-20], "gzip data is cut short"},
		{"\x1f\x8b", "gzip data is cut short"},
		{"PK\x03\x04...", "stdin:1: this is an .xlsx"},
		{bom + "\n<!doctype html>\n<p>Sign in", "a web page"},
		{"<html><body>a,b\n1,2", "a web page"},
		{"<?xml version", "XML"},
		{"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
		{"a\x00,\x00b\x00", "not UTF-8"},
		{"Title\na,b,a\n1,2,3\n", `stdin:2: columns 1 and 3 are both named "a"`},
		{"x,2024-01-31,3\ny,2024-01-31,4\n", "no header row"},
		{"[{},\n{}", "stdin:2: the JSON array does not end"},
		{"{}\n{\"a\":\"" + strings.Repeat("x", MaxRecord) + "\"}\n", "stdin:2: this record is over 10 MiB"},
		{"a,b\n1," + strings.Repeat("x", MaxRecord) + "\n", "stdin:2: this record is over 10 MiB"},
	} {
		records, err := read(c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
		if slices.ContainsFunc(records, func(r Record) bool { return r.Err != nil }) {
			t.Errorf("%s: a part of a record was handed over", c.want)
		}
	}
}

func TestNames(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"b.json", "a.json", "c[1].txt"} {
		if err := os.WriteFile(name, []byte(`{"in":"`+name+`"}`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	records, err := readAll([]string{"*.json", "c[1].txt"}, Options{})
	if got := transcript(records); err != nil || got != `1:{"in":"a.json"} 1:{"in":"b.json"} 1:{"in":"c[1].txt"}` {
		t.Errorf("got %s, %v", got, err)
	}
	for name, want := range map[string]string{"*.csv": "matches no file", "d.json": "no such file", ".": "is a directory", "gs://b/o": "pipe it in"} {
		if _, err := Open([]string{"a.json", name}, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestIDs(t *testing.T) {
	const text = "{\"a\":1}\n{\"a\":1}\n"
	path := filepath.Join(t.TempDir(), "events.gz")
	if err := os.WriteFile(path, []byte(zipped(text)), 0o600); err != nil {
		t.Fatal(err)
	}
	twice, _ := readAll([]string{path, path}, Options{})
	grown, _ := read(text + "{}\n")
	other, _ := read("{\"a\":2}\n{\"a\":1}\n")
	if !sameIDs(twice[:2], twice[2:]) || !sameIDs(twice[:2], grown[:2]) {
		t.Error("the same records have other IDs")
	}
	if grown[0].ID == grown[1].ID || grown[1].ID == other[1].ID {
		t.Error("separate events share an ID")
	}
}

func TestLongArrayInBoundedMemory(t *testing.T) {
	const events = 200_000
	reader, _ := Open([]string{"-"}, Options{Stdin: strings.NewReader("[" + strings.Repeat(`{"a":"some text"},`, events) + "{}]")})
	defer reader.Close()
	n := 0
	for _, err := reader.Next(); err == nil; _, err = reader.Next() {
		n++
	}
	if held := len(reader.text.buffer); n != events+1 || held > 2*chunk {
		t.Errorf("read %d records with a buffer of %d bytes", n, held)
	}
}

func TestTablesAgreeWithEncodingCSV(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"x", "é", `"`, ",", ";", "\t", "\n", " y", `\`}
	for range 300 {
		rows := [][]string{{"a", "b", "c"}}
		for range 1 + random.IntN(5) {
			row := []string{"2024-01-31", "", ""}
			for range random.IntN(8) {
				row[1+random.IntN(2)] += pieces[random.IntN(len(pieces))]
			}
			rows = append(rows, row)
		}
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = []rune(",;\t")[random.IntN(3)]
		_ = w.WriteAll(rows)
		records, err := read(text.String())
		got := rows[:1:1]
		for _, record := range records {
			var cells map[string]string
			err = errors.Join(err, json.Unmarshal(record.Data, &cells))
			got = append(got, []string{cells["a"], cells["b"], cells["c"]})
		}
		if err != nil || !slices.EqualFunc(got, rows, slices.Equal) {
			t.Fatalf("%q gave %q, %v", text.String(), got, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range layouts {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		records, err := read(text)
		for _, record := range records {
			if record.Err == nil && !strings.Contains(text, "{") && !strings.Contains("\x1f(PO", text[:1]) && text[0] < 0xfe && !json.Valid(record.Data) {
				t.Fatalf("a row became %q", record.Data)
			}
		}
		// Valid JSON must not depend on how the bytes arrive.
		if err != nil || slices.ContainsFunc(records, func(r Record) bool { return !json.Valid(r.Data) }) {
			return
		}
		dripped, err := readAll([]string{"-"}, Options{Stdin: iotest.OneByteReader(strings.NewReader(text))})
		if err != nil || !sameIDs(dripped, records) {
			t.Fatalf("at once: %s\nbyte by byte: %s, %v", transcript(records), transcript(dripped), err)
		}
	})
}
