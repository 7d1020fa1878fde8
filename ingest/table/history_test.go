package table

import (
	"strings"
	"testing"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto/spec"
)

// Only the _flat view remembers that the column riders read the field count.
func TestFlatKeepsReadingARenamedColumn(t *testing.T) {
	f := newFixture(t, bq.Dataset{})
	f.prepare(layoutOf(t, "riders: {type: INT64, from: count}"))
	renamed := layoutOf(t, "people: {type: INT64, from: count}")
	for range 2 {
		f.prepare(renamed)
		for _, suffix := range []string{spec.FlatSuffix, spec.UnnestedSuffix} {
			if query := f.bq.Table(rowsTable + suffix).View.Query; !strings.Contains(query, ".`riders`") || !strings.Contains(query, ".`people`") {
				t.Fatalf("%s does not read both names:\n%s", suffix, query)
			}
		}
	}
}
