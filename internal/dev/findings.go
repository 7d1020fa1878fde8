package dev

import (
	"bytes"
	"cmp"
	"encoding/hex"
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

// findings is what the report tells of the rows that went by, in bounded memory.
type findings struct {
	mu     sync.Mutex
	tables map[string]*tableFindings
}

type tableFindings struct {
	example example
	reasons map[string]*reason
	buried  map[files.ID]*reason // some of the dead letters, by message id
}

// example is one row, drawn by its content alone, with more chance the larger it is.
type example struct {
	layout *rows.Layout
	data   []byte
	ticket uint64
}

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
		f.tables[table] = &tableFindings{reasons: map[string]*reason{}, buried: map[files.ID]*reason{}}
	}
	return f.tables[table]
}

// tableNames lists the tables that have had rows or dead letters.
func (f *findings) tableNames() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.tables))
}

func (f *findings) note(batch warehouse.Batch) error {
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
		return t.noteLetters(batch)
	}
	for _, data := range batch.Rows {
		if ticket := xxh3.Hash(data) / uint64(len(data)+1); t.example.layout == nil || ticket < t.example.ticket {
			t.example = example{batch.Layout, bytes.Clone(data), ticket}
		}
	}
	return nil
}

func (t *tableFindings) noteLetters(batch warehouse.Batch) error {
	const maxReasons, maxBuried = 1000, 100_000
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
		if id, err := hex.AppendDecode(nil, letter.Items[idAt].Bytes); err == nil && len(id) == idSize && (r.count == 1 || len(t.buried) < maxBuried) {
			t.buried[files.ID(id)] = r
		}
	}
	return nil
}

// topReasons gives the commonest reasons, each with the first line that it applied to.
func (t *tableFindings) topReasons(n int, places *places) ([]*reason, error) {
	if len(t.buried) > 0 {
		err := places.each(func(record *files.Record) {
			if r := t.buried[record.ID]; r != nil && r.first == "" {
				r.first = record.Where()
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
