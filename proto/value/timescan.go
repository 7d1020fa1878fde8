package value

import (
	"bytes"
	"errors"
)

var (
	errTime = errors.New(`expected a date or time such as 2026-03-04 05:06:07: ` +
		`for another spelling set format, such as format: "%d.%m.%Y %H:%M"`)
	errDateOrder = errors.New(`expected a date with a four-digit year, and the year first or the month by name: ` +
		`say which part is which with format: "%m/%d/%Y" or format: "%d/%m/%Y", followed by the time's directives`)
	errZone = errors.New("expected Z, UTC, an offset such as -06:00 or a zone name such as America/Chicago after the time: " +
		"abbreviations are ambiguous, so set timezone to the place that uses this one, or send an offset")
)

var (
	monthNames = []string{
		"january", "february", "march", "april", "may", "june",
		"july", "august", "september", "october", "november", "december",
	}
	weekdayNames = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}
)

// timeScanner reads the spellings of dates and times that have one meaning, in one pass from left to right.
// It checks their shape; civil.resolve checks the calendar.
//
// The library for this, araddon/dateparse, misread 5 and refused 15 of 42 spellings in testdata/spellings.txt: it reads
// America/Chicago and EST as UTC. It also took ten times as long. time.Parse needs the one layout, and took twice as long.
type timeScanner struct {
	scanner
	civil
	yearLast bool // as in "Mar 4 05:06:07 UTC 2026"
}

// scanMoment reads a date, and the time and zone that may follow it.
func (s *timeScanner) scanMoment() error {
	if err := s.scanDate(); err != nil || s.done() {
		return err
	}
	if !s.hasClock {
		if c := s.peek(0); (c|0x20 == 't' || c == ' ' || c == ':' || c == '_') && isDigit(s.peek(1)) {
			s.at++
		} else {
			s.take(',')
			s.spaces()
			if s.word("at") || s.word("t") {
				s.spaces()
			}
		}
		if isDigit(s.peek(0)) && !s.scanClock() {
			return errTime
		}
	}
	if s.done() && !s.yearLast {
		return nil
	}
	if err := s.scanZone(); err != nil {
		return err
	}
	if s.yearLast {
		s.spaces()
		if !s.scanYear() {
			return errDateOrder
		}
		if !s.zoned() {
			if err := s.scanZone(); err != nil {
				return err
			}
		}
	}
	if !s.done() {
		return errTime
	}
	return nil
}

func (s *timeScanner) scanDate() error {
	if isLetter(s.peek(0)) {
		s.weekday = s.name(weekdayNames)
		if s.weekday > 0 {
			s.gap()
		}
		s.month = s.name(monthNames)
		if s.month > 0 {
			return s.scanAfterMonth()
		}
	}
	n, size := s.number()
	switch size {
	case 4:
		s.year = n
		return s.scanAfterYear()
	case 1, 2:
		s.day = n
		return s.scanAfterDay()
	case 12, 14:
		if size == 12 {
			n *= 100
		}
		s.setClock(n % 1e6)
		if size == 14 {
			s.scanFraction()
		}
		n /= 1e6
		fallthrough
	case 8:
		s.year, s.month, s.day = n/1e4, n/100%100, n%100
		return nil
	}
	return errTime
}

// scanAfterYear reads the rest of 2026-03-04, 2026-Mar-04, 2026-063 or 2026-W10-3.
func (s *timeScanner) scanAfterYear() error {
	separator := s.peek(0)
	if separator == '-' || separator == '/' || separator == '.' || separator == ':' || separator == ' ' {
		s.at++
	}
	n, size := s.number()
	switch {
	case size == 3 && separator == '-':
		return s.setOrdinal(n)
	case size == 0 && s.take('W'):
		n, size = s.number()
		if size == 2 && s.take('-') {
			weekday, more := s.number()
			n, size = n*10+weekday, size+more
		}
		if size != 3 {
			return errTime
		}
		return s.setWeekDate(n/10, n%10)
	case size == 0:
		n = s.name(monthNames)
		if n == 0 {
			return errTime
		}
		s.gap()
	case size > 2 || !s.take(separator):
		return errTime
	}
	s.month = n
	s.day, size = s.number()
	if size == 0 || size > 2 {
		return errTime
	}
	return nil
}

// scanAfterDay reads the rest of "4 Mar 2026", "04-MAR-2026" or "4th of March, 2026".
func (s *timeScanner) scanAfterDay() error {
	if s.peek(0) == ':' {
		return errTime
	}
	s.skipOrdinal()
	s.gap()
	if s.word("of") {
		s.spaces()
	}
	s.month = s.name(monthNames)
	if s.month == 0 {
		if isDigit(s.peek(0)) {
			return errDateOrder
		}
		return errTime
	}
	s.gap()
	if !s.scanYear() {
		return errDateOrder
	}
	return nil
}

// scanAfterMonth reads the rest of "March 4th, 2026", or the "4 " of "Mar 4 05:06:07 2026".
func (s *timeScanner) scanAfterMonth() error {
	s.gap()
	var size int
	s.day, size = s.number()
	if size == 0 || size > 2 {
		return errTime
	}
	s.skipOrdinal()
	s.gap()
	s.yearLast = s.peek(1) == ':' || s.peek(2) == ':'
	if !s.yearLast && !s.scanYear() {
		return errDateOrder
	}
	return nil
}

func (s *timeScanner) skipOrdinal() { _ = s.word("st") || s.word("nd") || s.word("rd") || s.word("th") }

func (s *timeScanner) scanYear() bool {
	var size int
	s.year, size = s.number()
	return size == 4
}

// scanClock reads 05:06, 5:06:07.5, 050607 or 5 PM.
func (s *timeScanner) scanClock() bool {
	n, size := s.number()
	bareHour := false
	switch {
	case size == 4:
		s.setClock(n * 100)
	case size == 6:
		s.setClock(n)
		s.scanFraction()
	case size == 0 || size > 2:
		return false
	case s.take(':'):
		s.hour, s.hasClock = n, true
		s.minute, size = s.number()
		if size == 0 || size > 2 {
			return false
		}
		if s.take(':') {
			s.second, size = s.number()
			if size == 0 || size > 2 {
				return false
			}
			s.scanFraction()
		}
	default:
		s.hour, s.hasClock = n, true
		bareHour = size == 1 || lower(s.peek(-3)) != 't' // ISO 8601 has "T05"
	}
	s.spaces()
	half := s.peek(0) | 0x20
	if (half != 'a' && half != 'p') || (!s.word("am") && !s.word("pm") && !s.word("a.m.") && !s.word("p.m.")) {
		return !bareHour
	}
	// "13:00 PM" and "00:30 AM" say one thing twice; "13:00 AM" and "00:30 PM" contradict themselves.
	if half == 'a' && s.hour > 12 || half == 'p' && (s.hour == 0 || s.hour > 23) {
		return false
	}
	s.hour %= 12
	if half == 'p' {
		s.hour += 12
	}
	return true
}

// scanFraction reads a fraction of a second, cut to microseconds.
func (s *timeScanner) scanFraction() {
	if c := s.peek(0); c != '.' && c != ',' || !isDigit(s.peek(1)) {
		return
	}
	digits, _ := cutDigits(s.text[s.at+1:])
	s.at += 1 + len(digits)
	digits = digits[:min(len(digits), 6)]
	var n int64
	for _, c := range digits {
		n = n*10 + int64(c-'0')
	}
	s.micro = n * int64(powersOfTen[6-len(digits)])
}

// scanZone reads a zone, if one is next.
func (s *timeScanner) scanZone() error {
	if s.at == len(s.text)-1 && s.text[s.at]|0x20 == 'z' {
		s.at, s.hasOffset = s.at+1, true
		return nil
	}
	s.spaces()
	if isLetter(s.peek(0)) {
		s.hasOffset = s.word("utc") || s.word("gmt") || s.word("z") || s.word("ut")
		if !s.hasOffset {
			s.zoneName = s.scanZoneName()
			return nil
		}
		s.spaces()
	}
	// After a bare date, as in "2026-03-04-05", digits may as well be a time.
	if c := s.peek(0); c == '+' || c == '-' && (s.hasClock || s.hasOffset) {
		if !s.scanOffset() {
			return errZone
		}
	}
	switch {
	case s.done():
	case s.hasOffset:
		s.skipZoneNotes()
	case s.take('['):
		s.zoneName = s.scanZoneName()
		if s.zoneName == nil || !s.take(']') {
			return errZone
		}
	}
	return nil
}

func (s *timeScanner) scanZoneName() []byte {
	start := s.at
	for c := s.peek(0); isLetter(c) || isDigit(c) || c == '/' || c == '_' || c == '-' || c == '+'; c = s.peek(0) {
		s.at++
	}
	if s.at == start {
		return nil
	}
	return s.text[start:s.at]
}

// scanOffset reads +2, +02, +0200, +02:00 or +02:00:00.
func (s *timeScanner) scanOffset() bool {
	west := s.peek(0) == '-'
	s.at++
	hours, size := s.number()
	var minutes, seconds int64
	switch {
	case size == 4:
		hours, minutes = hours/100, hours%100
	case size == 0 || size > 2:
		return false
	case s.take(':'):
		minutes, size = s.number()
		if size == 2 && s.take(':') {
			seconds, size = s.number()
		}
		if size != 2 {
			return false
		}
	}
	s.offset, s.hasOffset = hours*3600+minutes*60+seconds, true
	if west {
		s.offset = -s.offset
	}
	return hours <= 18 && minutes < 60 && seconds < 60
}

// skipZoneNotes skips what libraries print after an offset, which has settled the instant:
// Java's "[Europe/Paris]", JavaScript's "(Central European Time)", and Go's "CET m=+0.01" or "+03".
func (s *timeScanner) skipZoneNotes() {
	afterDigits := isDigit(s.peek(-1))
	s.spaces()
	switch c, rest := s.peek(0), s.text[s.at:]; {
	case c == '[' && rest[len(rest)-1] == ']', c == '(' && rest[len(rest)-1] == ')':
		s.at = len(s.text)
	case !afterDigits || s.peek(-1) != ' ':
	case c == '+' || c == '-':
		again := timeScanner{scanner: s.scanner}
		if again.scanOffset() && again.offset == s.offset {
			s.at = again.at
		}
	case isLetter(c) && !s.word("am") && !s.word("pm") && !s.word("bc") && !s.word("bce"):
		s.scanZoneName()
	case isLetter(c):
		s.at = len(s.text) - len(rest) // these would change the meaning
	}
	if rest := s.text[s.at:]; bytes.HasPrefix(rest, []byte(" m=")) && new(decimal).scan(rest[3:]) {
		s.at = len(s.text)
	}
}
