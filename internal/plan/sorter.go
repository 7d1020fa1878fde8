package plan

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"nestd/internal/files"
	"nestd/proto"
)

const runBytes = 16 << 20

// sorter orders events by time in bounded memory: it writes sorted runs to a file, and merges them for each reader.
// Events of one time keep their order.
//
// On a million events, github.com/lanrat/extsort took 2.3 times the CPU and 2.4 times the memory. It also bounds its runs
// by count, not by bytes, so large events would take any amount.
type sorter struct {
	file     *os.File
	size     int64
	runs     []int64 // where each ends
	runBytes int

	held   []byte
	places []place

	mu       sync.Mutex
	progress *files.Progress
}

type place struct {
	time       int64
	start, end int
}

// An event is stored as its id, its day, the lengths of its key and body, and those two.
const frameBytes = 8 + 4 + 4 + 4

func newSorter(path string, runBytes int) (*sorter, error) {
	file, err := os.Create(path)
	const slack = 64 << 10 // for the event that ends a run
	return &sorter{file: file, runBytes: runBytes, held: make([]byte, 0, runBytes+slack)}, err
}

func (s *sorter) close() { s.file.Close() }

func (s *sorter) add(e *proto.Event) error {
	start, order := len(s.held), binary.LittleEndian
	s.held = order.AppendUint32(order.AppendUint64(s.held, e.ID), uint32(e.Day))
	s.held = order.AppendUint32(order.AppendUint32(s.held, uint32(len(e.Key))), uint32(len(e.Body)))
	s.held = append(append(s.held, e.Key...), e.Body...)
	s.places = append(s.places, place{e.Time().UnixMicro(), start, len(s.held)})
	if len(s.held) < s.runBytes {
		return nil
	}
	return s.writeRun()
}

func (s *sorter) writeRun() error {
	slices.SortFunc(s.places, func(a, b place) int { return cmp.Or(cmp.Compare(a.time, b.time), a.start-b.start) })
	out := bufio.NewWriterSize(s.file, 256<<10)
	for _, p := range s.places {
		_, _ = out.Write(s.held[p.start:p.end]) // Flush tells
	}
	if err := out.Flush(); err != nil {
		return fmt.Errorf("keep the sample: %w; set TMPDIR to a directory with more room", err)
	}
	s.size += int64(len(s.held))
	s.runs, s.held, s.places = append(s.runs, s.size), s.held[:0], s.places[:0]
	return nil
}

// flush ends the adding.
func (s *sorter) flush() error {
	err := s.writeRun()
	s.held, s.places = nil, nil
	return err
}

// ReadAt counts what the merges read.
func (s *sorter) ReadAt(p []byte, offset int64) (int, error) {
	n, err := s.file.ReadAt(p, offset)
	if s.progress != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, _ = s.progress.Write(p[:n])
	}
	return n, err
}

// cursor is the next event of a run.
type cursor struct {
	in    *bufio.Reader
	run   int
	event proto.Event
	time  int64
	frame [frameBytes]byte
	bytes []byte
}

func (c *cursor) advance() error {
	if _, err := io.ReadFull(c.in, c.frame[:]); err != nil {
		return err
	}
	order := binary.LittleEndian
	key, body := int(order.Uint32(c.frame[12:])), int(order.Uint32(c.frame[16:]))
	c.bytes = slices.Grow(c.bytes[:0], key+body)[:key+body]
	_, err := io.ReadFull(c.in, c.bytes)
	c.event = proto.Event{ID: order.Uint64(c.frame[:]), Day: int32(order.Uint32(c.frame[8:])), Key: c.bytes[:key], Body: c.bytes[key:]}
	c.time = c.event.Time().UnixMicro()
	return err
}

// each visits the events in order. An event's bytes are valid during the call. Several may run at once.
func (s *sorter) each(visit func(*proto.Event) error) error {
	var waiting []*cursor // the next one last
	enqueue := func(c *cursor) error {
		if err := c.advance(); err == io.EOF { //nolint:errorlint // ReadFull does not wrap it
			return nil
		} else if err != nil {
			return err
		}
		at, _ := slices.BinarySearchFunc(waiting, c, func(a, b *cursor) int { return cmp.Or(cmp.Compare(b.time, a.time), b.run-a.run) })
		waiting = slices.Insert(waiting, at, c)
		return nil
	}
	start := int64(0)
	for i, end := range s.runs {
		if err := enqueue(&cursor{in: bufio.NewReaderSize(io.NewSectionReader(s, start, end-start), 32<<10), run: i}); err != nil {
			return err
		}
		start = end
	}
	for len(waiting) > 0 {
		c := waiting[len(waiting)-1]
		waiting = waiting[:len(waiting)-1]
		if err := visit(&c.event); err != nil {
			return err
		}
		if err := enqueue(c); err != nil {
			return err
		}
	}
	return nil
}
