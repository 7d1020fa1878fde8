package sql

import (
	"strings"
	"testing"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
)

const trips = `id: id
key: {company: STRING, taxi: STRING}
latest: {driver: STRING}
arrays:
  details: {fields: {id: STRING, at: TIMESTAMP, miles: FLOAT64}}
  payment: {fields: {fare: FLOAT64, tips: FLOAT64}}
rollups: {tipped: {sum: payment.tips}}`

func leafNames(paths []proto.ColumnPath) string {
	return strings.Join(each(paths, proto.ColumnPath.String), " ")
}

func TestANarrowQueryReadsOnlyTheLeavesThatItNeeds(t *testing.T) {
	probes, err := Probes(layoutOf(t, trips), Existing{}, time.Now())
	if err != nil || probes[0].Question != "the sum of tips by company" {
		t.Fatal(probes, err)
	}
	want := map[string]string{
		"":                  "payment.tips company day",
		spec.UnnestedSuffix: "company day payment.tips",
		spec.FlatSuffix:     "_written company day details.id payment.tips taxi",
		spec.DailySuffix:    "_written company day details.at details.id payment.fare payment.tips taxi",
	}
	for _, reading := range probes[0].Readings {
		if got := leafNames(reading.Columns); got != want[reading.Suffix] {
			t.Errorf("t%s reads %s, want %s", reading.Suffix, got, want[reading.Suffix])
		}
	}
}

func TestARollupOfDailyReadsOneLeaf(t *testing.T) {
	l := layoutOf(t, trips)
	const want = "_written company day details.id payment.tips taxi"
	if got := leafNames(daily(l, schemaOf(l, nil)).reads([]string{"tipped"})); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Whether these bill every field of an array of STRUCTs is not documented.
func TestViewsTakeNoLengthsOfArrays(t *testing.T) {
	views, err := Views(layoutOf(t, trips), Existing{})
	if err != nil {
		t.Fatal(err)
	}
	for _, view := range views {
		if strings.Contains(view.Query, "ARRAY_LENGTH") || strings.Contains(view.Query, "GENERATE_ARRAY") {
			t.Errorf("%s takes the length of an array:\n%s", view.Table, view.Query)
		}
	}
}
