package bucket

import (
	"container/list"
	"slices"
	"sync"
)

// The sizes of one read of a table. The smallest also holds a table's index, which is at its end.
const (
	minSpan = 64 << 10
	maxSpan = 8 << 20
)

// cache holds the most recently used spans of tables, and decides what to read ahead.
//
// A sweep merges many tables, each in order. When it has read half of a span, the next is asked for, so
// all tables are being fetched at once. A table's spans are sized by its share of the recent reads: one table that is
// read alone gets megabytes at a time, and hundreds that are read together still fit.
type cache struct {
	capacity int64

	mu     sync.Mutex
	tables map[tableID][]*span // in order of offset; they do not overlap
	recent list.List           // of *span, the most recently used first
	held   int64
	asked  int64 // bytes of all spans so far
}

// span is consecutive bytes of a table.
type span struct {
	table        table
	offset, size int64

	ready chan struct{} // closed once data or err is set
	data  []byte
	err   error

	element   *list.Element // nil once evicted
	askedAt   int64         // the cache's count of bytes before this span
	readAhead bool          // it was asked for because the span before it was being read
	halfRead  bool
}

func (s *span) end() int64 { return s.offset + s.size }

func newCache(capacity int64) *cache {
	return &cache{capacity: capacity, tables: map[tableID][]*span{}}
}

// lookUp returns the span that has a byte, for a read of length bytes, and the new spans that the caller must fill.
func (c *cache) lookUp(t table, offset, length int64) (s *span, toFill []*span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s = c.find(t, offset)
	if s == nil {
		start := offset
		if tail := max(t.size-minSpan, 0); offset > tail && c.isFree(t, tail, offset) {
			start = tail // the footer is read first, then what precedes it
		}
		s = c.reserve(t, start, max(length, minSpan))
		toFill = append(toFill, s)
	}
	c.recent.MoveToFront(s.element)
	inOrder := s.readAhead || offset > s.offset // and not a seek that happens to fill half of a new span
	if inOrder && !s.halfRead && offset+length > s.offset+s.size/2 {
		s.halfRead = true
		toFill = append(toFill, c.advance(s)...)
	}
	return s, toFill
}

// advance makes the span before one the first to be evicted, and reserves the span after it if that is missing.
func (c *cache) advance(s *span) (toFill []*span) {
	// A table that is read in order has two spans at a time. The rest of the cache is for indexes, and for error.
	const spansPerCache = 3
	if before := c.find(s.table, s.offset-1); before != nil {
		c.recent.MoveToBack(before.element)
	}
	if s.end() == s.table.size || c.find(s.table, s.end()) != nil {
		return nil
	}
	share := float64(s.size) / float64(c.asked-s.askedAt)
	fair := int64(share * float64(c.capacity) / spansPerCache)
	size := min((s.size+fair)/2, 2*s.size, maxSpan) // one measure of the share is rough
	next := c.reserve(s.table, s.end(), max(size, minSpan))
	next.readAhead = true
	return []*span{next}
}

// reserveEnds returns new spans, which the caller must fill, for a table's index and for its first bytes.
func (c *cache) reserveEnds(t table, headSize int64) (toFill []*span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tail := t.size - minSpan; tail > headSize && c.find(t, tail) == nil {
		toFill = append(toFill, c.reserve(t, tail, minSpan))
	}
	if t.size > 0 && c.find(t, 0) == nil {
		if t.size <= headSize+minSpan {
			headSize = t.size
		}
		toFill = append(toFill, c.reserve(t, 0, headSize))
	}
	return toFill
}

// fill gives a span its outcome. One that failed leaves the cache.
func (c *cache) fill(s *span, data []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.data, s.err = data, err
	if err != nil && s.element != nil {
		c.evict(s)
	}
	close(s.ready)
}

// evictIf evicts every span for which unwanted returns true.
func (c *cache) evictIf(unwanted func(*span) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.recent.Front(); e != nil; {
		s := e.Value.(*span)
		e = e.Next()
		if unwanted(s) {
			c.evict(s)
		}
	}
}

// search gives the index of the table's first span that ends after offset.
func (c *cache) search(t table, offset int64) int {
	i, _ := slices.BinarySearchFunc(c.tables[t.id], offset, func(s *span, offset int64) int {
		if s.end() <= offset {
			return -1
		}
		return 1
	})
	return i
}

func (c *cache) find(t table, offset int64) *span {
	if spans, i := c.tables[t.id], c.search(t, offset); i < len(spans) && spans[i].offset <= offset {
		return spans[i]
	}
	return nil
}

func (c *cache) isFree(t table, from, to int64) bool { return c.search(t, from) == c.search(t, to) }

// reserve adds a span at an offset that no span has. It ends early at the next span, or at the table's end.
func (c *cache) reserve(t table, offset, size int64) *span {
	spans, i, end := c.tables[t.id], c.search(t, offset), min(offset+size, t.size)
	if i < len(spans) {
		end = min(end, spans[i].offset)
	}
	s := &span{table: t, offset: offset, size: end - offset, ready: make(chan struct{}), askedAt: c.asked}
	c.tables[t.id], s.element = slices.Insert(spans, i, s), c.recent.PushFront(s)
	c.held, c.asked = c.held+s.size, c.asked+s.size
	for c.held > c.capacity && c.recent.Len() > 2 { // one look-up adds up to two
		c.evict(c.recent.Back().Value.(*span))
	}
	return s
}

func (c *cache) evict(s *span) {
	id, i := s.table.id, c.search(s.table, s.offset)
	c.tables[id] = slices.Delete(c.tables[id], i, i+1)
	if len(c.tables[id]) == 0 {
		delete(c.tables, id)
	}
	c.recent.Remove(s.element)
	s.element, c.held = nil, c.held-s.size
}
