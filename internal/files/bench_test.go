package files

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-faster/jx"
)

const benchRecords = 20_000

// benchText gives the same records as JSON Lines and as CSV.
func benchText() (jsonLines, table string) {
	random := rand.New(rand.NewPCG(1, 2))
	var lines, rows strings.Builder
	rows.WriteString("a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q,r,s,t,u,v,w\n")
	for range benchRecords {
		lines.WriteString("{")
		for i := range 22 {
			cell := fmt.Sprintf("%d.%08d", 10+random.IntN(90), random.IntN(1e4))
			fmt.Fprintf(&lines, `"a_rather_long_name_%04d":%s,`, i, cell)
			rows.WriteString(cell + ",")
		}
		lines.WriteString(`"company":"Sun Taxi of Chicago"}` + "\n")
		rows.WriteString("\"Sun Taxi\"\n")
	}
	return lines.String(), rows.String()
}

// benchRead times calls of the function that start gives, until it returns io.EOF.
func benchRead(b *testing.B, name string, start func() (next func() error)) {
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			next := start()
			err := next()
			for err == nil {
				err = next()
			}
			if !errors.Is(err, io.EOF) {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*benchRecords), "ns/record")
	})
}

func BenchmarkReader(b *testing.B) {
	lines, rows := benchText()
	for _, c := range []struct{ name, text string }{
		{"lines", lines}, {"gzip", zipped(lines)}, {"array", "[" + strings.ReplaceAll(lines, "\n", ",") + "{}]"}, {"csv", rows},
	} {
		benchRead(b, c.name, func() func() error {
			reader, err := Open([]string{"-"}, Options{Stdin: strings.NewReader(c.text)})
			if err != nil {
				b.Fatal(err)
			}
			return func() error { _, err := reader.Next(); return err }
		})
	}
}

// BenchmarkLibraries compares this package's splitters with the libraries that could replace them.
func BenchmarkLibraries(b *testing.B) {
	lines, rows := benchText()
	benchRead(b, "json/ours", func() func() error {
		o, record := &objects{text: &window{in: strings.NewReader(lines)}}, &Record{}
		return func() error { return o.next(record) }
	})
	benchRead(b, "json/encoding", func() func() error {
		d, raw := json.NewDecoder(strings.NewReader(lines)), &json.RawMessage{}
		return func() error { return d.Decode(raw) }
	})
	benchRead(b, "json/jx", func() func() error {
		d := jx.Decode(strings.NewReader(lines), chunk)
		return func() error {
			if d.Next() == jx.Invalid {
				return io.EOF
			}
			_, err := d.Raw()
			return err
		}
	})
	table := []byte(rows)
	benchRead(b, "csv/ours", func() func() error {
		s, rest := &splitter{separator: ','}, table
		return func() error {
			if len(rest) == 0 {
				return io.EOF
			}
			n, err := s.split(rest, true)
			rest = rest[n:]
			return err
		}
	})
	benchRead(b, "csv/encoding", func() func() error {
		r := csv.NewReader(strings.NewReader(rows))
		r.ReuseRecord = true
		return func() error { _, err := r.Read(); return err }
	})
}
