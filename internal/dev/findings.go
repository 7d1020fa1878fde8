package dev

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"nestd/internal/files"
	"nestd/internal/local/rows"
	"nestd/internal/local/warehouse"
	"nestd/proto/spec"
)

// findings collects an example row and the reasons of dead letters for each table, in bounded memory.
type findings struct {
	mu     sync.Mutex
	tables map[string]*tableFindings
}

// tableFindings is what has been found in one table and its dead letters.
type tableFindings struct {
	example   example
	reasons   map[string]*reason
	byMessage map[uint64][]*reason // of some of the dead letters, by a hash of the message id
}

// example is the row that the report shows: the one of lowest rank. A rank is a hash of the row divided by its size,
// so every run picks the same row, and likely a large one.
type example struct {
	layout *rows.Layout
	data   []byte
	rank   uint64
}

// reason counts the dead letters that give one reason.
type reason struct {
	text  string
	count int64
	first string // FILE:LINE, if the event came from a file
}

func (f *findings) of(table string) *tableFindings {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables == nil {
		f.tables = map[string]*tableFindings{}
	}
	if f.tables[table] == nil {
		f.tables[table] = &tableFindings{reasons: map[string]*reason{}, byMessage: map[uint64][]*reason{}}
	}
	return f.tables[table]
}

// tableNames lists the tables that have had rows or dead letters.
func (f *findings) tableNames() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.tables))
}

func (f *findings) add(batch warehouse.Batch) error {
	table, schema := batch.Table, batch.Layout.Schema
	day := rows.Find(schema, batch.Partition)
	dead := day >= 0 && schema.Fields[day].Type == rows.Timestamp // rows are partitioned by a DATE
	if dead {
		table = strings.TrimSuffix(table, spec.DeadSuffix)
	}
	t := f.of(table)
	f.mu.Lock()
	defer f.mu.Unlock()
	if dead {
		return t.addDeadLetters(batch)
	}
	for _, data := range batch.Rows {
		if rank := xxh3.Hash(data) / uint64(len(data)+1); t.example.layout == nil || rank < t.example.rank {
			t.example = example{batch.Layout, bytes.Clone(data), rank}
		}
	}
	return nil
}

func (t *tableFindings) addDeadLetters(batch warehouse.Batch) error {
	const maxReasons, maxMessages = 1000, 100_000
	textAt, idAt := rows.Find(batch.Layout.Schema, "reason"), rows.Find(batch.Layout.Schema, "message_id")
	var letter rows.Value
	for _, data := range batch.Rows {
		if err := batch.Layout.Decode(data, &letter); err != nil {
			return err
		}
		text := letter.Items[textAt].Bytes
		r := t.reasons[string(text)]
		if r == nil && len(t.reasons) == maxReasons {
			continue
		} else if r == nil {
			r = &reason{text: string(text)}
			t.reasons[r.text] = r
		}
		r.count++
		message := xxh3.Hash(letter.Items[idAt].Bytes)
		if (r.count == 1 || len(t.byMessage) < maxMessages) && !slices.Contains(t.byMessage[message], r) {
			t.byMessage[message] = append(t.byMessage[message], r)
		}
	}
	return nil
}

// topReasons gives the commonest reasons, each with the first line that it applied to.
func (t *tableFindings) topReasons(n int, places *places) ([]*reason, error) {
	if len(t.byMessage) > 0 {
		err := places.each(func(message uint64, record *files.Record) {
			for _, r := range t.byMessage[message] {
				r.first = cmp.Or(r.first, record.Where())
			}
		})
		if err != nil {
			return nil, err
		}
	}
	all := slices.SortedFunc(maps.Values(t.reasons), func(a, b *reason) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.text, b.text))
	})
	return all[:min(n, len(all))], nil
}
