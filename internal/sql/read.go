package sql

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-faster/jx"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// cellReader reads a flat table's values as the daemon reads an event's.
type cellReader struct {
	zone  string
	nulls []string
}

// read converts a flat table's scalar to a column's type. The flat column's own type is not known here: it may be
// the same, or text as the events spell it. What cannot be read without loss fails the statement.
func (r cellReader) read(f spec.Field, at string) string {
	text := r.text(at)
	if f.Type != value.String && f.Type != value.Bytes {
		text = call("NULLIF", call("TRIM", text), `""`)
	}
	switch f.Type {
	case value.String:
		return text
	case value.JSON:
		return unless([]string{at + " IS NULL"}, call("TO_JSON", at))
	case value.Geography:
		return call("ST_GEOGFROM", call("JSON_VALUE", call("TO_JSON_STRING", at)))
	case value.Bytes:
		decode := "FROM_BASE64"
		if f.Format == "hex" {
			decode = "FROM_HEX"
		}
		return call("IF", `STARTS_WITH(FORMAT("%T", `+at+`), "b")`, cast(at, value.Bytes), call(decode, text))
	case value.Timestamp:
		return "(SELECT " + r.readTimestamp(f) + " FROM UNNEST([" + text + "]) AS _text)"
	case value.Date, value.Datetime, value.Time:
		if f.Unit != "" { // only a DATE has one
			return "(SELECT " + r.readDate(f) + " FROM UNNEST([" + text + "]) AS _text)"
		}
		if f.Format != "" {
			return call("IFNULL", call("SAFE.PARSE_"+f.Type.String(), strftime(f.Format), text), cast(text, f.Type))
		}
	case value.Int64, value.Float64, value.Numeric, value.BigNumeric:
		if f.Format != "" || f.Currency != "" { // a cast would misread 1.500 with a decimal comma, so only a number compiles
			return call("IFNULL", at, cast("NULL", f.Type))
		}
	}
	return cast(text, f.Type)
}

// text is a scalar as a STRING, or NULL if the config says that it means NULL.
func (r cellReader) text(at string) string {
	text := cast(at, value.String)
	for _, null := range r.nulls {
		text = call("NULLIF", text, literal(null))
	}
	return text
}

// jsonText spells a string as TO_JSON_STRING does.
func jsonText(text string) string {
	var w jx.Writer
	w.Str(text)
	return w.String()
}

func jsonLiteral(text string) string { return literal(jsonText(text)) }

// isNumber and number test and read _text, which a subquery binds.
const (
	isNumber = `REGEXP_CONTAINS(_text, r"^-?[\d.]+$")`
	number   = "CAST(_text AS NUMERIC)"
)

// readEpoch reads _text as a number of the unit, or without one of the unit that gives a year from 1980 to 2200.
func readEpoch(unit string) string {
	inMicros := map[string]string{"s": number + " * 1000000", "ms": number + " * 1000", "us": number, "ns": number + " / 1000"}
	byMagnitude := "CASE"
	for i, unit := range []string{"s", "ms", "us", "ns"} {
		byMagnitude += fmt.Sprintf(" WHEN %s BETWEEN 315532800e%d AND 7258118400e%[2]d THEN %s", number, 3*i, inMicros[unit])
	}
	byMagnitude += " ELSE " + failure("an epoch number is outside 1980 to 2200 in every unit") + " END"
	return call("TIMESTAMP_MICROS", cast(call("FLOOR", cmp.Or(inMicros[unit], byMagnitude)), value.Int64))
}

func countsDays(unit string) bool { return unit == value.UnitDays || unit == value.UnitSpreadsheet }

// readDays reads _text as a count of days, and gives the DATETIME to the nearest millisecond.
func readDays(unit string) string {
	days := number
	if unit == value.UnitSpreadsheet {
		days = "(" + number + " - 25569)" // the serial number of 1970-01-01
	}
	return call("DATETIME", call("TIMESTAMP_MILLIS", cast(days+" * 86400000", value.Int64)), `"UTC"`)
}

// readDate reads _text as a date that has a unit. An instant gives the day that starts then, in UTC or in the zone.
func (r cellReader) readDate(f spec.Field) string {
	date := call("DATE", readDays(f.Unit))
	if !countsDays(f.Unit) {
		at := readEpoch(f.Unit)
		date = call("IF", "MOD("+micros(at)+", 86400000000) = 0", call("DATE", at, `"UTC"`), call("DATE", at, literal(r.zone)))
	}
	return call("IF", isNumber, date, cast("_text", value.Date))
}

// readTimestamp reads _text: by the format, as a number, with its own zone, or in the pipeline's.
func (r cellReader) readTimestamp(f spec.Field) string {
	zone, counted := literal(r.zone), readEpoch(f.Unit)
	if countsDays(f.Unit) {
		counted = call("TIMESTAMP", readDays(f.Unit), zone)
	}
	expression := fmt.Sprintf(`CASE WHEN %s THEN %s WHEN REGEXP_CONTAINS(_text, r":[\d.]+ ?[-+A-Za-z]") THEN CAST(_text AS TIMESTAMP) ELSE TIMESTAMP(_text, %s) END`,
		isNumber, counted, zone)
	if f.Format == "" {
		return expression
	}
	if strings.HasSuffix(f.Format, "Z") && !strings.HasSuffix(f.Format, "%Z") {
		zone = `"UTC"`
	}
	return call("IFNULL", call("SAFE.PARSE_TIMESTAMP", strftime(f.Format), "_text", zone), expression)
}

var googleDirectives = strings.NewReplacer("%%", "%%", "%S.%f", "%E*S", "%T.%f", "%H:%M:%E*S", "%:z", "%Ez")

func strftime(format string) string { return literal(googleDirectives.Replace(format)) }
