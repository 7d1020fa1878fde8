package infer

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/big"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/internal/config"
	"nestd/internal/dev"
	"nestd/internal/files"
	"nestd/proto/spec"
)

var seeds = flag.Uint64("seeds", 8, "the number of streams that TestNoValueIsLost draws")

type object = map[string]any

// stream draws events whose fields drift: once drifting, constants change, fields come and go, and values change kind.
type stream struct {
	*rand.Rand
	kinds    map[string]int // of each drawn field
	drifting bool
}

const (
	valueKinds  = 11
	sampleSize  = 90
	streamSize  = 240
	sessionSize = 6
)

func (s *stream) value(kind int) any {
	n := s.IntN(1000)
	switch kind {
	case 0:
		return n
	case 1:
		return float64(n) + 0.25
	case 2:
		return fmt.Sprint(10000 + n) // a code
	case 3:
		return fmt.Sprintf("%016x", s.Uint64()|0xa<<60)
	case 4:
		return n%2 == 0
	case 5:
		return now.Add(-time.Duration(n) * time.Hour).Format(time.RFC3339)
	case 6:
		return []any{n, n + 1}
	case 7:
		return object{"x": n, "y": object{"z": s.text()}}
	case 8:
		return []any{object{"sku": s.text(), "n": n}, object{"sku": s.text(), s.text(): n}}
	case 9:
		return object{fmt.Sprint(n): s.text()}
	}
	return s.text()
}

func (s *stream) text() string { return fmt.Sprint("text é\"", s.IntN(3)) }

func (s *stream) event(n int) object {
	session := n / sessionSize
	e := object{
		"event_id": fmt.Sprint("e", n), "user_id": fmt.Sprint("u", session%4), "session_id": fmt.Sprint("s", session),
		"ts": now.Add(time.Duration(n/3) * 20 * time.Minute).Format(time.RFC3339), "browser": fmt.Sprint("a browser's name ", session%3),
		"plan": fmt.Sprint("plan ", session%4), "event_name": "view",
	}
	for _, key := range slices.Sorted(maps.Keys(s.kinds)) {
		if s.IntN(5) > 0 {
			e[key] = s.value(s.kinds[key])
		}
	}
	if s.drifting {
		s.drift(e)
	}
	return e
}

func (s *stream) drift(e object) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(key string) bool { return key == "event_id" })
	key := keys[s.IntN(len(keys))]
	kind, drawn := s.kinds[key]
	switch change := s.IntN(8); {
	case change == 0:
		delete(e, key)
	case change == 1:
		e[key] = nil
	case change == 2:
		e[fmt.Sprint("new", s.IntN(3))] = s.value(s.IntN(valueKinds))
	case change == 3 && drawn && kind == 2:
		e[key] = []string{"00417", "417", "12E3"}[s.IntN(3)]
	case change == 3 && drawn && kind == 3:
		e[key] = strings.ToUpper(s.value(kind).(string))
	case change < 6:
		e[[]string{"browser", "plan", "event_name"}[s.IntN(3)]] = s.text()
	case change == 6:
		e[key] = s.value([]int{1, 6, 7, 8, 10}[s.IntN(5)])
	}
}

// leavesOf lists an event's values with their paths. A scalar is its text, with numbers and times in one spelling.
func leavesOf(v any, path string) (found []string) {
	switch v := v.(type) {
	case nil:
	case object:
		for key, member := range v {
			found = append(found, leavesOf(member, path+"/"+key)...)
		}
	case []any:
		for i, element := range v {
			found = append(found, leavesOf(element, fmt.Sprintf("%s/%d", path, i))...)
		}
	case json.Number:
		number, _ := new(big.Rat).SetString(v.String())
		found = []string{path + "=" + strings.TrimSuffix(strings.TrimRight(number.FloatString(9), "0"), ".")}
	default:
		found = []string{fmt.Sprint(path, "=", v)}
	}
	return found
}

func decodeObject(t *testing.T, text []byte) (o object) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&o); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return o
}

// storedLeaves lists the values of stored columns under the paths that they were read from.
func storedLeaves(stored object, fields []*spec.Field, prefix string) (found []string) {
	for _, f := range fields {
		path := prefix + "/" + strings.Join(f.From[0].Keys, "/")
		if f.Fields == nil {
			found = append(found, leavesOf(stored[f.Name], path)...)
			continue
		}
		for i, element := range stored[f.Name].([]any) {
			found = append(found, storedLeaves(element.(object), f.Fields, fmt.Sprintf("%s/%d", path, i))...)
		}
	}
	return found
}

// flatten gives the values of each event in a row or a group's element, with those of the keys around it.
func flatten(stored object, level *spec.Array, outer []string) (events [][]string) {
	outer = slices.Concat(outer, storedLeaves(stored, slices.Concat(level.Key, level.Latest, level.Fields), ""))
	if len(level.Arrays) == 0 {
		return [][]string{append(outer, leavesOf(stored["_extra"], "")...)}
	}
	for _, element := range stored[level.Arrays[0].Name].([]any) {
		events = append(events, flatten(element.(object), level.Arrays[0], outer)...)
	}
	return events
}

func readParquet(t *testing.T, pattern string) (rows []object) {
	t.Helper()
	reader, err := files.Open([]string{pattern}, files.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for {
		record, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return rows
		} else if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, decodeObject(t, record.Data))
	}
}

// runStream gives the values of each event that the rows and the dead letters hold.
func runStream(t *testing.T, cfg *config.Config, text string) (nested, dead [][]string) {
	t.Helper()
	reader, err := files.Open([]string{"-"}, files.Options{Stdin: strings.NewReader(text)})
	if err != nil {
		t.Fatal(err)
	}
	out, p := t.TempDir(), cfg.Pipelines[0]
	if err := dev.Replay(t.Context(), dev.Options{Config: cfg, Events: reader, Out: out, Report: io.Discard}); err != nil {
		t.Fatal(err)
	}
	for _, row := range readParquet(t, filepath.Join(out, p.Table.Name, "*", "*.parquet")) {
		nested = append(nested, flatten(row, p.Root(), nil)...)
	}
	for _, letter := range readParquet(t, filepath.Join(out, p.Table.Name+spec.DeadSuffix, "*.parquet")) {
		data, err := base64.StdEncoding.DecodeString(letter["data"].(string))
		if err != nil {
			t.Fatal(err)
		}
		dead = append(dead, leavesOf(decodeObject(t, data), ""))
	}
	return nested, dead
}

// TestNoValueIsLost infers a config from the start of a stream whose fields drift later, runs all of it through the
// daemon, and gets each event's values back from the rows and the dead letters.
func TestNoValueIsLost(t *testing.T) {
	t.Parallel()
	n := *seeds
	if testing.Short() {
		n = 2
	}
	for seed := range n {
		s := &stream{Rand: rand.New(rand.NewPCG(seed, 0)), kinds: map[string]int{}}
		for i := range 6 {
			s.kinds[fmt.Sprintf("f%c", 'a'+i)] = s.IntN(valueKinds)
		}
		var lines, want []string
		for i := range streamSize {
			s.drifting = i >= sampleSize
			line, _ := json.Marshal(s.event(i))
			want = append(want, strings.Join(slices.Sorted(slices.Values(leavesOf(decodeObject(t, line), ""))), " "))
			lines = append(lines, string(line))
			if i < sampleSize && s.IntN(20) == 0 { // a retry
				lines = append(lines, string(line))
			}
		}
		options := Options{}
		if seed%2 == 1 {
			options.Key = []string{"session_id"} // so that there is no group
		}
		result, _ := mustPropose(t, strings.Join(lines[:sampleSize], "\n"), options)
		cfg, err := config.Parse("proposed", result.YAML, nil)
		if err != nil {
			t.Fatal(err)
		}
		nested, dead := runStream(t, cfg, strings.Join(lines, "\n"))
		if len(dead) == 0 || len(dead) > streamSize/4 || cfg.Pipelines[0].Arrays[0].IsGroup() != (seed%2 == 0) {
			t.Errorf("seed %d: the stream does not test what it should: %d dead letters under\n%s", seed, len(dead), result.YAML)
		}
		var got []string
		for _, leaves := range slices.Concat(nested, dead) {
			got = append(got, strings.Join(slices.Compact(slices.Sorted(slices.Values(leaves))), " "))
		}
		slices.Sort(got)
		slices.Sort(want)
		for i := range min(len(got), len(want)) {
			if got[i] != want[i] {
				t.Fatalf("seed %d:\n got %s\nwant %s\n%s", seed, got[i], want[i], result.YAML)
			}
		}
		if len(got) != len(want) {
			t.Fatalf("seed %d: got %d events back, of %d", seed, len(got), len(want))
		}
	}
}
