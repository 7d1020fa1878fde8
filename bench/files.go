package main

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
)

var fileCases = []benchCase{
	{"backfill, JSON Lines", onFile("trips.jsonl", 1, "backfill")},
	{"backfill, gzip", onFile("trips.jsonl.gz", 1, "backfill")},
	{"backfill, CSV", onFile("trips.csv", 1, "backfill")},
	{"plan, per window setting", plan},
	{"init", onFile("trips.jsonl", 5, "init")},
	{"init, small", onFile("trips.jsonl", 1000, "init")},
	{"dev", onFile("trips.jsonl", 1, "dev")},
	{"dev, small", onFile("trips.jsonl", 1000, "dev")},
}

// onFile runs a command on a file with 1/share of the taxi case's events.
func onFile(name string, share int, command string) func(*bench) (cost, error) {
	return func(b *bench) (cost, error) {
		c, _, err := b.runOnFile(name, share, command)
		return c, err
	}
}

func (b *bench) runOnFile(name string, share int, args ...string) (_ cost, output []byte, _ error) {
	s, err := b.stage(taxi(max(b.events/share, 100)), 1)
	if err != nil {
		return cost{}, nil, err
	}
	defer s.close()
	s.configure(hold)
	s.err = errors.Join(s.err, s.writeFile(name))
	if args[0] != "init" {
		args = append(args, "--config", s.path("nestd.yaml"))
	}
	if args[0] == "dev" {
		args = append(args, "--out", s.path("out"))
	}
	s.launch(s.nestd, append(args, s.path(name))...)
	s.wait()
	return s.cost, s.output.Bytes(), s.err
}

func plan(b *bench) (cost, error) {
	c, output, err := b.runOnFile("trips.jsonl", 1, "plan", "--json")
	var report struct{ Windows []json.RawMessage }
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if settings := len(report.Windows); settings > 0 {
		c.events, c.bytes, c.remark = c.events*settings, c.bytes*settings, fmt.Sprint(settings, " settings")
	}
	return c, err
}

// writeFile saves the workload in the format that the name says. Its bytes count as JSON, whatever that is.
func (s *stage) writeFile(name string) error {
	file, err := os.Create(s.path(name))
	if err != nil {
		return err
	}
	var sink io.WriteCloser = file
	if strings.HasSuffix(name, ".gz") {
		defer file.Close()
		sink = gzip.NewWriter(file)
	}
	out := bufio.NewWriter(sink)
	for i := range s.workload.events {
		event := s.workload.event(i)
		s.cost.events, s.cost.bytes = s.cost.events+1, s.cost.bytes+len(event)
		if strings.HasSuffix(name, ".csv") {
			err = errors.Join(err, writeCSV(out, event, i == 0))
		} else {
			fmt.Fprintf(out, "%s\n", event)
		}
	}
	return errors.Join(err, out.Flush(), sink.Close())
}

func writeCSV(out *bufio.Writer, event []byte, header bool) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(event, &fields); err != nil {
		return err
	}
	records := [][]string{slices.Sorted(maps.Keys(fields)), nil}
	for _, name := range records[0] {
		records[1] = append(records[1], strings.Trim(strings.TrimPrefix(string(fields[name]), "null"), `"`))
	}
	if !header {
		records = records[1:]
	}
	for _, record := range records {
		if err := csv.NewWriter(out).Write(record); err != nil { // it writes straight to a bufio.Writer
			return err
		}
	}
	return nil
}
