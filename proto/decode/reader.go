package decode

import (
	"bytes"

	"nestd/proto/value"
)

var emptyObject = []byte("{}")

// format says how a message's data is encoded.
type format struct {
	schema   Schema // nil for JSON
	encoding string // BINARY or JSON if the message says so
	tagged   bool   // JSON with the tags of DecodedAttribute
}

// reader gives the objects of one message, whatever its format. It does not look into envelopes.
type reader struct {
	format
	message  *Message
	started  bool
	expander expander
	splitter splitter
	object   Tape // a JSON object that has yet to be read under its schema
}

func (r *reader) open(m *Message, f format) {
	r.message, r.format, r.started = m, f, false
}

// typed reports whether the message may have values that plain JSON cannot hold.
func (r *reader) typed() bool { return r.schema != nil || r.tagged }

// next puts the next object on t. It returns false when there is none.
func (r *reader) next(t *Tape) (part, bool) {
	if r.message == nil {
		return part{}, false
	}
	if !r.started {
		r.started = true
		return r.first(t)
	}
	p, ok := r.splitter.next(r.jsonTape(t))
	return r.convert(t, p, ok)
}

func (r *reader) first(t *Tape) (part, bool) {
	whole := r.message.Data
	r.splitter.reset(nil)
	data, err := r.expander.expand(whole)
	switch {
	case err != nil:
		if r.schema != nil && r.readBinary(t, whole) == nil { // it began like gzip or zstd by chance
			return part{text: whole}, true
		}
		return part{whole, err}, true
	case len(whole) == 0 && len(r.message.Attributes) > 0:
		if r.schema == nil || r.readBinary(t, nil) != nil {
			t.Reset()
			t.Begin(nil, value.KindObject)
		}
		return part{text: emptyObject}, true
	case r.schema == nil || r.encoding == "JSON":
		return r.firstJSON(t, data)
	case r.encoding == "BINARY":
		return part{whole, r.readBinary(t, data)}, true
	}
	return r.firstEither(t, data)
}

// firstEither reads a message that does not say which of its schema's encodings it has. Some data is valid in both:
// a Protobuf message whose one field holds JSON, for one, is JSON after white space.
func (r *reader) firstEither(t *Tape, data []byte) (part, bool) {
	text := trim(bytes.TrimPrefix(data, byteOrderMark))
	opens := len(text) > 0 && (text[0] == '{' || text[0] == '[')
	jsonFirst := opens && data[0] == text[0] && (text[len(text)-1] == '}' || text[len(text)-1] == ']')
	if !jsonFirst {
		if err := r.readBinary(t, data); err == nil || !opens {
			return part{r.message.Data, err}, true
		}
	}
	p, ok := r.firstJSON(t, data)
	if p.err != nil && r.splitter.objects == 0 {
		if err := r.readBinary(t, data); err == nil || !bytes.HasPrefix(text, []byte(`{"`)) && p.err.Cause == BadJSON {
			p.err = err
		}
	}
	return p, ok
}

func (r *reader) firstJSON(t *Tape, data []byte) (part, bool) {
	whole := r.message.Data
	p, ok := r.splitter.first(r.jsonTape(t), data)
	switch refused := ok && p.text == nil; {
	case refused && r.encoding == "BINARY":
		return part{whole, errNoSchema}, true
	case refused:
		return part{whole, p.err}, true
	case len(data) == len(whole) && len(p.text) == len(trim(whole)):
		p.text = whole
	}
	return r.convert(t, p, ok)
}

func (r *reader) readBinary(t *Tape, data []byte) *Error {
	t.Reset()
	return checkSize(t, r.schema.ReadBinary(t, data))
}

// checkSize passes on a schema's error, or refuses an event that a few bytes and long names have made huge.
func checkSize(t *Tape, err *Error) *Error {
	const fewItems = 200 // Pub/Sub's largest definition, this many times, is within the limit
	if err == nil && len(t.Items) > fewItems && size(t.Items) > MaxExpandedBytes {
		return errNames
	}
	return err
}

// jsonTape gives the tape to parse JSON onto, if the result is to end up on t.
func (r *reader) jsonTape(t *Tape) *Tape {
	if r.typed() {
		return &r.object
	}
	return t
}

// convert moves an object from jsonTape to t.
func (r *reader) convert(t *Tape, p part, ok bool) (part, bool) {
	if !ok || p.err != nil || !r.typed() {
		return p, ok
	}
	t.Reset()
	if r.tagged {
		untag(t, nil, &r.object, 0)
	} else {
		p.err = checkSize(t, r.schema.ReadJSON(t, &r.object))
	}
	return p, true
}
