package value

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"
)

// Form says how a Typed value is held.
type Form uint8

// The forms of a scalar. Each comment says what Typed.Bits or Typed.Bytes holds.
const (
	FormText      Form = iota // Bytes: a Token's text
	FormInt                   // Bits: an int64
	FormDouble                // Bits: a float64
	FormBytes                 // Bytes: any bytes
	FormEnum                  // Bytes: the name; Bits: the number
	FormTimestamp             // Bits: epoch microseconds
	FormDate                  // Bits: epoch days
)

// Typed is a scalar from a binary format. A column reads it as it reads its text, with two exceptions:
// an INT64 column takes an enum's number, and a BYTES column takes bytes whatever its format.
type Typed struct {
	Form  Form
	Bits  uint64
	Bytes []byte
}

// AppendText appends the text of v's Token: digits for a number, base64 for bytes, ISO 8601 for a time.
func (v Typed) AppendText(dst []byte) []byte {
	switch n := int64(v.Bits); v.Form {
	case FormInt:
		return strconv.AppendInt(dst, n, 10)
	case FormDouble:
		return appendFloatJSON(dst, math.Float64frombits(v.Bits))
	case FormBytes:
		return base64.StdEncoding.AppendEncode(dst, v.Bytes)
	case FormTimestamp:
		return time.UnixMicro(n).UTC().AppendFormat(dst, time.RFC3339Nano)
	case FormDate:
		return time.Unix(n*secondsPerDay, 0).UTC().AppendFormat(dst, time.DateOnly)
	default:
		return append(dst, v.Bytes...)
	}
}

// AppendTyped appends v's wire if the column can take v without its text. Otherwise the caller passes the text to Append.
func (p *Parser) AppendTyped(dst []byte, v Typed) (_ []byte, ok bool) {
	switch typ, n := p.spec.Type, int64(v.Bits); {
	case typ == Float64 && v.Form == FormDouble:
		return appendDouble(dst, math.Float64frombits(v.Bits)), true
	case typ == Int64 && (v.Form == FormInt || v.Form == FormEnum),
		typ == Timestamp && v.Form == FormTimestamp && n >= firstDay*microsPerDay && n < (lastDay+1)*microsPerDay,
		typ == Date && v.Form == FormDate && n >= firstDay && n <= lastDay:
		return appendInt(dst, n), true
	case typ == Bytes && v.Form == FormBytes:
		return append(dst, v.Bytes...), true
	}
	return dst, false
}
