package decode

import (
	"bytes"
)

var byteOrderMark, newline = []byte("\uFEFF"), []byte("\n")

// splitter cuts a JSON message into its events, good or bad. A message that is not valid as a whole is judged line
// by line, so that a broken line does not affect the others. It parses each event as it finds it, which takes about
// half the time of having a library find the events first: see BenchmarkBatch.
type splitter struct {
	rest     []byte // not looked at yet
	byLine   bool   // rest is not valid as a whole
	sequence sequence
	parts    int // found so far
	objects  int // how many of those are valid JSON objects
}

func (s *splitter) reset(text []byte) {
	s.rest, s.byLine, s.parts, s.objects = text, false, 0, 0
	if len(s.sequence.ahead.Items)+len(s.sequence.parts) > 0 {
		s.sequence.clear()
	}
}

// first starts on a message, and is otherwise like next. If the message has to be judged whole, because no part of it
// is an object or it has too many, the part has an error and no text.
func (s *splitter) first(t *Tape, text []byte) (part, bool) {
	text = bytes.TrimPrefix(text, byteOrderMark)
	s.reset(text)
	p, ok := s.next(t)
	mayBeTooMany := len(text) > MaxMessageEvents && bytes.Count(text, []byte("{"))+bytes.Count(text, newline) > MaxMessageEvents
	if s.objects > 0 && s.parts <= MaxMessageEvents && !mayBeTooMany {
		return p, ok
	}
	for ok && len(s.rest) > 0 && (s.objects == 0 || mayBeTooMany) {
		s.sequence.clear()
		_, ok = s.next(t)
	}
	var err *Error
	switch emptyList := s.parts == 0 && bytes.ContainsRune(text, '['); {
	case s.objects == 0 && !emptyList:
		err = t.ReadJSON(text)
	case s.parts > MaxMessageEvents:
		err = errTooManyEvents
	default:
		s.reset(text)
		return s.next(t)
	}
	s.reset(nil)
	return part{err: err}, true
}

// next puts the next part on t. It returns false when there is none.
func (s *splitter) next(t *Tape) (part, bool) {
	for {
		t.Reset()
		if p, ok := s.sequence.next(t); ok {
			return p, true
		}
		if len(s.rest) == 0 {
			return part{}, false
		}
		if p, ok := s.readLine(t); ok {
			return p, true
		}
	}
}

// readLine takes at least a line from the rest. It gives a part, or else may have loaded the sequence.
func (s *splitter) readLine(t *Tape) (part, bool) {
	rest := s.rest
	line, after, _ := bytes.Cut(rest, newline)
	line, s.rest = trim(bytes.TrimPrefix(line, byteOrderMark)), after
	if len(line) == 0 {
		return part{}, false
	}
	limit := MaxMessageEvents - s.parts
	values, objects, valid := 1, 1, true
	alone := line[0] == '{' && t.ReadJSON(line) == nil // the usual case, which is an event whatever follows
	if !alone {
		values, objects, valid = s.loadSequence(t, rest, line, limit)
	}
	s.parts, s.objects = s.parts+values, s.objects+objects
	switch {
	case values > limit:
		s.rest = nil
		s.sequence.clear()
		return part{rest, errTooManyEvents}, true
	case !valid:
		return part{line, t.ReadJSON(line)}, true
	}
	return part{text: line}, alone
}

// loadSequence loads all the rest if that is valid, or else its first line. A line that is not valid counts as one value.
func (s *splitter) loadSequence(t *Tape, rest, line []byte, limit int) (values, objects int, valid bool) {
	if !s.byLine && len(trim(s.rest)) > 0 {
		values, objects, valid = s.sequence.load(rest, limit, t)
		if valid {
			s.rest = nil
			return values, objects, true
		}
		s.byLine = true
	}
	values, objects, valid = s.sequence.load(line, limit, t)
	if !valid {
		values = 1
	}
	return values, objects, valid
}

func trim(text []byte) []byte {
	text = text[skipSpace(text, 0):]
	for len(text) > 0 && skipSpace(text, len(text)-1) == len(text) {
		text = text[:len(text)-1]
	}
	return text
}
