package decode

import (
	"unicode/utf8"

	"github.com/go-faster/jx"

	"nestd/proto/value"
)

var (
	errNotJSON   = &Error{BadJSON, "not valid JSON; look for NaN, single quotes or a stray comma, and send an object, a sequence of objects or an array of them"}
	errNotObject = &Error{BadJSON, "not a JSON object; send an object, a sequence of objects or an array of them"}
	errNotUTF8   = &Error{BadJSON, "not valid UTF-8; encode the message as UTF-8 JSON"}
)

// ReadJSON fills the tape from text, which must be exactly one JSON object.
func (t *Tape) ReadJSON(text []byte) *Error {
	t.Reset()
	end, err := t.readValue(text, skipSpace(text, 0))
	switch {
	case err != nil:
		return err
	case skipSpace(text, end) < len(text):
		return errNotJSON
	}
	return checkEvent(t.Items[0].Kind, text)
}

// checkEvent says why a valid JSON value is not an event, if it is not.
func checkEvent(kind value.Kind, text []byte) *Error {
	switch {
	case kind != value.KindObject:
		return errNotObject
	case !utf8.Valid(text):
		return errNotUTF8
	}
	return nil
}

// readValue appends the JSON value that starts at s[i], and returns where it ends.
func (t *Tape) readValue(s []byte, i int) (end int, err *Error) {
	p := jsonParser{t, len(t.Items) + MaxValues, errNotJSON}
	end = p.read(s, i, nil, 0)
	if end == bad {
		return bad, p.err
	}
	return end, nil
}

// jsonParser puts one JSON value on a tape. It finds the tokens itself, in under half the time that a library's
// calls for each take, and leaves escapes to one.
type jsonParser struct {
	tape      *Tape
	lastIndex int    // the highest that an item of the value may have
	err       *Error // why reading stopped
}

func (p *jsonParser) read(s []byte, i int, key []byte, depth int) (end int) {
	if len(p.tape.Items) > p.lastIndex {
		p.err = ErrTooManyValues
		return bad
	}
	var kind value.Kind
	var text []byte
	switch byteAt(s, i) {
	case '"':
		kind = value.KindString
		text, end = p.readString(s, i)
	case 'n':
		end = literalEnd(s, i, "null")
	case 't':
		kind, end = value.KindBool, literalEnd(s, i, "true")
	case 'f':
		kind, end = value.KindBool, literalEnd(s, i, "false")
	case '{':
		return p.readContainer(s, i, p.tape.Begin(key, value.KindObject), '}', depth+1)
	case '[':
		return p.readContainer(s, i, p.tape.Begin(key, value.KindArray), ']', depth+1)
	default:
		kind, end = value.KindNumber, numberEnd(s, i)
	}
	if kind != value.KindString && end != bad {
		text = s[i:end]
	}
	p.tape.Add(key, kind, text)
	return end
}

func (p *jsonParser) readContainer(s []byte, i int, at int32, closer byte, depth int) (end int) {
	if depth > MaxDepth {
		p.err = ErrTooDeep
		return bad
	}
	i = skipSpace(s, i+1)
	for more := byteAt(s, i) != closer; more; {
		var key []byte
		if closer == '}' {
			key, i = p.readString(s, i)
			if i == bad {
				return bad
			}
			i = skipSpace(s, i)
			if byteAt(s, i) != ':' {
				return bad
			}
			i = skipSpace(s, i+1)
		}
		i = p.read(s, i, key, depth)
		if i == bad {
			return bad
		}
		i = skipSpace(s, i)
		more = byteAt(s, i) == ','
		if more {
			i = skipSpace(s, i+1)
		} else if byteAt(s, i) != closer {
			return bad
		}
	}
	p.tape.Finish(at)
	return i + 1
}

func (p *jsonParser) readString(s []byte, i int) (content []byte, end int) {
	if byteAt(s, i) != '"' {
		return nil, bad
	}
	end = plainEnd(s, i+1)
	if byteAt(s, end) == '"' {
		return s[i+1 : end], end + 1
	}
	for byteAt(s, end) == '\\' && end+2 <= len(s) {
		end = plainEnd(s, end+2)
	}
	if byteAt(s, end) != '"' {
		return nil, bad
	}
	var d jx.Decoder
	d.ResetBytes(s[i : end+1])
	t := p.tape
	texts, err := d.StrAppend(t.texts)
	if err != nil {
		return nil, bad
	}
	content, t.texts = texts[len(t.texts):], texts
	return content, end + 1
}
