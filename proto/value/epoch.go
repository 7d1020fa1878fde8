package value

import (
	"bytes"
	"errors"
	"time"

	"github.com/go-faster/jx"
)

// The units that count days. Their fraction is the time of day on a wall clock.
const (
	UnitDays        = "d"           // from 1970-01-01
	UnitSpreadsheet = "spreadsheet" // from 1899-12-30, as in Excel and Google Sheets
)

const (
	spreadsheetEpoch = 25569 // the serial number of 1970-01-01
	firstSerial      = 61    // before March 1900, Excel and Google Sheets disagree
)

var (
	errEpoch    = errors.New("expected an epoch number between 1980 and 2200: for others set unit: s, ms, us or ns")
	errDayCount = errors.New("expected a time, got a number that looks like a count of days: " +
		"set unit: spreadsheet for spreadsheet dates, or unit: d for days since 1970")
	errSerial        = errors.New("expected a spreadsheet date from March 1900 on: correct the value, or list it under nulls")
	errSecondsObject = errors.New(`expected a time, got an object that is not {"seconds": …, "nanos": …}: ` +
		"read the time from one of its fields, or make the column JSON")
)

// unitScales gives the power of ten that turns each unit into microseconds.
var unitScales = map[string]int{"s": 6, "ms": 3, "us": 0, "ns": -3}

// An epoch number with no declared unit must fall in the years 1980 to 2200. At most one unit puts it there.
const (
	guessFrom  = 315532800 * microsPerSecond
	guessUntil = 7289654400 * microsPerSecond
)

// readEpoch gives d in microseconds, cut toward the past as the digits of a written time are.
func (p *Parser) readEpoch(d *decimal) (int64, error) {
	var scale int
	if p.spec.Unit != "" {
		scale = unitScales[p.spec.Unit]
	} else {
		if !d.negative && d.point == 5 {
			return 0, errDayCount
		}
		// Seconds in range have 9 or 10 digits, and each finer unit three more.
		if d.negative || d.point < 9 || d.point > 19 {
			return 0, errEpoch
		}
		scale = 6 - int(d.point-9)/3*3
	}
	var w wide
	left := d.scaled(&w, scale)
	micros := int64(w[0])
	switch {
	case p.spec.Unit == "" && (micros < guessFrom || micros >= guessUntil):
		return 0, errEpoch
	case left == cutOverflow || w.size() > 8:
		return 0, errYears
	case d.negative && left != cutNothing:
		return -micros - 1, nil
	case d.negative:
		return -micros, nil
	}
	return micros, nil
}

// convertEpoch gives an instant as a TIMESTAMP, or as the DATE that starts then in UTC or in the column's zone.
func (p *Parser) convertEpoch(micros int64) (int64, error) {
	if p.spec.Type == Timestamp {
		return checkInstant(micros)
	}
	if micros%microsPerDay != 0 {
		micros += p.zone.offsetAt(micros/microsPerSecond) * microsPerSecond
	}
	if _, err := checkInstant(micros); err != nil {
		return 0, err
	}
	if micros%microsPerDay != 0 {
		return 0, errMidnight
	}
	return micros / microsPerDay, nil
}

// scanCount reads an epoch number or a count of days. A comma is its decimal mark, where it cannot mark thousands.
func (p *Parser) scanCount(d *decimal, text []byte) bool {
	if d.scan(text) {
		return true
	}
	whole, fraction, found := bytes.Cut(text, []byte(","))
	if !found || len(whole) <= len("-999") && p.spec.Unit != UnitSpreadsheet {
		return false
	}
	p.scratch = append(append(append(p.scratch[:0], whole...), '.'), fraction...)
	return d.scan(p.scratch)
}

// readDays converts a count of days. It rounds to milliseconds, because spreadsheets keep the fraction as a float.
func (p *Parser) readDays(d *decimal) (int64, error) {
	const places = 11
	if d.point > 7 {
		return 0, errYears
	}
	var w wide
	d.scaled(&w, places)
	day, fraction := int64(w[0]/powersOfTen[places]), int64(w[0]%powersOfTen[places])
	millis := day*secondsPerDay*1000 + (fraction*864+500_000)/1_000_000
	if d.negative {
		millis = -millis
	}
	if p.spec.Unit == UnitSpreadsheet {
		if d.negative || day < firstSerial {
			return 0, errSerial
		}
		millis -= spreadsheetEpoch * secondsPerDay * 1000
	}
	if _, err := checkInstant(millis * 1000); err != nil {
		return 0, err
	}
	var c civil
	c.set(time.UnixMilli(millis).UTC())
	return p.convert(&c)
}

// readSecondsObject reads seconds since 1970 and nanoseconds, as Protobuf, Firestore, Java and Rust name them.
func (p *Parser) readSecondsObject(text []byte) (int64, error) {
	var seconds, nanos int64
	hasSeconds := false
	p.objects.ResetBytes(text)
	err := p.objects.ObjBytes(func(d *jx.Decoder, key []byte) error {
		var part *int64
		switch string(key) {
		case "seconds", "_seconds", "epochSecond", "secs_since_epoch":
			part, hasSeconds = &seconds, true
		case "nanos", "nanoseconds", "_nanoseconds", "nano", "nanoOfSecond", "nanos_since_epoch":
			part = &nanos
		default:
			return errSecondsObject
		}
		raw, err := d.Raw()
		var number decimal
		var w wide
		if err != nil || !number.scan(bytes.Trim(raw, " \t\r\n\"")) || number.point > 12 || number.scaled(&w, 0) != cutNothing {
			return errSecondsObject
		}
		*part = int64(w[0])
		if number.negative {
			*part = -*part
		}
		return nil
	})
	if err != nil || !hasSeconds || nanos < 0 || nanos >= 1e9 {
		return 0, errSecondsObject
	}
	return checkInstant(seconds*microsPerSecond + nanos/1000)
}
