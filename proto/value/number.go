package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

var (
	errNumber   = errors.New("expected a number: list words that mean NULL under nulls, or make the column STRING")
	errFraction = errors.New("expected a whole number, got a fraction: make the column NUMERIC or FLOAT64")
)

func rangeError(t Type) error {
	fix := "STRING"
	switch t {
	case Int64:
		fix = "NUMERIC or STRING"
	case Numeric:
		fix = "BIGNUMERIC or FLOAT64"
	case BigNumeric:
		fix = "FLOAT64 or STRING"
	}
	return fmt.Errorf("expected a number within the range of %s: make the column %s", t, fix)
}

// scale counts the digits that t keeps after the point.
func (t Type) scale() int {
	switch t {
	case Numeric:
		return 9
	case BigNumeric:
		return 38
	default:
		return 0
	}
}

// readNumber reads t into d, and gives its text in the plain spelling.
func (p *Parser) readNumber(d *decimal, t Token) ([]byte, error) {
	if (t.Kind == KindNumber || p.style.mark != ',') && d.scan(t.Text) {
		return t.Text, nil
	}
	plain, err := p.style.appendPlain(p.scratch[:0], t.Text)
	if err != nil {
		return nil, err
	}
	p.scratch = plain
	if !d.scan(plain) {
		return nil, errNumber
	}
	return plain, nil
}

// appendExact reads an INT64, NUMERIC or BIGNUMERIC.
func (p *Parser) appendExact(dst []byte, t Token) ([]byte, error) {
	var d decimal
	if _, err := p.readNumber(&d, t); err != nil {
		return dst, err
	}
	var w wide
	typ := p.spec.Type
	switch left := d.scaled(&w, typ.scale()); {
	case left == cutNothing:
	case left == cutOverflow:
		return dst, rangeError(typ)
	case typ == Int64:
		return dst, errFraction
	case left == cutHalfOrMore:
		w.add(&wide{1})
	}
	if d.negative {
		w.negate()
	}
	dst, fits := w.appendAs(dst, typ)
	if !fits {
		return dst, rangeError(typ)
	}
	return dst, nil
}

// maxFloatText is a length below which strconv's own limits on digits and exponents cannot change a result.
const maxFloatText = 700

func (p *Parser) appendFloat(dst []byte, t Token) ([]byte, error) {
	text := t.Text
	if t.Kind == KindNumber {
		if f, ok := shortFloat(text); ok {
			return appendDouble(dst, f), nil
		}
	}
	if t.Kind == KindString || len(text) > maxFloatText {
		if f, ok := namedFloat(text); ok {
			return appendDouble(dst, f), nil
		}
		var d decimal
		var err error
		if text, err = p.readNumber(&d, t); err != nil {
			return dst, err
		}
		if len(text) > maxFloatText {
			sign := ""
			if d.negative {
				sign = "-"
			}
			text = fmt.Appendf(nil, "%s0.%s%se%d", sign, string(d.whole), string(d.fraction), d.point)
		}
	}
	f, err := strconv.ParseFloat(view(text), 64)
	if err != nil {
		return dst, rangeError(Float64)
	}
	return appendDouble(dst, f), nil
}

// shortFloat reads a JSON number of up to 15 characters that has no exponent, as most are. Its digits and its power of ten
// are then exact as floats, so one division rounds correctly. strconv does the same, after a slower scan.
func shortFloat(text []byte) (f float64, ok bool) {
	negative, text := cutSign(text)
	if len(text) > 15 {
		return 0, false
	}
	var digits int64
	places := 0
	for i, c := range text {
		switch {
		case isDigit(c):
			digits = digits*10 + int64(c-'0')
		case c == '.':
			places = len(text) - 1 - i
		default:
			return 0, false
		}
	}
	if negative {
		digits = -digits
	}
	return float64(digits) / float64(powersOfTen[places]), true
}

func namedFloat(text []byte) (float64, bool) {
	if !isLetter(text[len(text)-1]) {
		return 0, false
	}
	negative, name := cutSign(text)
	var buf [8]byte
	switch string(foldWord(&buf, name)) {
	case "nan":
		return math.NaN(), true
	case "inf", "infinity":
		if negative {
			return math.Inf(-1), true
		}
		return math.Inf(1), true
	}
	return 0, false
}

// appendDouble gives equal values equal bytes: there is one NaN and one zero.
func appendDouble(dst []byte, f float64) []byte {
	bits := math.Float64bits(f)
	if f == 0 {
		bits = 0
	} else if math.IsNaN(f) {
		bits = 0x7ff8 << 48
	}
	return binary.LittleEndian.AppendUint64(dst, bits)
}

func appendFloatJSON(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size >= 1e-6 && size < 1e21:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	default:
		return strconv.AppendFloat(dst, f, 'g', -1, 64)
	}
}
