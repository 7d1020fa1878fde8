package decode

import (
	"strings"

	jxerrors "github.com/go-faster/errors"
	"github.com/go-faster/jx"

	"nestd/proto/value"
)

// jx would record a stack frame at each level of each broken message, for errors that nobody reads.
func init() { jxerrors.DisableTrace() }

// part is a stretch of a message that is an event, or else has an error.
type part struct {
	text []byte
	err  *Error
}

// cursor walks JSON values that stand one after another, with the elements of a list in the list's place.
type cursor struct {
	text   []byte
	at     int
	inList bool
}

// seek moves to the start of the next value. It returns false at the end of the text, or with at set to bad.
func (c *cursor) seek() bool {
	for {
		c.at = skipSpace(c.text, c.at)
		switch next := byteAt(c.text, c.at); {
		case c.inList && next == ',':
			c.at = skipSpace(c.text, c.at+1)
			return true
		case c.inList && next == ']':
			c.at, c.inList = c.at+1, false
		case c.inList:
			c.at = bad
			return false
		case next == '[':
			c.at, c.inList = skipSpace(c.text, c.at+1), true
			if byteAt(c.text, c.at) != ']' {
				return true
			}
		default:
			return c.at < len(c.text)
		}
	}
}

// next appends the next value to t. It returns false at the end of the text, or with at set to bad.
func (c *cursor) next(t *Tape) (part, bool) {
	if !c.seek() {
		return part{}, false
	}
	start, root := c.at, t.Len()
	end, err := t.readValue(c.text, start)
	switch {
	case err == nil:
		err = checkEvent(t.Items[root].Kind, c.text[start:end])
	case err.Cause == OverLimit: // only this value is refused, so find its end
		if raw, invalid := jx.DecodeBytes(c.text[start:]).Raw(); invalid == nil {
			end = start + len(raw)
		}
	}
	if end != bad && t.Items[root].Kind == value.KindNumber && end < len(c.text) && strings.IndexByte(" \t\r\n,]", c.text[end]) < 0 {
		end = bad // the number is the start of something else, such as 2026-04-01
	}
	c.at = end
	if end == bad {
		return part{}, false
	}
	return part{c.text[start:end], err}, true
}

// aheadItems is how much of a sequence is kept from checking it: 2 MiB, or about a thousand ordinary events.
const aheadItems = 1 << 15

// sequence gives out the values of a text once all of it has proved valid. It keeps the first of them from that
// check, so that only the tail of a long text is parsed twice.
type sequence struct {
	ahead  Tape
	parts  []part // those that are in ahead
	served int    // how many of them have been given out
	root   int32  // where the next one is in ahead
	tail   cursor
}

// clear leaves nothing to give out.
func (s *sequence) clear() {
	s.ahead.Reset()
	clear(s.parts)
	s.parts, s.served, s.root, s.tail = s.parts[:0], 0, 0, cursor{}
}

// load checks text, using scratch, and counts its values and the objects among them. It stops early, with valid true,
// when there are more than limit values.
func (s *sequence) load(text []byte, limit int, scratch *Tape) (values, objects int, valid bool) {
	s.clear()
	c := cursor{text: text}
	for values <= limit {
		t, root := &s.ahead, s.ahead.Len()
		keep := int(root)+len(s.parts) < aheadItems
		if !keep {
			t = scratch
			t.Reset()
		}
		p, ok := c.next(t)
		if !ok {
			break
		}
		if keep {
			s.parts, s.tail = append(s.parts, p), c
		}
		if keep && p.err != nil {
			t.Items = t.Items[:root]
		}
		values++
		if p.text[0] == '{' {
			objects++
		}
	}
	if c.at == bad {
		s.clear()
		return 0, 0, false
	}
	return values, objects, true
}

// next puts the next value on t, which is empty.
func (s *sequence) next(t *Tape) (part, bool) {
	if s.served == len(s.parts) {
		return s.tail.next(t)
	}
	p := s.parts[s.served]
	s.served++
	if p.err == nil {
		t.Copy(nil, &s.ahead, s.root)
		s.root = s.ahead.Items[s.root].End
	}
	return p, true
}
