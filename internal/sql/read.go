package sql

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// read converts a flat table's scalar to a column's type. The flat column's own type is not known here: it may be
// the same, or text as the events spell it. What cannot be read without loss fails the statement.
func (t table) read(f spec.Field, at string) string {
	text := t.text(at)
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
		return "(SELECT " + t.readTimestamp(f) + " FROM UNNEST([" + text + "]) AS _text)"
	case value.Date, value.Datetime, value.Time:
		if f.Format != "" {
			return call("IFNULL", call("SAFE.PARSE_"+f.Type.String(), strftime(f.Format), text), cast(text, f.Type))
		}
	case value.Int64, value.Float64, value.Numeric, value.BigNumeric:
		if f.Format != "" { // a cast would misread 1.500 with a decimal comma, so only a number compiles
			return call("IFNULL", at, cast("NULL", f.Type))
		}
	}
	return cast(text, f.Type)
}

// text is a scalar as a STRING, or NULL if the config says that it means NULL.
func (t table) text(at string) string {
	text := cast(at, value.String)
	for _, null := range t.Pipeline.Nulls {
		text = call("NULLIF", text, literal(null))
	}
	return text
}

func jsonLiteral(text string) string {
	encoded, _ := json.Marshal(text) // a string cannot fail
	return literal(string(encoded))
}

// readTimestamp reads _text: by the format, as an epoch number, with its own zone, or in the pipeline's.
func (t table) readTimestamp(f spec.Field) string {
	const number = "CAST(_text AS NUMERIC)"
	micros := map[string]string{"s": number + " * 1000000", "ms": number + " * 1000", "us": number, "ns": number + " / 1000"}
	byMagnitude := "CASE"
	for i, unit := range []string{"s", "ms", "us", "ns"} { // 1980 to 2200
		byMagnitude += fmt.Sprintf(" WHEN %s BETWEEN 315532800e%d AND 7258118400e%[2]d THEN %s", number, 3*i, micros[unit])
	}
	byMagnitude += " ELSE " + failure("an epoch number is outside 1980 to 2200 in every unit") + " END"

	zone := literal(t.Pipeline.Zone)
	expression := fmt.Sprintf(`CASE WHEN REGEXP_CONTAINS(_text, r"^-?[\d.]+$") THEN TIMESTAMP_MICROS(CAST(FLOOR(%s) AS INT64))`+
		` WHEN REGEXP_CONTAINS(_text, r":[\d.]+ ?[-+A-Za-z]") THEN CAST(_text AS TIMESTAMP) ELSE TIMESTAMP(_text, %s) END`,
		cmp.Or(micros[f.Unit], byMagnitude), zone)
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
