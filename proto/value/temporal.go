package value

import (
	"bytes"
	"errors"
	"time"
)

var (
	errZoned     = errors.New("expected a time without a zone, which this type cannot keep: make the column TIMESTAMP")
	errMidnight  = errors.New("expected a date, got a time of day too: make the column TIMESTAMP or DATETIME")
	errTimeOfDay = errors.New(`expected a time of day from 00:00:00 to 23:59:59.999999, with no date or zone: ` +
		`make the column DATETIME or TIMESTAMP, or for another spelling set format, such as format: "%H.%M"`)
	errDatetimeNumber = errors.New("expected a date and time, got a number: for epoch numbers make the column TIMESTAMP")
)

func (p *Parser) appendTemporal(dst []byte, t Token) ([]byte, error) {
	v, err := p.readTemporal(t)
	if err != nil {
		return dst, err
	}
	return appendInt(dst, v), nil
}

func (p *Parser) readTemporal(t Token) (int64, error) {
	if t.Kind == KindObject {
		return p.readSecondsObject(t.Text)
	}
	if p.layout == nil {
		return p.readStandard(t)
	}
	var c civil
	switch err := p.layout.read(&c, t.Text); {
	case err == nil:
		return p.convert(&c)
	case !errors.Is(err, p.layout.mismatch):
		return 0, err
	}
	// Under a format such as %y%m%d%H%M, other digits are a mistake, not an epoch.
	if _, rest := cutDigits(t.Text); len(rest) == 0 && p.layout.digits > 0 && p.spec.Unit == "" {
		return 0, p.layout.mismatch
	}
	v, err := p.readStandard(t)
	if errors.Is(err, errTime) || errors.Is(err, errDateOrder) || errors.Is(err, errTimeOfDay) {
		err = p.layout.mismatch
	}
	return v, err
}

// readStandard reads the spellings that need no format.
func (p *Parser) readStandard(t Token) (int64, error) {
	s := timeScanner{scanner: scanner{text: t.Text}}
	typ := p.spec.Type
	if typ == Time {
		// Digits alone may be a count of seconds or of anything else.
		marked := s.take('T') || s.take('t')
		_, rest := cutDigits(t.Text)
		bare := !marked && (len(rest) == 0 || rest[0] == '.' || rest[0] == ',')
		if bare || !s.scanClock() || !s.done() {
			return 0, errTimeOfDay
		}
		return p.convert(&s.civil)
	}
	var d decimal
	if (p.spec.Unit == UnitDays || p.spec.Unit == UnitSpreadsheet) && p.scanCount(&d, t.Text) {
		return p.readDays(&d)
	}
	if dashedYear := s.peek(4) == '-' && isDigit(s.peek(3)); dashedYear || !p.scanCount(&d, t.Text) {
		if err := s.scanMoment(); err != nil {
			return 0, err
		}
		return p.convert(&s.civil)
	}
	err := errDatetimeNumber
	if typ != Datetime {
		var micros int64
		micros, err = p.readEpoch(&d)
		if err == nil {
			return p.convertEpoch(micros)
		}
	}
	// 20260304 and 20260304050607 are an epoch in no unit. As a JSON number, a TIMESTAMP is only ever an epoch.
	if p.spec.Unit == "" && (t.Kind == KindString || typ != Timestamp) && s.scanMoment() == nil && s.year >= 1000 {
		if v, compactErr := p.convert(&s.civil); compactErr == nil {
			return v, nil
		}
	}
	return 0, err
}

func checkInstant(micros int64) (int64, error) {
	if micros < firstDay*microsPerDay || micros >= (lastDay+1)*microsPerDay {
		return 0, errYears
	}
	return micros, nil
}

// Instant joins the wires of a DATE and a TIME into epoch microseconds, in the parser's zone.
func (p *Parser) Instant(date, timeOfDay []byte) (int64, error) {
	hour, minute, second := unpack(intOf(timeOfDay)).Clock()
	day, seconds := intOf(date), int64(hour*3600+minute*60+second)
	micro := intOf(timeOfDay) & (1<<20 - 1)
	return checkInstant((day*secondsPerDay+seconds-p.zone.offsetOn(day, seconds))*microsPerSecond + micro)
}

// convert gives c as the integer that the column's type stores.
func (p *Parser) convert(c *civil) (int64, error) {
	typ := p.spec.Type
	if typ == Time {
		second, ok := c.secondOfDay()
		if !ok || second == secondsPerDay {
			return 0, errTimeOfDay
		}
		clock := civil{hour: second / 3600, minute: second / 60 % 60, second: second % 60, micro: c.micro}
		return clock.pack(), nil
	}
	day, second, err := c.resolve()
	if err != nil {
		return 0, err
	}
	z := p.zone
	if c.zoneName != nil {
		z = p.zones.find(c.zoneName)
		if z == nil {
			c.offset, c.hasOffset = p.zone.offsetCalled(c.zoneName, day)
		}
		if z == nil && !c.hasOffset {
			return 0, errZone
		}
	}
	switch {
	case typ == Timestamp:
		if !c.hasOffset {
			c.offset = z.offsetOn(day, second)
		}
		return checkInstant((day*secondsPerDay+second-c.offset)*microsPerSecond + c.micro)
	case day < firstDay || day > lastDay:
		return 0, errYears
	case typ == Date && (second != 0 || c.micro != 0):
		return 0, errMidnight
	case typ == Date:
		return day, nil
	case c.zoned():
		return 0, errZoned
	case c.hour == 24 || c.second == 60:
		c.set(time.Unix(day*secondsPerDay+second, 0).UTC())
	}
	return c.pack(), nil
}

func (p *Parser) appendTemporalJSON(dst, wire []byte) []byte {
	var t time.Time
	var iso, other string
	switch v := intOf(wire); p.spec.Type {
	case Timestamp:
		t, iso, other = time.UnixMicro(v).UTC(), "2006-01-02T15:04:05.999999Z", "2 Jan 2006 15:04:05.999999 UTC"
	case Date:
		t, iso, other = time.Unix(v*secondsPerDay, 0).UTC(), time.DateOnly, "2 Jan 2006"
	case Datetime:
		t, iso, other = unpack(v), "2006-01-02T15:04:05.999999", "2 Jan 2006 15:04:05.999999"
	default:
		t, iso, other = unpack(v), "15:04:05.999999", "T15:04:05.999999"
	}
	dst = append(dst, '"')
	out := t.AppendFormat(dst, iso)
	if p.layout != nil {
		// A format such as %Y-%d-%m claims ISO text and reads it otherwise. None claims both spellings.
		if back, err := p.Append(nil, Token{KindString, out[len(dst):]}); err != nil || !bytes.Equal(back, wire) {
			out = t.AppendFormat(dst, other)
		}
	}
	return append(out, '"')
}
