package rows

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	microsPerDay = 86_400_000_000
	firstDay     = -719_162  // 0001-01-01
	lastDay      = 2_932_896 // 9999-12-31
	maxJSONDepth = 500

	datetimeLayout = "2006-01-02T15:04:05.999999"
	timeLayout     = "15:04:05.999999"
)

var (
	errRange = errors.New("the value is out of range")

	decimalText     = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$`)
	numericScale    = pow10(9)
	bigNumericScale = pow10(38)
	numericLimit    = pow10(29 + 9)
)

func pow10(n int64) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(n), nil) }

// normalize turns a scalar as it was on the wire into the form that Value documents, and checks it.
func (f *field) normalize(v *Value) (err error) {
	switch f.kind {
	case protoreflect.Int32Kind, protoreflect.EnumKind:
		v.Int = int64(int32(v.Int))
	case protoreflect.Uint32Kind:
		v.Int = int64(uint32(v.Int))
	case protoreflect.StringKind:
		if f.column.Type != Bytes && !utf8.Valid(v.Bytes) {
			return errors.New("the text is not valid UTF-8")
		}
	}
	switch f.column.Type {
	case String:
		if f.kind == protoreflect.EnumKind {
			member := f.descriptor.Enum().Values().ByNumber(protoreflect.EnumNumber(v.Int))
			if member == nil {
				return errRange
			}
			v.Bytes = []byte(member.Name())
		}
	case Bool:
		if v.Int != 0 {
			v.Int = 1
		}
	case Timestamp:
		return within(v.Int, firstDay*microsPerDay, (lastDay+1)*microsPerDay-1)
	case Date:
		if f.kind == protoreflect.StringKind {
			t, err := time.Parse(time.DateOnly, string(v.Bytes))
			if err != nil {
				return errors.New("invalid date")
			}
			v.Int = t.UnixMicro() / microsPerDay
		}
		return within(v.Int, firstDay, lastDay)
	case Datetime, Time:
		return f.normalizeCivil(v)
	case Numeric, BigNumeric:
		return f.normalizeDecimal(v)
	case JSON:
		return normalizeJSON(v)
	case Geography:
		v.Int, err = countVertices(v.Bytes)
	}
	return err
}

func within(n, least, most int64) error {
	if n < least || n > most {
		return errRange
	}
	return nil
}

func (f *field) normalizeCivil(v *Value) error {
	if f.kind == protoreflect.StringKind {
		text := strings.Replace(string(v.Bytes), " ", "T", 1)
		if f.column.Type == Time {
			text = "1970-01-01T" + text
		} else if len(text) == len(time.DateOnly) {
			text += "T00:00:00"
		}
		t, err := time.Parse(datetimeLayout, text)
		if err != nil || t.Year() < 1 || t.Nanosecond()%1000 != 0 {
			return fmt.Errorf("invalid %s", f.column.Type)
		}
		v.Int = t.UnixMicro()
		return nil
	}
	bits := func(at, width int) int { return int(uint64(v.Int) >> at & (1<<width - 1)) }
	year, month, day := bits(46, 18), bits(42, 4), bits(37, 5)
	if f.column.Type == Time {
		if year|month|day != 0 {
			return errRange
		}
		year, month, day = 1970, 1, 1
	}
	hour, minute, second, micros := bits(32, 5), bits(26, 6), bits(20, 6), bits(0, 20)
	t := time.Date(year, time.Month(month), day, hour, minute, second, micros*1000, time.UTC)
	if year < 1 || year > 9999 || int(t.Month()) != month || hour > 23 || minute > 59 || second > 59 || micros > 999_999 {
		return errRange
	}
	v.Int = t.UnixMicro()
	return nil
}

func (f *field) normalizeDecimal(v *Value) error {
	if f.kind != protoreflect.BytesKind {
		var text string
		switch f.kind {
		case protoreflect.StringKind:
			text = string(v.Bytes)
		case protoreflect.DoubleKind, protoreflect.FloatKind:
			text = strconv.FormatFloat(v.Float(), 'g', -1, 64)
		case protoreflect.Uint64Kind:
			text = strconv.FormatUint(uint64(v.Int), 10)
		default:
			text = strconv.FormatInt(v.Int, 10)
		}
		if !decimalText.MatchString(text) {
			return errors.New("invalid decimal")
		}
		exact, _ := new(big.Rat).SetString(text)
		exact.Mul(exact, new(big.Rat).SetInt(scale(f.column)))
		scaled, _ := new(big.Int).SetString(exact.FloatString(0), 10) // halves round away from zero
		v.Bytes = littleEndian(scaled)
	}
	switch n := len(v.Bytes); {
	case n == 0 || n > 32:
		return errRange
	case f.column.Type == Numeric && n > 15 && unscaled(v.Bytes).CmpAbs(numericLimit) >= 0:
		return errRange
	}
	return nil
}

func scale(c *Column) *big.Int {
	if c.Type == Numeric {
		return numericScale
	}
	return bigNumericScale
}

// littleEndian gives n's shortest two's complement.
func littleEndian(n *big.Int) []byte {
	magnitude, flip := n, byte(0)
	if n.Sign() < 0 {
		magnitude, flip = new(big.Int).Not(n), 0xff
	}
	b := magnitude.FillBytes(make([]byte, magnitude.BitLen()/8+1))
	for i := range b {
		b[i] ^= flip
	}
	slices.Reverse(b)
	return b
}

func unscaled(littleEndian []byte) *big.Int {
	b := slices.Clone(littleEndian)
	slices.Reverse(b)
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

// Decimal gives the value of a NUMERIC or BIGNUMERIC column.
func (v *Value) Decimal(c *Column) *big.Rat {
	return new(big.Rat).SetFrac(unscaled(v.Bytes), scale(c))
}

// normalizeJSON checks a JSON value, and sets its length without spacing.
func normalizeJSON(v *Value) error {
	const safeDigits = 18
	text := v.Bytes
	if !jx.Valid(text) {
		return errors.New("invalid JSON")
	}
	depth, quoted, length, digits, mostDigits := 0, false, int64(0), 0, 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		digits++
		if quoted || c < '0' || c > '9' {
			digits = 0
		}
		mostDigits = max(mostDigits, digits)
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
			length++
		case quoted:
		case c <= ' ':
			continue
		case c == '[' || c == '{':
			depth++
			if depth > maxJSONDepth {
				return fmt.Errorf("JSON is nested more than %d deep", maxJSONDepth)
			}
		case c == ']' || c == '}':
			depth--
		}
		length++
	}
	v.Int = length
	if mostDigits > safeDigits {
		v.Bytes = stringOrNumber.ReplaceAllFunc(text, roundLongInteger)
	}
	return nil
}

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// roundLongInteger gives an integer past 64 bits as the nearest double, as BigQuery does without a word.
func roundLongInteger(token []byte) []byte {
	n, isInteger := new(big.Int).SetString(string(token), 10)
	if !isInteger || n.IsInt64() || n.IsUint64() {
		return token
	}
	rounded, _ := new(big.Float).SetInt(n).Float64()
	return strconv.AppendFloat(nil, min(max(rounded, -math.MaxFloat64), math.MaxFloat64), 'g', -1, 64)
}

var wktKinds = []string{"POINT", "LINESTRING", "POLYGON", "MULTIPOINT", "MULTILINESTRING", "MULTIPOLYGON", "GEOMETRYCOLLECTION"}

// countVertices checks the outline of WKT or GeoJSON, not its geometry, and counts its positions.
func countVertices(text []byte) (int64, error) {
	text = bytes.TrimSpace(text)
	opens := "(,"
	if bytes.HasPrefix(text, []byte("{")) && jx.Valid(text) {
		opens = "["
	} else if end := bytes.IndexAny(text, " (\t\n"); end < 0 ||
		!slices.ContainsFunc(wktKinds, func(kind string) bool { return strings.EqualFold(kind, string(text[:end])) }) ||
		bytes.Count(text, []byte("(")) != bytes.Count(text, []byte(")")) {
		return 0, errors.New("the geography is neither WKT nor GeoJSON")
	}
	var vertices int64
	opened := false
	for _, c := range text {
		if c <= ' ' {
			continue
		}
		if opened && (c >= '0' && c <= '9' || c == '-' || c == '+' || c == '.') {
			vertices++
		}
		opened = c == opens[0] || c == opens[len(opens)-1]
	}
	return vertices, nil
}
