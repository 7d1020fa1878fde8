package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

const tablePrefix = "tables/"

// tableID names a table's object. Epoch is the slot of its writer's fence, so no name is ever used twice.
type tableID struct {
	Epoch  int64 `json:"epoch"`
	Number int64 `json:"number"`
}

func (id tableID) name() string { return fmt.Sprintf("%s%016d-%08d", tablePrefix, id.Epoch, id.Number) }

func parseTableID(name string) (id tableID, ok bool) {
	_, err := fmt.Sscanf(name, tablePrefix+"%d-%d", &id.Epoch, &id.Number)
	return id, err == nil && name == id.name()
}

// compare orders tables by when they were begun.
func (id tableID) compare(other tableID) int {
	return cmp.Or(cmp.Compare(id.Epoch, other.Epoch), cmp.Compare(id.Number, other.Number))
}

// table is an uploaded table.
type table struct {
	id   tableID
	size int64
}

// tableStore uploads a volume's tables, and reads them through a cache.
type tableStore struct {
	ctx      context.Context // the volume's
	client   client
	cache    *cache
	readOnly bool
	// fail ends the volume, and returns why it has ended.
	fail func(error) error
}

// upload reports whether the table is now in the bucket.
func (s *tableStore) upload(id tableID, content [][]byte) bool {
	if s.readOnly {
		return false
	}
	err := s.client.put(s.ctx, id.name(), 0, content...)
	if err != nil && !errors.Is(err, ErrConflict) { // only this writer uses the name, so a conflict is its own earlier attempt
		return false
	}
	// Pebble reads a new table's index at once, and its first keys at the next sweep.
	t := table{id, totalSize(content)}
	headSize := int64(minSpan)
	if t.size <= 8*minSpan {
		headSize = t.size
	}
	for _, sp := range s.cache.reserveEnds(t, headSize) {
		s.cache.fill(sp, bytes.Join(section(content, sp.offset, sp.size), nil), nil)
	}
	return true
}

// read fills p from offset, which must be within the table.
func (s *tableStore) read(t table, p []byte, offset int64) error {
	for len(p) > 0 {
		sp, toFetch := s.cache.lookUp(t, offset, int64(len(p)))
		for _, missing := range toFetch {
			go s.fetch(missing)
		}
		<-sp.ready
		if sp.err != nil {
			return s.fail(sp.err)
		}
		n := copy(p, sp.data[offset-sp.offset:])
		p, offset = p[n:], offset+int64(n)
	}
	return nil
}

func (s *tableStore) fetch(sp *span) {
	data, err := s.client.getExactly(s.ctx, sp.table.id.name(), sp.offset, sp.size)
	s.cache.fill(sp, data, err)
}

// warm starts reading both ends of the newest tables, many at a time. Opening a store reads the index and the first
// keys of each table that has not been compacted, and Pebble would ask for them one after another.
func (s *tableStore) warm(entries map[string]fileEntry) {
	var tables []table
	for _, e := range entries {
		if e.Table != (tableID{}) {
			tables = append(tables, table{e.Table, e.Size})
		}
	}
	slices.SortFunc(tables, func(a, b table) int { return b.id.compare(a.id) })
	tables = tables[:min(int64(len(tables)), s.cache.capacity/(3*minSpan))]
	turns := make(chan struct{}, parallelReads)
	for _, t := range tables {
		headSize := min(max(s.cache.capacity/3/int64(len(tables)), minSpan), 1<<20)
		for _, sp := range s.cache.reserveEnds(t, headSize) {
			go func() {
				turns <- struct{}{}
				s.fetch(sp)
				<-turns
			}()
		}
	}
}
