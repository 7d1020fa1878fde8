package ingest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"nestd/proto"
	"nestd/window"
)

// search finds which of some candidate rows a table rejects, when each request is rejected whole and need not name every
// bad row. A request is half as large as the last if that failed, and twice as large if it passed. So the bytes sent are
// a small multiple of the candidates' own, however many are bad.
type search struct {
	pending  []int // the candidates that have neither passed nor been named
	size     int   // of the next request, in rows
	rejected map[int]string
}

func newSearch(candidates int) *search {
	s := &search{size: candidates, rejected: map[int]string{}}
	for i := range candidates {
		s.pending = append(s.pending, i)
	}
	return s
}

func (s *search) done() bool { return len(s.pending) == 0 }

// step makes one request. After an error, the next step makes it again.
func (s *search) step(row func(candidate int) []byte, validate func(rows [][]byte) (map[int]string, error)) error {
	var rows [][]byte
	bytes := 0
	for _, candidate := range s.pending[:min(s.size, len(s.pending))] {
		next := row(candidate)
		bytes += len(next) + rowOverhead
		if bytes > maxRequest && len(rows) > 0 {
			break
		}
		rows = append(rows, next)
	}
	named, err := validate(rows)
	if err != nil {
		return err
	}
	if named == nil {
		s.pending, s.size = s.pending[len(rows):], 2*len(rows)
		return nil
	}
	kept := len(rows)
	for i := len(rows) - 1; i >= 0; i-- { // moves the others up, in order
		if reason, bad := named[i]; bad {
			s.rejected[s.pending[i]] = reason
		} else {
			kept--
			s.pending[kept] = s.pending[i]
		}
	}
	s.pending, s.size = s.pending[kept:], max(len(rows)/2, 2*kept, 1)
	return nil
}

// screening finds what a table would reject of one batch, without writing any of it. It searches the rows first.
// Of those that are rejected it then searches the events, one to a row, or for dead letters their wrapped forms.
type screening struct {
	batch   *window.Batch
	encoder *encoder
	layout  *proto.Layout // under which the rows were folded

	rows       *search
	suspects   *search // nil until rows is done
	candidates []window.EventIndex
}

func newScreening(b *window.Batch, e *encoder) *screening {
	return &screening{batch: b, encoder: e, layout: e.layout, rows: newSearch(len(b.Rows))}
}

var errLettersRejected = errors.New("BigQuery rejects dead letters even as plain bytes, so they stay in the state; " +
	"undo any change to the dead-letter table's columns")

// step makes at most one request, and reports whether the screening is done.
func (s *screening) step(ctx context.Context, v Validator, now time.Time) (done bool, err error) {
	e := s.encoder
	validate := func(rows [][]byte) (map[int]string, error) { return v.Validate(ctx, e.shape, rows, e.probe(now)) }
	switch {
	case !s.rows.done():
		err = s.rows.step(func(i int) []byte { return e.rows[i] }, validate)
	case !s.suspects.done():
		err = s.suspects.step(func(i int) []byte { return s.suspect(s.candidates[i], now) }, validate)
	}
	if err != nil || !s.rows.done() {
		return false, err
	}
	if s.suspects == nil {
		s.listCandidates()
	}
	if !s.suspects.done() || e.kind == rowTable {
		return s.suspects.done(), nil
	}
	if len(s.suspects.rejected) > 0 { // the table is at fault, so try the letters as they are again
		*s = *newScreening(s.batch, e)
		return false, errLettersRejected
	}
	for _, at := range s.candidates {
		e.rows[at.Row] = s.suspect(at, now)
	}
	return true, nil
}

func (s *screening) listCandidates() {
	for _, row := range slices.Sorted(maps.Keys(s.rows.rejected)) {
		for event := range s.batch.Rows[row].Events {
			s.candidates = append(s.candidates, window.EventIndex{Row: row, Event: event})
		}
	}
	s.suspects = newSearch(len(s.candidates))
}

func (s *screening) suspect(at window.EventIndex, now time.Time) []byte {
	if s.encoder.kind == deadLetterTable {
		return wrapDeadLetter(s.batch.Rows[at.Row].Events[0], now)
	}
	row, err := s.encoder.foldEvent(nil, at)
	if err != nil { // a sum that only its neighbours bring back into range; its row is halved if no other event is to blame
		return s.encoder.probe(now)
	}
	return row
}

func (s *screening) foundFault() bool { return len(s.rows.rejected) > 0 }

// revision gives what must change in a batch of rows that has been screened, or nil.
func (s *screening) revision() *revision {
	if !s.foundFault() || s.encoder.kind == deadLetterTable {
		return nil
	}
	unexplained := maps.Clone(s.rows.rejected)
	var bad []badEvent
	for i, at := range s.candidates {
		if reason, rejected := s.suspects.rejected[i]; rejected {
			bad = append(bad, badEvent{at, rejectedFor(reason)})
			delete(unexplained, at.Row)
		}
	}
	r := halve(s.batch.Rows, unexplained)
	r.bad, r.fewerRows = append(r.bad, bad...), false
	return &r
}
