package backfill

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/internal/local/warehouse"
)

func TestLoadedRowsEqualStreamedOnes(t *testing.T) {
	w := newWorld(t)
	w.Layout = layoutWith(`größe: FLOAT64, f: ARRAY<FLOAT64>, d: NUMERIC, big: BIGNUMERIC, b: BYTES, ok: BOOL, date: DATE, dt: DATETIME,
        t: TIME, ts: TIMESTAMP, g: GEOGRAPHY, j: JSON, stops: {from: stops, repeated: true, fields: {x: INT64}}`)
	const values = `"till":"\"é\n","n":-9223372036854775807,"größe":1e-300,"f":["NaN","-inf",0.1],"d":"-12345678901234567890.123456789",` +
		`"big":"1e-38","b":"AP8=","ok":false,"date":"0001-01-01","dt":"2020-02-29 01:02:03.000004","t":"23:59:59.5",` +
		`"ts":"1901-02-03T04:05:06.789012Z","g":"POINT(1 2)","j":{"a":` + "\n" + ` [1,null]},"stops":[{"x":1},{}],"other":1}` + "\n"
	var text string
	for _, at := range []time.Time{w.Now, w.Now.AddDate(-20, 0, 0)} {
		day := at.Format(time.DateOnly)
		text += `{"at":"` + day + `T01:00:00Z",` + values + `{"at":"` + day + `T02:00:00Z","till":"\"é\n"}` + "\n"
	}
	result := w.want(written(4), w.pipe(text))
	varying := regexp.MustCompile(`"(day|at|_id|_written)":[^,}]+`)
	rows := w.Rows(sales)
	if len(rows) != 2 || result.Loaded != 2 || !bytes.Equal(varying.ReplaceAll(rows[0], nil), varying.ReplaceAll(rows[1], nil)) {
		t.Errorf("loaded %d; got\n%s", result.Loaded, rows)
	}
}

func TestDaysAboutToLeaveTheWriteAPIAreLoaded(t *testing.T) {
	w := newWorld(t)
	var text string
	for n, days := range []int{-1, 0, 1, 29, 36} {
		text += fmt.Sprintf(`{"n":%d,"at":%q}`, n, w.Now.UTC().AddDate(-10, 0, days).Format(time.RFC3339))
	}
	if result := w.want(written(5), w.pipe(text)); result.Loaded != 4 {
		t.Errorf("loaded %d", result.Loaded)
	}
}

func TestALoadJobChangesAtMost4000Days(t *testing.T) {
	w := newWorld(t)
	var text strings.Builder
	for n := range 4500 {
		fmt.Fprintf(&text, `{"n":%d,"at":%q}`, n, w.Now.AddDate(-11, 0, -n).Format(time.RFC3339))
	}
	w.want(written(4500), w.pipe(text.String()))
	w.wantEach(4500)
	if w.Stats().Jobs != 2 {
		t.Errorf("got %d jobs", w.Stats().Jobs)
	}
}

func TestLoadingWithoutPermissionStopsAndResumes(t *testing.T) {
	w := newWorld(t)
	path := w.file("a", events(0, 20, 12, 0))
	w.Deny(warehouse.JobsCreate)
	w.wantError("roles/bigquery.jobUser", path)
	w.Allow()
	w.want(written(20), path)
	w.wantEach(20)
}

func TestAFailedJobIsFollowedByAnother(t *testing.T) {
	w := newWorld(t)
	path := w.file("a", events(1, 2, 12, 0))
	w.DenyLoads(true)
	w.wantError("failed: Access Denied", path)
	w.DenyLoads(false)
	w.want(written(1), path)
	if w.Stats().Jobs != 2 || w.TableStats(sales).Rows != 1 {
		t.Errorf("got %+v and %+v", w.Stats(), w.TableStats(sales))
	}
}

func TestOnlyUnreadableDataBlamesRows(t *testing.T) {
	for want, failure := range map[fault.Kind]*bq.ErrorProto{
		fault.BadRows: {Reason: "invalid", Message: "Error while reading data, error message: …"},
		fault.Invalid: {Reason: "invalid", Message: "Provided Schema does not match Table"},
		fault.Quota:   {Reason: "backendError"},
	} {
		if got := fault.Classify(explainFailure("job", failure, 1)); got != want {
			t.Errorf("%+v is %s, want %s", failure, got, want)
		}
	}
}
