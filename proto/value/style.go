package value

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/currency"
)

var (
	errCurrency  = errors.New("expected a plain number, got an amount of money: set format: currency")
	errSeparator = errors.New("expected a number whose separators have one meaning: " +
		"add decimal_point (1,234.5) or decimal_comma (1.234,5) to the column's format")
	errGrouping = errors.New("expected digits grouped in thousands and one decimal mark: " +
		"set format: decimal_point (1,234.5) or format: decimal_comma (1.234,5) to match the data")
)

// numberStyle is how a column's numbers are written for people: with grouped digits, or as money.
type numberStyle struct {
	currency bool
	only     string // the one currency allowed, if declared
	mark     byte   // the decimal mark, if declared
}

func newNumberStyle(column Spec) (numberStyle, error) {
	format := column.Format
	s := numberStyle{currency: column.Currency != "", only: column.Currency}
	for word := range strings.FieldsSeq(strings.ReplaceAll(format, ",", " ")) {
		switch {
		case word == "currency":
			s.currency = true
		case word == "decimal_point" && s.mark == 0:
			s.mark = '.'
		case word == "decimal_comma" && s.mark == 0:
			s.mark = ','
		default:
			return s, fmt.Errorf("unknown format %q for a number: use currency, decimal_point or decimal_comma, "+
				`or a pair such as "currency decimal_comma"`, format)
		}
	}
	return s, nil
}

// appendPlain respells text for decimal.scan.
func (s numberStyle) appendPlain(dst, text []byte) ([]byte, error) {
	a, ok := splitAmount(text)
	if !ok {
		return dst, errNumber
	}
	if !s.currency && (len(a.unit) > 0 || a.bracketed) {
		return dst, errCurrency
	}
	if s.only != "" && len(a.unit) > 0 && !strings.EqualFold(view(a.unit), s.only) {
		return dst, fmt.Errorf("expected an amount in %s, got another currency: make the column STRING to keep both", s.only)
	}
	digits, exponent := a.digits, []byte(nil)
	if i := bytes.IndexAny(digits, "eE"); i >= 0 {
		digits, exponent = digits[:i], digits[i:]
	}
	if len(bytes.TrimLeft(digits, "0123456789.,"+groupSpacers)) > 0 {
		return dst, errNumber
	}
	mark := s.mark
	if mark == 0 {
		mark, ok = s.inferMark(&a, digits)
		if !ok {
			return dst, errSeparator
		}
	}
	if a.negative {
		dst = append(dst, '-')
	}
	whole, fraction, _ := bytes.Cut(digits, []byte{mark})
	dst, ok = appendUngrouped(dst, whole)
	if _, rest := cutDigits(fraction); !ok || len(rest) > 0 {
		return dst, errGrouping
	}
	return append(append(append(dst, '.'), fraction...), exponent...), nil
}

// inferMark finds the decimal mark in a column that declares none. A comma is the mark only beside a currency
// that may use it: among bare numbers, taking "1,5" would hide that their "1.500" is being misread.
func (s numberStyle) inferMark(a *amount, digits []byte) (mark byte, ok bool) {
	last := bytes.LastIndexAny(digits, ".,")
	if last < 0 || s.currency && a.usesPoint() {
		return '.', true
	}
	mark = digits[last]
	before, _ := cutDigits(digits)
	switch {
	case len(before) == last && last >= 1 && last <= 3 && digits[0] != '0' && len(digits)-last == 4:
		return '.', mark == '.' && len(a.unit) == 0 // "1,500" or "1.500"
	case bytes.IndexByte(digits, mark) < last: // what repeats is the group separator
		mark = '.' + ',' - mark
	}
	return mark, mark == '.' || len(a.unit) > 0
}

const groupSpacers = " '’\u00a0\u2009\u202f"

// appendUngrouped appends the digits of "1234567", "1,234,567" or "12,34,567", with any one separator.
func appendUngrouped(dst, whole []byte) (_ []byte, ok bool) {
	group, rest := cutDigits(whole)
	dst = append(dst, group...)
	if len(rest) == 0 {
		return dst, true
	}
	if len(group) == 0 || len(group) > 3 || group[0] == '0' {
		return dst, false
	}
	_, size := utf8.DecodeRune(rest)
	for separator := rest[:size]; len(rest) > 0; {
		rest, ok = bytes.CutPrefix(rest, separator)
		if !ok {
			return dst, false
		}
		group, rest = cutDigits(rest)
		if lakh := len(group) == 2 && separator[0] == ',' && len(rest) > 0; len(group) != 3 && !lakh {
			return dst, false
		}
		dst = append(dst, group...)
	}
	return dst, true
}

// amount is a number with its sign and currency taken off.
type amount struct {
	digits, unit                   []byte
	negative, bracketed, unitFirst bool
}

// CurrencyOf gives the currency that an amount is written in, such as $ or EUR. It is empty for other text.
func CurrencyOf(text []byte) string {
	a, ok := splitAmount(text)
	if !ok {
		return ""
	}
	return string(a.unit)
}

func splitAmount(text []byte) (a amount, ok bool) {
	start, end := 0, len(text)
	for start < end && !isDigit(text[start]) {
		start++
	}
	if start == end {
		return a, false
	}
	for !isDigit(text[end-1]) {
		end--
	}
	// The point of "$.50" belongs to the number; that of "Rs.50" to the currency.
	if start > 0 && (text[start-1] == '.' || text[start-1] == ',') && !isCurrency(bytes.TrimLeft(text[:start], "(+- ")) {
		start--
	}
	a.digits = text[start:end]
	var signs, opened, closed int
	for side, affix := range [2][]byte{text[:start], text[end:]} {
		for affix = bytes.TrimSpace(affix); len(affix) > 0; affix = bytes.TrimSpace(affix) {
			r, size := utf8.DecodeRune(affix)
			switch {
			case r == '(' && side == 0:
				opened++
			case r == ')' && side == 1:
				closed++
			case r == '-' || r == '−' || r == '+' && side == 0:
				signs++
				a.negative = r != '+'
			default:
				size = bytes.IndexFunc(affix, endsUnit)
				if size < 0 {
					size = len(affix)
				}
				// Only a code may follow another currency mark, as in "$5 USD".
				if !isCurrency(affix[:size]) || len(a.unit) > 0 && (isCode(a.unit) || !isCode(affix[:size])) {
					return a, false
				}
				a.unit, a.unitFirst = affix[:size], side == 0
			}
			affix = affix[size:]
		}
	}
	a.bracketed = opened > 0
	a.negative = a.negative || a.bracketed
	return a, opened == closed && signs+opened <= 1
}

func endsUnit(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("()+-−", r) }

// usesPoint reports whether the amount is written as in places whose decimal mark is a point.
func (a *amount) usesPoint() bool {
	switch string(a.unit) {
	case "$":
		return a.unitFirst
	case "", "US$", "A$", "AU$", "C$", "CA$", "NZ$", "HK$", "S$", "£", "¥", "￥", "円", "元", "₹", "₩", "Rs", "Rs.",
		"USD", "AUD", "CAD", "NZD", "HKD", "SGD", "GBP", "JPY", "CNY", "INR", "KRW", "MXN":
		return true
	}
	return false
}

func isCurrency(unit []byte) bool {
	switch string(unit) {
	case "kr", "kr.", "zł", "Kč", "Ft", "Fr.", "lei", "Rp", "Rs", "Rs.", "RM", "円", "元":
		return true
	}
	// A symbol, perhaps after a country as in "US$". Cents are another unit, not another currency.
	symbol, size := utf8.DecodeLastRune(unit)
	country := unit[:len(unit)-size]
	if unicode.Is(unicode.Sc, symbol) && symbol != '¢' && symbol != '￠' {
		return len(country) <= 3 && !bytes.ContainsFunc(country, func(r rune) bool { return r < 'A' || r > 'Z' })
	}
	return isCode(unit)
}

// isCode reports whether unit is an ISO 4217 code.
func isCode(unit []byte) bool {
	if len(unit) != 3 || !isLetter(unit[0]) {
		return false
	}
	_, err := currency.ParseISO(view(unit))
	return err == nil
}
