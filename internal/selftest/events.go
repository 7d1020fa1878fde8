package selftest

import (
	"context"
	"fmt"
	"strings"
	"time"

	"nestd/internal/config"
	"nestd/proto"
)

// The sandbox's tables, which have the same columns.
const (
	eventsTable = "events" // the daemon writes it
	probesTable = "probes" // the checks append to it themselves
)

// configText keeps every window open until it is flushed.
const configText = `
project: ${PROJECT}
state: ${STATE}
pipelines:
  selftest:
    subscription: ${NAME}
    table: ${NAME}.${TABLE}
    id: id
    time: ts
    key: {entity: STRING}
    window: {grace: 1h, max_age: 2h}
    arrays:
      samples:
        when: {kind: sample}
        fields:
          id: STRING
          ts: TIMESTAMP
%s
      odd: {when: {kind: odd}, fields: {id: STRING, n: INT64, doc: JSON}}
      even: {when: {kind: even}, fields: {id: STRING, n: INT64}}
      teams:
        when: {kind: odd}
        key: {team: STRING}
        latest: {n: INT64}
        arrays: {members: {fields: {id: STRING}}}
    rollups: {odd_count: {count: odd}}
    summary: {by: [entity]}
`

// config gives the daemon's config, writing to the table of this name.
func (b *sandbox) config(table string) (*config.Config, *proto.Layout, error) {
	var fields []string
	for _, c := range columns {
		fields = append(fields, "          "+c.name+": "+c.definition)
	}
	variables := map[string]string{"PROJECT": b.Project, "STATE": b.state, "NAME": b.name, "TABLE": table}
	cfg, err := config.Parse("selftest", fmt.Appendf(nil, configText, strings.Join(fields, "\n")), func(name string) (string, bool) {
		return variables[name], variables[name] != ""
	})
	if err != nil {
		return nil, nil, err
	}
	layout, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
	return cfg, layout, err
}

// column is a field of the samples array, with the values that are sent in it.
type column struct {
	name, definition string
	values           [2]sample
}

// sample is a value as an event spells it, and SQL that is true if the stored value, written as v, is the same.
type sample struct{ json, test string }

// columns has every type, at the ends of its range or in its most awkward spelling.
var columns = []column{
	{"text", "STRING", [2]sample{{`"größe 😀 'a' \\"`, `v = "größe 😀 'a' \\"`}, {`""`, `v = ''`}}},
	{"größe", "STRING", [2]sample{{`"M"`, `v = 'M'`}, {`null`, `v IS NULL`}}},
	{"raw", "BYTES", [2]sample{{`"AP+A"`, `TO_HEX(v) = '00ff80'`}, {`null`, `v IS NULL`}}},
	{"whole", "INT64", [2]sample{{`9223372036854775807`, `v = 9223372036854775807`}, {`-9223372036854775808`, `v + 1 = -9223372036854775807`}}},
	{"ratio", "FLOAT64", [2]sample{{`1.5e-300`, `v = 1.5e-300`}, {`-0.1`, `v = -0.1`}}},
	{"price", "NUMERIC", [2]sample{
		{`"99999999999999999999999999999.999999999"`, `v = NUMERIC '99999999999999999999999999999.999999999'`},
		{`-0.000000001`, `v = NUMERIC '-0.000000001'`},
	}},
	{"huge", "BIGNUMERIC", [2]sample{
		{`"12345678901234567890123456789012345678.5"`, `v = BIGNUMERIC '12345678901234567890123456789012345678.5'`},
		{`-128`, `v = BIGNUMERIC '-128'`},
	}},
	{"flag", "BOOL", [2]sample{{`true`, `v`}, {`false`, `NOT v`}}},
	{"moment", "TIMESTAMP", [2]sample{
		{`"2024-02-29T23:59:59.123456+01:00"`, `UNIX_MICROS(v) = 1709247599123456`}, {`"1969-12-31T23:59:59Z"`, `UNIX_MICROS(v) = -1000000`},
	}},
	{"birthday", "DATE", [2]sample{{`"9999-12-31"`, `v = DATE '9999-12-31'`}, {`"1900-01-01"`, `v = DATE '1900-01-01'`}}},
	{"civil", "DATETIME", [2]sample{
		{`"2024-02-29 23:59:58.123456"`, `v = DATETIME '2024-02-29 23:59:58.123456'`}, {`"1900-01-01 00:00:00"`, `v = DATETIME '1900-01-01 00:00:00'`},
	}},
	{"clock", "TIME", [2]sample{{`"23:59:58.123456"`, `v = TIME '23:59:58.123456'`}, {`"00:00:00"`, `v = TIME '00:00:00'`}}},
	{"place", "GEOGRAPHY", [2]sample{{`"POINT(-87.5 41.25)"`, `ABS(ST_X(v) + 87.5) + ABS(ST_Y(v) - 41.25) < 1e-9`}, {`null`, `v IS NULL`}}},
	{"doc", "JSON", [2]sample{
		{`{"a":[1,"é"]}`, `JSON_VALUE(v, '$.a[1]') = 'é'`},
		{`{"a":123456789012345678901234567890}`, `JSON_VALUE(v, '$.a') = '123456789012345678901234567890'`},
	}},
	{"tags", "ARRAY<INT64>", [2]sample{{`[3,-1]`, `ARRAY_LENGTH(v) = 2 AND v[SAFE_OFFSET(1)] = -1`}, {`[]`, `ARRAY_LENGTH(v) = 0`}}},
	{"lines", "{repeated: true, fields: {parts: {repeated: true, fields: {sku: STRING}}}}", [2]sample{
		{`[{"parts":[]},{"parts":[{"sku":"a"},{"sku":"b"}]}]`, `v[SAFE_OFFSET(1)].parts[SAFE_OFFSET(1)].sku = 'b'`},
		{`[]`, `ARRAY_LENGTH(v) = 0`},
	}},
}

// yesterday gives midnight in UTC of the day that the events have.
func yesterday() time.Time { return time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -1) }

// event is a line of JSON. Its time is n seconds into the day, and more is further members, each after a comma.
func event(day time.Time, entity, kind string, n int, more string) string {
	at := day.Add(time.Duration(n) * time.Second).Format(time.RFC3339)
	return fmt.Sprintf(`{"id":"%s%d","entity":%q,"kind":%q,"ts":%q%s}`+"\n", entity, n, entity, kind, at, more)
}

// sampleEvent has the nth value of each column.
func sampleEvent(day time.Time, n int) string {
	var members strings.Builder
	for _, c := range columns {
		fmt.Fprintf(&members, ",%q:%s", c.name, c.values[n].json)
	}
	return event(day, "v", "sample", n, members.String())
}

// numberEvent joins the array even, or the array odd and the group teams.
func numberEvent(day time.Time, n int) string {
	return event(day, "n", []string{"even", "odd"}[n%2], n, fmt.Sprintf(`,"n":%d,"team":"a"`, n))
}

// expectNumbers checks that an entity's row has 1 and 3 in the array odd, and 2 and 4 in the array even.
func (b *sandbox) expectNumbers(ctx context.Context, table, entity string) error {
	return b.expect(ctx, "the lengths and numbers of the arrays odd and even",
		"SELECT ARRAY_LENGTH(odd), odd[SAFE_OFFSET(0)].n, odd[SAFE_OFFSET(1)].n, ARRAY_LENGTH(even), even[SAFE_OFFSET(0)].n, even[SAFE_OFFSET(1)].n "+
			"FROM "+b.table(table)+" WHERE day >= DATE '2000-01-01' AND entity = '"+entity+"'", "2 1 3 2 2 4")
}
