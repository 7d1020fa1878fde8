package decode

import (
	"encoding/base64"
	"strconv"

	"github.com/go-faster/jx"

	"nestd/proto/value"
)

// DecodedAttribute marks data that has been decoded already, so that no schema applies to it again. What JSON cannot
// say is wrapped in a tag. Dead letters hold such data, so this is a stored format:
//
//	{"@enum": ["RED", 2]}   {"@bytes": "AAE="}   {"@default": 0}
const DecodedAttribute = "nestd_decoded"

// The values of DecodedAttribute. An event has left its envelope, and a message may still be one.
const DecodedEvent, decodedMessage = "event", "message"

const enumTag, bytesTag, defaultTag = "@enum", "@bytes", "@default"

// jsonWriter writes a tape's items as JSON.
type jsonWriter struct {
	jx.Writer
	tape   *Tape
	omit   func(int32) bool
	tagged bool // write the tags of DecodedAttribute
}

func (w *jsonWriter) write(i int32) {
	it := &w.tape.Items[i]
	if w.tagged && it.Implied && it.Kind != value.KindNull {
		w.RawStr(`{"` + defaultTag + `":`)
		defer w.ObjEnd()
	}
	switch {
	case it.Kind == value.KindObject:
		w.ObjStart()
		w.writeContents(i)
		w.ObjEnd()
	case it.Kind == value.KindArray:
		w.ArrStart()
		w.writeContents(i)
		w.ArrEnd()
	case it.Kind == value.KindNull:
		w.Null()
	case it.Kind != value.KindString:
		w.Raw(w.tape.Text(i))
	case w.tagged && it.form == value.FormEnum:
		w.RawStr(`{"` + enumTag + `":[`)
		w.ByteStr(it.text)
		w.Comma()
		w.Int64(int64(it.bits))
		w.RawStr("]}")
	case w.tagged && it.form == value.FormBytes:
		w.RawStr(`{"` + bytesTag + `":`)
		w.ByteStr(w.tape.Text(i))
		w.ObjEnd()
	default:
		w.ByteStr(w.tape.Text(i))
	}
}

func (w *jsonWriter) writeContents(parent int32) {
	items, start := w.tape.Items, len(w.Buf)
	for i := parent + 1; i < items[parent].End; i = items[i].End {
		if w.omit != nil && w.omit(i) {
			continue
		}
		if len(w.Buf) > start {
			w.Comma()
		}
		if items[parent].Kind == value.KindObject {
			w.ByteStr(items[i].Key)
			w.RawStr(":")
		}
		w.write(i)
	}
}

// untag appends item i of from to t, with each tag turned back into the value that it stands for.
func untag(t *Tape, key []byte, from *Tape, i int32) {
	if i > 0 && readTag(t, key, from, i) {
		return
	}
	it := &from.Items[i]
	t.Add(key, it.Kind, it.text)
	at := t.Len() - 1
	for child := i + 1; child < it.End; child = from.Items[child].End {
		untag(t, from.Items[child].Key, from, child)
	}
	t.Finish(at)
}

// readTag appends the value of item i if that is a well-formed tag.
func readTag(t *Tape, key []byte, from *Tape, i int32) bool {
	inside := from.Items[i+1 : from.Items[i].End]
	if len(inside) == 0 || inside[0].End != from.Items[i].End {
		return false
	}
	switch tag := string(inside[0].Key); {
	case tag == defaultTag:
		at := t.Len()
		untag(t, key, from, i+1)
		t.Items[at].Implied = true
		return true
	case tag == enumTag && len(inside) == 3 && inside[1].Kind == value.KindString:
		number, err := strconv.ParseInt(string(inside[2].text), 10, 64)
		if err == nil {
			t.AddEnum(key, inside[1].text, number)
		}
		return err == nil
	case tag == bytesTag && inside[0].Kind == value.KindString:
		raw, err := base64.StdEncoding.AppendDecode(t.Spare(), inside[0].text)
		if err == nil {
			t.AddBytes(key, t.Keep(raw))
		}
		return err == nil
	}
	return false
}

// AppendTagged appends item i as JSON with the tags of DecodedAttribute.
func (t *Tape) AppendTagged(dst []byte, i int32) []byte {
	w := jsonWriter{jx.Writer{Buf: dst}, t, nil, true}
	w.write(i)
	return w.Buf
}
