package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	largeEnvelope = 1 << 20   // an envelope of this size is cut into several
	partSize      = 256 << 10 // of the events in each of those
)

// largeList finds the list of objects that is still open at the end of an object's head.
// It gives the list's path, and the offset after its opening bracket.
func largeList(head []byte) (path []string, start int) {
	const maxDepth = 4
	for len(path) < maxDepth {
		key, at, ok := unfinishedMember(head[start:])
		if !ok {
			break
		}
		path, start = append(path, key), start+at
		if inside := bytes.TrimLeft(head[start+1:], jsonSpace); head[start] == '[' && bytes.HasPrefix(inside, []byte("{")) {
			return path, start + 1
		}
	}
	return nil, 0
}

// unfinishedMember gives the key, and the offset of the value, of the member in which an object's text ends.
func unfinishedMember(object []byte) (key string, at int, ok bool) {
	d := json.NewDecoder(bytes.NewReader(object))
	if open, err := d.Token(); err != nil || open != json.Delim('{') {
		return "", 0, false
	}
	for d.More() {
		name, err := d.Token()
		if err != nil {
			break
		}
		rest := bytes.TrimLeft(object[d.InputOffset():], jsonSpace+":")
		if err := d.Decode(new(json.RawMessage)); err != nil {
			key, ok = name.(string)
			return key, len(object) - len(rest), ok && len(rest) > 0 && errors.Is(err, io.ErrUnexpectedEOF)
		}
	}
	return "", 0, false
}

// envelopeParts gives a large envelope as several small ones, each with all of its other fields. The events wait in a
// temporary file, because some of those fields may come after them.
type envelopeParts struct {
	before, after []byte // the envelope's text around its events
	line          int64
	events        *TempFile
	sizes         []int // of each part's events in the file
	offset        int64
	part          []byte
}

// splitEnvelope consumes the object at the start of text, whose list of events opens at start.
func splitEnvelope(text *window, start int) (*envelopeParts, error) {
	file, err := NewTempFile()
	if err != nil {
		return nil, err
	}
	e := &envelopeParts{line: text.line, events: file}
	if err := e.read(&lookahead{text: text}, int64(start)); err != nil {
		e.close()
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errOpenArray
		}
		return nil, fmt.Errorf("read the list of events: %w", err)
	}
	return e, nil
}

func (e *envelopeParts) read(in *lookahead, start int64) error {
	d := json.NewDecoder(in)
	d.UseNumber()
	depth := 0
	skipToken := func() error {
		token, err := d.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		return err
	}
	for d.InputOffset() < start {
		if err := skipToken(); err != nil {
			return err
		}
	}
	e.before = bytes.Clone(in.takeUpTo(start))
	if err := e.readEvents(d, in); err != nil {
		return err
	}
	for depth > 0 {
		if err := skipToken(); err != nil {
			return err
		}
	}
	e.after = bytes.Clone(in.takeUpTo(d.InputOffset()))
	return nil
}

func (e *envelopeParts) readEvents(d *json.Decoder, in *lookahead) error {
	var event json.RawMessage
	var part []byte
	for d.More() {
		if err := d.Decode(&event); err != nil {
			return err
		}
		in.takeUpTo(d.InputOffset())
		if len(part) > 0 {
			part = append(part, ',')
		}
		part = append(part, event...)
		if len(part) >= partSize || !d.More() {
			if _, err := e.events.Write(part); err != nil {
				return err
			}
			e.sizes, part = append(e.sizes, len(part)), part[:0]
		}
	}
	return nil
}

func (e *envelopeParts) next(record *Record) error {
	if len(e.sizes) == 0 {
		return io.EOF
	}
	size := e.sizes[0]
	e.part = append(append(e.part[:0], e.before...), make([]byte, size)...)
	if _, err := e.events.ReadAt(e.part[len(e.before):], e.offset); err != nil {
		return err
	}
	e.part, e.sizes, e.offset = append(e.part, e.after...), e.sizes[1:], e.offset+int64(size)
	record.Data, record.Line = e.part, e.line
	return nil
}

func (e *envelopeParts) close() { e.events.Discard() }
