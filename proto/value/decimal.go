package value

import (
	"bytes"
	"slices"
)

// decimal is a number as written: ±0.<whole><fraction> × 10^point. Its first digit, if it has any, is not zero.
//
// Every integer, NUMERIC and epoch of an event passes through it, with no allocation. To read a NUMERIC, cockroachdb/apd
// took five times as long and shopspring/decimal fourteen, and both allocate.
type decimal struct {
	whole, fraction []byte
	point           int64
	negative        bool
}

// maxExponent is where exponents saturate: further out than any run of digits could bring back into range.
const maxExponent = 1 << 40

// scan reads a JSON number, allowing also "+1", "01", ".5" and "5.".
func (d *decimal) scan(s []byte) bool {
	d.negative, s = cutSign(s)
	whole, s := cutDigits(s)
	var fraction []byte
	if len(s) > 0 && s[0] == '.' {
		fraction, s = cutDigits(s[1:])
	}
	if len(whole)+len(fraction) == 0 {
		return false
	}
	var point int64
	if len(s) > 0 {
		negative, unsigned := cutSign(s[1:])
		digits, rest := cutDigits(unsigned)
		if lower(s[0]) != 'e' || len(digits) == 0 || len(rest) > 0 {
			return false
		}
		for _, c := range digits {
			point = min(point*10+int64(c-'0'), maxExponent)
		}
		if negative {
			point = -point
		}
	}
	for len(whole) > 0 && whole[0] == '0' {
		whole = whole[1:]
	}
	for len(whole) == 0 && len(fraction) > 0 && fraction[0] == '0' {
		fraction = fraction[1:]
		point--
	}
	d.whole, d.fraction, d.point = whole, fraction, point+int64(len(whole))
	return true
}

func cutSign(s []byte) (negative bool, rest []byte) {
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		return s[0] == '-', s[1:]
	}
	return false, s
}

func cutDigits(s []byte) (digits, rest []byte) {
	i := 0
	for i < len(s) && isDigit(s[i]) {
		i++
	}
	return s[:i], s[i:]
}

// cut says what scaling a decimal to an integer left out.
type cut uint8

const (
	cutNothing cut = iota
	cutUnderHalf
	cutHalfOrMore
	cutOverflow // too large for every type
)

const (
	maxDigits  = 80 // BIGNUMERIC has 77
	wordDigits = 19 // as many as always fit a uint64
)

var powersOfTen = [wordDigits + 1]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// scaled sets w, which must be zero, to the integer part of |d|×10^scale.
func (d *decimal) scaled(w *wide, scale int) cut {
	digits, next := d.whole, d.fraction
	wanted := d.point + int64(scale)
	switch {
	case len(digits)+len(next) == 0:
		return cutNothing
	case wanted < 0:
		return cutUnderHalf
	case wanted > maxDigits:
		return cutOverflow
	}
	for left, first := int(wanted), true; left > 0; first = false {
		size := min(left, wordDigits)
		left -= size
		word, missing := uint64(0), size
		for missing > 0 && len(digits)+len(next) > 0 {
			if len(digits) == 0 {
				digits, next = next, nil
			}
			n := min(missing, len(digits))
			for _, c := range digits[:n] {
				word = word*10 + uint64(c-'0')
			}
			digits, missing = digits[n:], missing-n
		}
		word *= powersOfTen[missing]
		if first {
			w[0] = word
		} else {
			w.mulAdd(powersOfTen[size], word)
		}
	}
	if len(digits) == 0 {
		digits, next = next, nil
	}
	switch {
	case allZeros(digits) && allZeros(next):
		return cutNothing
	case digits[0] >= '5':
		return cutHalfOrMore
	default:
		return cutUnderHalf
	}
}

func allZeros(digits []byte) bool {
	for _, c := range digits {
		if c != '0' {
			return false
		}
	}
	return true
}

// appendDecimalJSON appends w÷10^scale as a JSON number.
func appendDecimalJSON(dst []byte, w wide, scale int) []byte {
	if w.sign() != 0 {
		w.negate()
		dst = append(dst, '-')
	}
	digits := make([]byte, 0, maxDigits)
	for len(digits) <= scale || w != (wide{}) {
		digits = append(digits, '0'+byte(w.divide(10)))
	}
	slices.Reverse(digits)
	point := len(digits) - scale
	dst = append(dst, digits[:point]...)
	if fraction := bytes.TrimRight(digits[point:], "0"); len(fraction) > 0 {
		dst = append(append(dst, '.'), fraction...)
	}
	return dst
}
