package value

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unsafe"

	"github.com/go-faster/jx"
)

// Kind is the JSON type of a Token.
type Kind uint8

// The kinds of JSON value.
const (
	KindNull Kind = iota
	KindString
	KindNumber
	KindBool
	KindObject
	KindArray
)

var kindNames = [...]string{"null", "a string", "a number", "a boolean", "an object", "an array"}

// Token is one JSON value. Text is a string's unescaped content, valid UTF-8; for other kinds, valid JSON text.
type Token struct {
	Kind Kind
	Text []byte
}

// ErrNull is returned, unwrapped, for a token that means NULL.
var ErrNull = errors.New("the value is NULL")

var (
	errBool   = errors.New("expected true, false, yes, no, 1 or 0: send one of them, or make the column STRING")
	errBase64 = errors.New("expected base64: set format: hex for hex digits, or make the column STRING")
	errHex    = errors.New("expected pairs of hex digits: remove format: hex for base64, or make the column STRING")
)

// Parser reads the values of one column. It is for one goroutine.
//
// A value's wire is its protobuf bytes without tag or length. Errors never quote the value.
type Parser struct {
	spec    Spec
	style   numberStyle
	layout  *layout // nil without a strftime format
	zone    *zone   // nil for UTC
	zones   zoneCache
	scratch []byte
	quoter  jx.Writer  // a local one would escape to the heap
	objects jx.Decoder // likewise
}

// NewParser makes a Parser for a Spec that has passed Check.
func NewParser(s Spec) *Parser {
	p := &Parser{spec: s}
	switch {
	case s.Type.Summable():
		p.style, _ = newNumberStyle(s)
	case s.Type.temporal():
		p.zone = newZone(s.Zone)
		if s.Format != "" {
			p.layout, _ = compileLayout(s.Format, s.Type)
		}
	}
	return p
}

// Append appends t's wire. On any error, ErrNull included, it returns dst at its old length.
func (p *Parser) Append(dst []byte, t Token) ([]byte, error) {
	typ := p.spec.Type
	switch {
	case t.Kind == KindNull:
		return dst, ErrNull
	case typ == String && t.Kind < KindObject:
		return append(dst, t.Text...), nil
	case typ == JSON && t.Kind == KindString:
		return p.appendQuoted(dst, t.Text), nil
	case typ == JSON:
		return appendCompact(dst, t.Text), nil
	case t.Kind == KindString:
		t.Text = trim(t.Text)
		if len(t.Text) == 0 && typ != Bytes {
			return dst, ErrNull
		}
	case !typ.takes(t.Kind):
		return dst, kindError(typ, t.Kind)
	}
	switch typ {
	case Float64:
		return p.appendFloat(dst, t)
	case Int64, Numeric, BigNumeric:
		return p.appendExact(dst, t)
	case Bool:
		return appendBool(dst, t.Text)
	case Bytes:
		return p.appendBytes(dst, t.Text)
	case Geography:
		return appendGeography(dst, t.Text)
	default:
		return p.appendTemporal(dst, t)
	}
}

// AppendJSON appends a JSON value that Append reads back to wire.
func (p *Parser) AppendJSON(dst, wire []byte) []byte {
	switch t := p.spec.Type; t {
	case String, Geography:
		return p.appendQuoted(dst, wire)
	case JSON:
		return append(dst, wire...)
	case Bytes:
		dst = append(dst, '"')
		if p.spec.Format == "hex" {
			return append(hex.AppendEncode(dst, wire), '"')
		}
		return append(base64.StdEncoding.AppendEncode(dst, wire), '"')
	case Bool:
		return strconv.AppendBool(dst, intOf(wire) != 0)
	case Int64:
		return strconv.AppendInt(dst, intOf(wire), 10)
	case Float64:
		return appendFloatJSON(dst, floatOf(wire))
	case Numeric, BigNumeric:
		return appendDecimalJSON(dst, wideOf(wire), t.scale())
	default:
		return p.appendTemporalJSON(dst, wire)
	}
}

// takes reports whether a token of kind k, other than a string, can spell a value of t.
func (t Type) takes(k Kind) bool {
	switch k {
	case KindNumber:
		return t != Bytes && t != Geography
	case KindBool:
		return t == Bool
	default:
		return k == KindObject && (t == Geography || t == Timestamp)
	}
}

func kindError(t Type, k Kind) error {
	fix := "STRING"
	switch k {
	case KindBool:
		fix = "BOOL"
	case KindObject:
		fix = "JSON, or give it fields"
	case KindArray:
		fix = "an ARRAY or JSON"
	}
	return fmt.Errorf("expected %s, got %s: make the column %s", t, kindNames[k], fix)
}

func appendBool(dst, text []byte) ([]byte, error) {
	var buf [8]byte
	switch string(foldWord(&buf, text)) {
	case "true", "t", "yes", "y", "on":
		return append(dst, 1), nil
	case "false", "f", "no", "n", "off":
		return append(dst, 0), nil
	}
	var d decimal
	var w wide
	if d.scan(text) && d.scaled(&w, 0) == cutNothing && (w == wide{} || w == wide{1} && !d.negative) {
		return append(dst, byte(w[0])), nil
	}
	return dst, errBool
}

var (
	base64Std = base64.RawStdEncoding.Strict()
	base64URL = base64.RawURLEncoding.Strict()
)

func (p *Parser) appendBytes(dst, text []byte) ([]byte, error) {
	if p.spec.Format == "hex" {
		if len(text) >= 2 && (text[0] == '0' || text[0] == '\\') && lower(text[1]) == 'x' {
			text = text[2:]
		}
		out, err := hex.AppendDecode(dst, text)
		if err != nil {
			return dst, errHex
		}
		return out, nil
	}
	alphabet := base64Std
	if bytes.IndexByte(text, '-') >= 0 || bytes.IndexByte(text, '_') >= 0 {
		alphabet = base64URL
	}
	bare := bytes.TrimRight(text, "=")
	out, err := alphabet.AppendDecode(dst, bare)
	if padding := len(text) - len(bare); err != nil || padding > 0 && padding != (3-(len(out)-len(dst))%3)%3 {
		return dst, errBase64
	}
	return out, nil
}

func appendInt(dst []byte, v int64) []byte { return binary.AppendUvarint(dst, uint64(v)) }

func intOf(wire []byte) int64 {
	v, _ := binary.Uvarint(wire)
	return int64(v)
}

func floatOf(wire []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(wire)) }

// view gives b as a string without copying it. The callee must not keep the string.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func trim(b []byte) []byte {
	if len(b) > 0 && b[0]-'!' < 94 && b[len(b)-1]-'!' < 94 {
		return b
	}
	return bytes.TrimSpace(b)
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 }

func lower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

// foldWord gives word in lower case, or nothing if it is longer than buf.
func foldWord(buf *[8]byte, word []byte) []byte {
	if len(word) > len(buf) {
		return nil
	}
	for i, c := range word {
		buf[i] = lower(c)
	}
	return buf[:len(word)]
}
