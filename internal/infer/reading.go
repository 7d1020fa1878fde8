package infer

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"nestd/internal/files"
	"nestd/proto/value"
)

// reading is a way to store a scalar. The parser says what it accepts; keeps, whether nothing is lost by that.
type reading struct {
	spec  value.Spec
	use   use
	keeps func(s *scalar, t value.Token, wire []byte) bool
	order DateOrder
	mark  files.Mark

	parser      *value.Parser
	asDate      *value.Parser // takes only the times that are midnight
	wire        []byte
	misfits     int
	firstMisfit place
	series
}

// use says when a reading that fits is taken.
type use uint8

const (
	always      use = iota
	forEpochs       // numbers, if the field's name suggests a time
	forDayCount     // numbers, if the field's name suggests a date
	forClock        // only as the event's time of day
	forMoney        // if an amount has a currency or brackets
)

// series describes the times or integers that a reading took, in the sample's order.
type series struct {
	taken, rises, falls       int
	previous, least, greatest int64
	hasClock                  bool // some time is written with more than a date
	pastMidnight              bool
}

func newReadings(d *dialect) []*reading {
	timestamp := func(format, unit string) value.Spec {
		return value.Spec{Type: value.Timestamp, Format: format, Unit: unit, Zone: d.zone}
	}
	readings := []*reading{{spec: value.Spec{Type: value.Bool}, keeps: isTrueOrFalse}}
	if d.timeFormat != "" {
		readings = append(readings, &reading{spec: timestamp(d.timeFormat, ""), use: forEpochs})
	}
	readings = append(readings, []*reading{
		{spec: timestamp("", ""), keeps: isWrittenTime},
		{spec: timestamp("%Y%m%d", ""), use: forEpochs, keeps: isCompactDate},
		{spec: timestamp("", ""), use: forEpochs},
		{spec: timestamp("", value.UnitSpreadsheet), use: forDayCount, keeps: isBetweenYears(1985, 2070)},
		{spec: timestamp("", value.UnitDays), use: forDayCount, keeps: isBetweenYears(1990, 2050)},
		{spec: value.Spec{Type: value.Time}, keeps: hasColons(2)},
		{spec: value.Spec{Type: value.Time}, use: forClock},
		{spec: value.Spec{Type: value.Time, Format: "%H.%M.%S"}, use: forClock},
		{spec: value.Spec{Type: value.Time, Format: "%H%M%S"}, use: forClock},
		{spec: value.Spec{Type: value.Time, Format: "%H%M"}, use: forClock},
		{spec: value.Spec{Type: value.Time, Format: hourFormat}, use: forClock},
		{spec: value.Spec{Type: value.Int64}, keeps: isWhole},
		{spec: value.Spec{Type: value.Float64}, keeps: fitsFloat},
		{spec: value.Spec{Type: value.Numeric}, keeps: fitsScale(9)},
		{spec: value.Spec{Type: value.BigNumeric}, keeps: fitsScale(38)},
		{spec: value.Spec{Type: value.Numeric, Format: "currency"}, use: forMoney, keeps: isMoney},
	}...)
	for _, mark := range []files.Mark{files.Point, files.Comma} {
		readings = append(readings,
			&reading{spec: value.Spec{Type: value.Int64, Format: mark.Format()}, mark: mark, keeps: isWhole},
			&reading{spec: value.Spec{Type: value.Float64, Format: mark.Format()}, mark: mark, keeps: fitsFloat},
			&reading{spec: value.Spec{Type: value.Numeric, Format: "currency " + mark.Format()}, mark: mark, use: forMoney, keeps: isMoney})
	}
	return readings
}

func (r *reading) try(s *scalar, t value.Token, at place) {
	if r.parser == nil {
		r.parser = value.NewParser(r.spec)
	}
	var err error
	r.wire, err = r.parser.Append(r.wire[:0], t)
	switch {
	case err != nil || r.keeps != nil && !r.keeps(s, t, r.wire):
		if r.misfits == 0 {
			r.firstMisfit = at
		}
		r.misfits++
	case r.spec.Type == value.Int64:
		r.add(integerOf(r.wire))
	case r.spec.Type == value.Timestamp:
		r.add(integerOf(r.wire))
		if !r.pastMidnight {
			r.recordClock(t)
		}
	}
}

func (r *reading) recordClock(t value.Token) {
	if r.asDate == nil {
		spec := r.spec
		spec.Type = value.Date
		r.asDate = value.NewParser(spec)
	}
	var wire [binary.MaxVarintLen64]byte
	_, err := r.asDate.Append(wire[:0], t)
	r.pastMidnight = err != nil
	isEpoch := r.use == forEpochs && len(t.Text) > len("20060102")
	r.hasClock = r.hasClock || r.pastMidnight || isEpoch || bytes.Contains(t.Text, []byte(":"))
}

func (s *series) add(n int64) {
	switch {
	case s.taken == 0:
		s.least, s.greatest = n, n
	case n > s.previous:
		s.rises++
	case n < s.previous:
		s.falls++
	}
	s.taken, s.previous, s.least, s.greatest = s.taken+1, n, min(s.least, n), max(s.greatest, n)
}

// isSorted reports whether nearly all of several steps go one way.
func (s *series) isSorted() bool {
	steps := s.rises + s.falls
	return steps >= 5 && min(s.rises, s.falls)*10 <= steps
}

func integerOf(wire []byte) int64 {
	n, _ := binary.Uvarint(wire)
	return int64(n)
}

func allOf(text []byte, set string) bool { return len(bytes.TrimLeft(text, set)) == 0 }

// isTrueOrFalse leaves out the parser's other words, which may be Norway or a grade.
func isTrueOrFalse(_ *scalar, t value.Token, _ []byte) bool {
	word := bytes.TrimSpace(t.Text)
	return bytes.EqualFold(word, []byte("true")) || bytes.EqualFold(word, []byte("false"))
}

// isWrittenTime leaves out numbers, invoice 2024-017 and version 2024.1.2.
func isWrittenTime(_ *scalar, t value.Token, _ []byte) bool {
	text := bytes.TrimSpace(t.Text)
	if allOf(bytes.TrimLeft(text, "+-"), digits+".eE+") {
		return len(text) == len("2006.01.02") && text[4] == '.' && text[7] == '.'
	}
	return t.Kind != value.KindNumber && (len(text) != len("2024-017") || bytes.Count(text, []byte("-")) != 1)
}

func isCompactDate(_ *scalar, t value.Token, _ []byte) bool {
	return len(t.Text) == len("20060102") && allOf(t.Text, digits) && (t.Text[0] == '1' || t.Text[0] == '2')
}

func isBetweenYears(first, last int64) func(*scalar, value.Token, []byte) bool {
	const microsPerYear = 365.25 * 86400e6
	return func(_ *scalar, _ value.Token, wire []byte) bool {
		year := 1970 + integerOf(wire)/microsPerYear
		return first <= year && year <= last
	}
}

func hasColons(n int) func(*scalar, value.Token, []byte) bool {
	return func(_ *scalar, t value.Token, _ []byte) bool { return bytes.Count(t.Text, []byte(":")) == n }
}

// isQuantity leaves out codes that a parser would take for numbers: 007, +15551234 and 555 123 456.
func isQuantity(s *scalar, t value.Token) bool {
	if t.Kind == value.KindNumber {
		return true
	}
	text := bytes.TrimPrefix(bytes.TrimSpace(t.Text), []byte("-"))
	hasMark := bytes.ContainsAny(text, ".,")
	if i := bytes.IndexAny(text, "eE"); i >= 0 && allOf(text, digits+"eE") && (i > 1 || text[i] == 'E') {
		s.bareExponent = true
	}
	leadingZero := len(text) > 1 && text[0] == '0' && '0' <= text[1] && text[1] <= '9'
	return !leadingZero && (hasMark || text[0] != '+' && bytes.IndexByte(text, ' ') < 0)
}

func isWhole(s *scalar, t value.Token, _ []byte) bool {
	return isQuantity(s, t) && (t.Kind == value.KindNumber || !bytes.ContainsAny(t.Text, "eE"))
}

// fitsFloat reports whether a float gives back every digit that was written.
func fitsFloat(s *scalar, t value.Token, wire []byte) bool {
	const safeDigits = 15
	if !isQuantity(s, t) {
		return false
	}
	if len(t.Text) <= safeDigits {
		return true
	}
	written := significantDigits(string(t.Text))
	if len(written) <= safeDigits {
		return true
	}
	stored := math.Float64frombits(binary.LittleEndian.Uint64(wire))
	return bytes.ContainsAny(t.Text, ".,eE") && written == significantDigits(strconv.FormatFloat(stored, 'e', len(written)-1, 64))
}

func significantDigits(number string) string {
	mantissa, _, _ := strings.Cut(strings.ToLower(number), "e")
	return strings.Trim(strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, mantissa), "0")
}

func fitsScale(scale int) func(*scalar, value.Token, []byte) bool {
	return func(s *scalar, t value.Token, _ []byte) bool {
		return isQuantity(s, t) && !bytes.ContainsAny(t.Text, "eE") && decimalPlaces(t.Text) <= scale
	}
}

func decimalPlaces(number []byte) int {
	mark := bytes.LastIndexAny(number, ".,")
	if mark < 0 {
		return 0
	}
	return bytes.LastIndexAny(number[mark+1:], digits[1:]) + 1
}

// isMoney takes amounts in one currency, since the column will not say which.
func isMoney(s *scalar, t value.Token, _ []byte) bool {
	if decimalPlaces(t.Text) > 9 {
		return false
	}
	if allOf(t.Text, digits+" .,'()+-") {
		s.bracketed = s.bracketed || t.Text[0] == '('
		return isQuantity(s, t)
	}
	currency := value.CurrencyOf(t.Text)
	isCode := len(currency) == 3 && currency[0] < 0x80 && currency[2] != '$'
	switch {
	case currency == "":
		return false
	case s.currency == "" && isCode && !bytes.ContainsAny(t.Text, ".,"):
		return false // TOP 10 is not Tongan money
	case s.currency == "":
		s.currency = currency
	}
	return currency == s.currency
}
