package decode

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func gzipped(text string) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.Bytes()
}

// zstdStream leaves the size out of the frame, as streaming encoders do.
func zstdStream(text string) []byte {
	var out bytes.Buffer
	w, _ := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.Bytes()
}

func firstError(t *testing.T, d *Decoder, m *Message) *Error {
	t.Helper()
	d.Open(m)
	e := d.Next()
	err, source := e.Err, e.Source
	if err == nil || !bytes.Equal(source, m.Data) || d.Next() != nil {
		t.Fatalf("want the whole message as one error, got %v", err)
	}
	return err
}

func TestCompression(t *testing.T) {
	for name, compress := range map[string]func(string) []byte{"gzip": gzipped, "zstd": zstdStream} {
		d := New(Options{})
		data := append(compress("{\"a\":1}\noops\n"), compress("[{},{}]")...)
		if got, want := events(t, d, &Message{Data: data}), []string{`{"a":1}`, "bad_json: oops", "{}", "{}"}; !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", name, got, want)
		}
		if err := firstError(t, d, &Message{Data: data[:len(data)-3]}); err.Cause != BadMessage || !strings.Contains(err.Reason, name) {
			t.Errorf("%s cut short: %v", name, err)
		}
		if err := firstError(t, d, &Message{Data: compress("text")}); err != errNotJSON {
			t.Errorf("%s of text: %v", name, err)
		}
	}
}

func TestBatchesOfEverySize(t *testing.T) {
	sized, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	var text strings.Builder
	for n := 1; text.Len() < 1<<21; n++ {
		fmt.Fprintf(&text, "{\"trip\":\"%x\",\"company\":\"Blue Cab\"}\n", n*n)
		if n&(n-1) != 0 {
			continue
		}
		for _, data := range [][]byte{gzipped(text.String()), zstdStream(text.String()), sized.EncodeAll([]byte(text.String()), nil)} {
			if got := events(t, New(Options{}), &Message{Data: data}); strings.Join(got, "\n")+"\n" != text.String() {
				t.Fatalf("%d events in %.4q came back as %d", n, data, len(got))
			}
		}
	}
}

func TestExpansionLimit(t *testing.T) {
	mebibyte := strings.Repeat(" ", 1<<20-2) + "{}"
	for name, compress := range map[string]func(string) []byte{"gzip": gzipped, "zstd": zstdStream} {
		d, piece := New(Options{}), compress(mebibyte)
		if got := events(t, d, &Message{Data: bytes.Repeat(piece, 64)}); len(got) != 64 {
			t.Errorf("%s at the limit gives %d events", name, len(got))
		}
		if cap(d.reader.expander.buffer) > 0 {
			t.Errorf("%s: the buffer is still held", name)
		}
		bomb := &Message{Data: bytes.Repeat(piece, 1000)}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := firstError(t, d, bomb)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err != errExpanded || allocated > 3*MaxExpandedBytes {
			t.Errorf("%s past the limit: %v, after allocating %d MiB", name, err, allocated>>20)
		}
	}
}

func TestAttributesAlone(t *testing.T) {
	got := events(t, New(Options{}), &Message{Attributes: map[string]string{"kind": "ping"}})
	if !slices.Equal(got, []string{"{}"}) {
		t.Errorf("got %q", got)
	}
}

func TestBinaryWithoutItsSchema(t *testing.T) {
	m := &Message{Data: []byte{8, 1}, Attributes: map[string]string{SchemaRevisionAttribute: "0a1b2c3d", SchemaEncodingAttribute: "BINARY"}}
	if err := firstError(t, New(Options{}), m); err != errNoSchema {
		t.Errorf("got %v", err)
	}
}

func TestEnvelopes(t *testing.T) {
	d := New(Options{Events: []string{"data", "items"}})
	for data, want := range map[string][]string{
		`{"v":1,"data":{"items":[{"a":1},{"V":null},7]},"w":[2]}`: {`{"a":1,"v":1,"w":[2]}`, `{"V":null,"w":[2]}`, `bad_json: 7`},
		`{"Data":{"page":2,"ITEMS":[{},{"data":0}]}}`:             {`{"Data":{"page":2}}`, `{"data":0}`},
		`{"data":{"items":[]}} {"data":{"items":[{"a":1}]}} {}`:   {`{"a":1}`, `{}`},
		`{"data":{"items":{}}} {"data":[{"items":[]}]}`:           {`{"data":{"items":{}}}`, `{"data":[{"items":[]}]}`},
		`{"v":1,"data":{"items":[{"data":{"items":[{},{}]}}]}}`:   {`{"data":{"items":[{},{}]},"v":1}`},
	} {
		m := &Message{Data: []byte(data)}
		if got := events(t, d, m); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", data, got, want)
		}
		checkReplay(t, d.options, m)
	}
}

func TestInheritanceIsBounded(t *testing.T) {
	envelope := fmt.Sprintf(`{"big":%q,"list":[{}%s]}`, strings.Repeat("x", 1<<20), strings.Repeat(",{}", 39))
	d, causes := New(Options{Events: []string{"list"}}), map[*Error]int{}
	d.Open(&Message{Data: []byte(envelope + "\n" + envelope)})
	for e := d.Next(); e != nil; e = d.Next() {
		causes[e.Err]++
	}
	if causes[nil] != 40 || causes[errInherited] != 1 {
		t.Errorf("got %v, want the first envelope's events, and the second refused", causes)
	}
}

func TestDeadLetterOmits(t *testing.T) {
	d := New(Options{})
	d.Open(&Message{Data: []byte(`{"email":"a@b", "user":{"id":[7]}, "n":1}`)})
	e := d.Next()
	e.SetString(2, []byte("digest"))
	data, attributes := d.DeadLetter(func(i int32) bool { return string(e.Items[i].Key) == "email" })
	if want := `{"user":"digest","n":1}`; string(data) != want || attributes != nil {
		t.Errorf("got %s with %v, want %s", data, attributes, want)
	}
}

// checkReplay holds that each event's dead letter gives that event and no other.
func checkReplay(t *testing.T, options Options, m *Message) {
	t.Helper()
	d, again := New(options), New(options)
	d.Open(m)
	for e := d.Next(); e != nil; e = d.Next() {
		if e.Err != nil {
			continue
		}
		want := string(e.AppendJSON(nil, 0, nil))
		for _, omit := range []func(int32) bool{nil, func(int32) bool { return false }} {
			data, attributes := d.DeadLetter(omit)
			if got := events(t, again, &Message{Data: data, Attributes: attributes}); !slices.Equal(got, []string{want}) {
				t.Errorf("%s replays as %q", want, got)
			}
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{`{"a":[1,-2.5e3,"\u00e9",null,true]}`, "{}\n[{},1]\nx", `{"v":1,"e":[{"v":2},{"e":[{}]}]}`} {
		f.Add([]byte(seed))
		f.Add(gzipped(seed))
		f.Add(zstdStream(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		checkReplay(t, Options{}, &Message{Data: data})
		checkReplay(t, Options{Events: []string{"e"}}, &Message{Data: data})
		var tape Tape
		if err := tape.ReadJSON(data); err == errNotJSON && json.Valid(data) {
			t.Fatal("refused valid JSON")
		} else if err != nil {
			return
		}
		if got, want := parseStandard(t, tape.AppendJSON(nil, 0, nil)), parseStandard(t, data); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func parseStandard(t *testing.T, text []byte) (object map[string]any) {
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&object); err != nil {
		t.Fatal(err)
	}
	return object
}
