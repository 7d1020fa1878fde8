package infer

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"nestd/internal/config"
)

var placeholder = regexp.MustCompile(`<(i|t|%\d+|/\d+)>`)

// repeat writes a line n times. In it, <i> is the line's number from 1, <%3> and </3> are that number's
// remainder and quotient, and <t> is a time that rises by a minute.
func repeat(n int, line string) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		text.WriteString(placeholder.ReplaceAllStringFunc(line, func(p string) string {
			by, _ := strconv.Atoi(p[2 : len(p)-1])
			switch p[1] {
			case 't':
				return now.Add(time.Duration(i) * time.Minute).Format(time.RFC3339)
			case '%':
				return strconv.Itoa(i % by)
			case '/':
				return strconv.Itoa(i / by)
			}
			return strconv.Itoa(i)
		}) + "\n")
	}
	return text.String()
}

// chosen gives what init says that it chose for time, id, key, group or events.
func chosen(result *Result, what string) string {
	for _, line := range result.Choices {
		if choice, ok := strings.CutPrefix(line, what+":"); ok {
			choice, _, _ = strings.Cut(strings.TrimSpace(choice), ";")
			return choice
		}
	}
	return none
}

func checkChoices(t *testing.T, what string, cases [][2]string) {
	t.Helper()
	for _, c := range cases {
		result, err := run(t, c[1], Options{KeyOptional: true})
		if err != nil {
			t.Errorf("%.200s: %v", c[1], err)
		} else if got := chosen(result, what); got != c[0] {
			t.Errorf("%.200s: got %s, want %s", c[1], got, c[0])
		}
	}
}

func TestKey(t *testing.T) {
	t.Parallel()
	checkChoices(t, "key", [][2]string{
		{"origin", "at,delay,distance,origin,month\n" + repeat(24, "<t>,<%2>,30<i>,AB<%4>,6")},
		{"tailnum", "at,carrier_delay,origin,tailnum\n" + repeat(24, "<t>,0,AB<%2>,N<%6>")},
		{"user", repeat(24, `{"at":"<t>","commentLength":<%2>,"channel":"#a long name","user":"u<%9>"}`)},
		{"actor.id", repeat(24, `{"created_at":"<t>","actor":{"id":<%5>,"login":"l<%5>","gravatar_id":""},"repo":{"id":<%2>}}`)},
		{"anonymousId", repeat(8, `{"at":"<t>","anonymousId":"a<%3>","userId":"u<%3>"}`) + repeat(16, `{"at":"<t>","anonymousId":"a<%3>"}`)},
		{"domain_userid", repeat(24, `{"at":"<t>","app_id":"shop","user_id":null,"useragent":"b<%2>","domain_userid":"d<%5>","domain_sessionid":"s<%7>"}`)},
		{"userIdentity.arn", repeat(24, `{"eventTime":"<t>","awsRegion":"r<%2>","userIdentity":{"type":"IAMUser","arn":"a<%3>","accountId":"1"}}`)},
		{"bikeid", "starttime,start station id,bikeid,usertype\n" + repeat(24, "<t>,<%2>,<%6>,t<%2>")},
		{"remote_addr", "at,remote_addr,version\n" + repeat(6, "<t>,10.0.0.<%2>,1.0.0.<%3>")},
		{"sensor_id", "at,sensor_id,state\n" + repeat(6, "<t>,s1,v<%2>")},
		{"taxi_id, company", "at,pickup_location,company,taxi_id\n" + repeat(90, "<t>,a very long place name <%2>,c<%3>,t<%30>")},
		{"user_id", "at,company,user_id\n" + repeat(90, "<t>,c<%4>,u<%30>")},
		{none, "at,level,user_agent,passenger_count\n" + repeat(24, "<t>,l<%2>,b<%3>,<%2>")},
	})
}

func TestTime(t *testing.T) {
	t.Parallel()
	checkChoices(t, "time", [][2]string{
		{"started", "born,updated,started\n1990-01-01,2026-01-02 10:00,2026-01-02 09:00\n"},
		{"timestamp", repeat(3, `{"properties":{"createdAt":"2020-01-01T09:00:00Z"},"receivedAt":"<t>","sentAt":"<t>","timestamp":"<t>"}`)},
		{"derived_tstamp", "etl_tstamp,collector_tstamp,dvce_created_tstamp,derived_tstamp,true_tstamp\n" + repeat(9, "<t>,<t>,<t>,<t>,")},
		{"sold", "export_time,sold\n" + repeat(3, "2026-06-02 10:00,<t>")},
		{"updated_at", "created_at,updated_at\n" + repeat(12, "202<%3>-01-01 10:00,<t>")},
		{"detail.time", repeat(3, `{"ingested_at":"<t>","detail":{"time":"<t>"}}`)},
		{"event.time", `{"user":{"id":1},"event":{"id":1,"time":1772600767}}`},
		{"createdAt", `{"createdAt":{"_seconds":1772600767,"_nanoseconds":0}}`},
		{"ts", "ts,time,response_time\n2026-01-02 10:00,0.35,12\n"},
		{"date and time", "date,time\n2026-01-02,05:06:07\n"},
		{"day and hr", "day,hr,n\n2026-01-02,5,1\n2026-01-02,06,2\n2026-01-02,23,3\n"},
		{"at", repeat(3, `{"timestamp":"<t>","events":[{"at":"<t>"}]}`)},
		{"Date and Time", "Date;Time\n31/03/2026;18.00.00\n"},
		{"crash_date and crash_time", "crash_date,report_time,crash_time\n2026-01-02T00:00:00.000,3:00,2:39\n"},
		{"@publish_time", "user_id,response_time\n1,1\n2,1\n"},
	})
}

func TestTimesFallOnTheirDays(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		text    string
		options Options
		rows    int64
	}{
		{"user,date,time\nu,2026-03-04,00:00\nu,2026-03-04,23:59\nu,2026-03-05,00:00\n", Options{Zone: "Asia/Tokyo"}, 2},
		{"user,created_at\nu,46085.01\nu,46085.99\nu,46086.5\n", Options{}, 2},
		{"user,date\nu,20516\nu,20517\n", Options{}, 2},
		{"user,at\nu,2026-03-07 23:00 EST\nu,2026-03-08 00:30 EST\nu,2026-03-08 23:30 EDT\n", Options{Zone: "America/New_York"}, 2},
		{"user,at\nu,260304-23h\nu,260305-01h\n", Options{TimeFormat: "%y%m%d-%Hh"}, 2},
	} {
		if result, _ := mustPropose(t, c.text, c.options); result.Rows != c.rows || strings.Contains(fmt.Sprint(result.Warnings), "Write API") {
			t.Errorf("%q: got %d rows and %q", c.text, result.Rows, result.Warnings)
		}
	}
}

func TestAnEventWithoutItsTimeIsNotFiledUnderToday(t *testing.T) {
	t.Parallel()
	result, err := run(t, "user,at\nu,2026-03-04\nu,\nu,2026-03-04\n", Options{})
	if err != nil || result.Rows != 1 || result.Dead != 1 || !strings.Contains(fmt.Sprint(result.Warnings), "first at stdin:3") {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestID(t *testing.T) {
	t.Parallel()
	events := repeat(30, `{"event_id":"e<i>","user":"u","at":"<t>","received_at":"<t>"}`)
	first, _, _ := strings.Cut(events, "\n")
	checkChoices(t, "id", [][2]string{
		{"event_id", events + events},
		{"event_id", events + strings.Replace(first, `"received_at":"2026`, `"received_at":"2027`, 1)},
		{"event_id", repeat(4, `{"event_id":"e<i>","at":"<t>","attempt":1}`) + repeat(2, `{"event_id":"e<i>","at":"<t>","attempt":2}`)},
		{"trip_id", "taxi_id,trip_id,trip_start\na,b,1772600767\nc,d,1772600768\n"},
		{"event.id", `{"user":{"id":1},"event":{"id":1,"time":1772600767}}`},
		{"id", "id,at\n" + repeat(30, "90<i>,<t>")},
		{none, "id,at\n" + repeat(30, "<i>,<t>")},
		{none, "LineId,EventId,at\n" + repeat(30, "90<i>,E<%4>,<t>")},
		{none, "user_id,order_id,at\n" + repeat(30, "u<i>,o<i>,<t>")},
		{none, "id,day\n7,2026-01-02\n7,2026-01-02\n"},
	})
	if result, _ := mustPropose(t, events+first, Options{}); result.Written != 30 || result.Duplicates != 1 {
		t.Errorf("got %+v", result.Outcome)
	}
}

func TestEnvelope(t *testing.T) {
	t.Parallel()
	const two = `[{"user":"a","at":"<t>"},{"user":"b","at":"<t>"}]`
	checkChoices(t, "events", [][2]string{
		{"Records", repeat(1, `{"Records":`+two+`}`)},
		{"items", repeat(3, `{"items":`+two+`,"sentAt":"<t>"}`)},
		{"batch", repeat(3, `{"batch":`+two+`,"sentAt":"<t>"}`)},
		{"response.sightings", repeat(3, `{"response":{"sightings":`+two+`},"page":<i>}`)},
		{"features", repeat(1, `{"generated":"<t>","features":[{"properties":{"time":"<t>"}},{"properties":{"time":"<t>"}}]}`)},
		{"sightings", `{"made":"2026-01-01","sightings":[` + strings.Repeat(`{"at":"2026-01-02","pad":"`+strings.Repeat("x", 2000)+`"},`, 600) + `{}]}`},
		{"events", repeat(3, `{"user":"a","at":"<t>","events":[{"page":"/"}]}`)},
		{none, repeat(3, `{"order":<i>,"at":"<t>","items":`+two+`}`)},
		{none, repeat(1, `{"order":<i>,"at":"<t>","items":[{"sku":"a"},{"sku":"b"}]}`)},
	})
	result, p := mustPropose(t, repeat(3, `{"batch":`+two+`,"app":"ios"}`), Options{})
	if got := describe(allFields(p)); result.Written != 6 || got != "app STRING, at TIMESTAMP, user STRING" {
		t.Errorf("got %d events with %s", result.Written, got)
	}
}

func TestGroup(t *testing.T) {
	t.Parallel()
	checkChoices(t, "group", [][2]string{
		{"invoice_no, country", "at,customer,invoice_no,country,sku,quantity\n" + repeat(40, "<t>,c</20>,i</5>,land </10>,s<i>,1")},
		{"session_id, browser", repeat(40, `{"at":"<t>","user":"u</20>","session_id":"s</5>","browser":"b</5>","event_name":"e</5>","lat":</5>.5}`)},
		{none, "at,customer,invoice_no,sku\n" + repeat(40, "<t>,c</20>,i</5>,s<i>")},
		{none, "at,customer,invoice_no,country\n" + repeat(40, "<t>,c</20>,i<i>,land </10>")},
	})
}

func TestConstantFieldsStayWithTheirEvents(t *testing.T) {
	t.Parallel()
	result, p := mustPropose(t, "at,user,plan\n"+repeat(60, "<t>,u<%20>,a long name of plan <%2>"), Options{})
	if len(p.Latest) > 0 || len(p.Arrays[0].Fields) != 2 || !strings.Contains(string(result.YAML), "# These never changed within a row of the sample: plan.") {
		t.Errorf("got\n%s", result.YAML)
	}
}

func TestPersonalFields(t *testing.T) {
	t.Parallel()
	result, _ := mustPropose(t, repeat(3, `{"at":"<t>","who":{"contact":"a<i>@example.com","tel":"030123456<i>"},"peer":"10.0.0.<i>",`+
		`"to":"+49 151 1234567<i>","version":"1.2.3.<i>","handle":"@a<i>","day":"2026-01-0<i>","n":"+1.234567891"}`), Options{})
	const want = "# hash: [who.contact, who.tel, peer, to]\n    # hash_key:"
	if !strings.Contains(string(result.YAML), want) || !strings.Contains(fmt.Sprint(result.Warnings), "who.contact seems to hold email addresses") {
		t.Fatalf("got %q and\n%s", result.Warnings, result.YAML)
	}
	key := func(name string) (string, bool) {
		text, ok := map[string]string{"NESTD_HASH_KEY": strings.Repeat("k", 32)}[name]
		return text, ok
	}
	if _, err := config.Parse("uncommented", []byte(strings.ReplaceAll(string(result.YAML), "# hash", "hash")), key); err != nil {
		t.Error(err)
	}
}

func TestSavedMessages(t *testing.T) {
	t.Parallel()
	batch := base64.StdEncoding.EncodeToString([]byte(repeat(2, `{"n":<i>}`)))
	text := repeat(3, `{"message":{"data":"`+batch+`","attributes":{"device_id":"d<%2>","googclient_traceparent":"x"},"messageId":"<i>",`+
		`"publishTime":"2026-05-0<i>T00:00:00Z"}}`)
	result, p := mustPropose(t, text, Options{})
	if got := describe(allFields(p)); result.Written != 6 || result.Rows != 3 || got != "device_id STRING, n INT64" || p.Key[0].From[0].String() != "@attributes.device_id" {
		t.Errorf("got %+v with %s", result.Outcome, got)
	}
}

func TestAFilesOwnTypesAreKept(t *testing.T) {
	t.Parallel()
	type row struct {
		At    int64   `parquet:"at"`
		User  string  `parquet:"user"`
		Price int64   `parquet:"price"`
		Total int64   `parquet:"total,decimal(2:18)"`
		Ratio float64 `parquet:"share"`
		Raw   []byte  `parquet:"raw"`
		Note  *int64  `parquet:"never,optional"`
		Tags  []bool  `parquet:"tags,list"`
	}
	var file strings.Builder
	if err := parquet.Write(&file, []row{{At: 1772600767, User: "7", Total: 100, Ratio: 1, Raw: []byte{1}}}); err != nil {
		t.Fatal(err)
	}
	_, p := mustPropose(t, file.String(), Options{})
	if got := describe(allFields(p)); got != "at TIMESTAMP, never INT64, price INT64, raw BYTES, share FLOAT64, tags [BOOL], total NUMERIC, user STRING" {
		t.Errorf("got %s", got)
	}
}

func TestSchemaAlone(t *testing.T) {
	t.Parallel()
	const want = "event_id STRING, lines [{sku STRING}], place_lat FLOAT64, sold TIMESTAMP, tags JSON, user_id INT64"
	for name, definition := range map[string]string{
		"sale.proto": `syntax = "proto3"; import "google/protobuf/timestamp.proto";
			message Sale { message Line { string sku = 1; } message Place { double lat = 1; }
			  string event_id = 1; int64 user_id = 2; google.protobuf.Timestamp sold = 3; repeated Line lines = 4; Place place = 5; map<string, string> tags = 6; }`,
		"sale.avsc": `{"type": "record", "name": "Sale", "fields": [{"name": "event_id", "type": "string"}, {"name": "user_id", "type": ["null", "long"]},
			{"name": "sold", "type": {"type": "long", "logicalType": "timestamp-micros"}}, {"name": "tags", "type": {"type": "map", "values": "string"}},
			{"name": "lines", "type": {"type": "array", "items": {"type": "record", "name": "Line", "fields": [{"name": "sku", "type": "string"}]}}},
			{"name": "place", "type": {"type": "record", "name": "Place", "fields": [{"name": "lat", "type": "double"}]}}]}`,
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(definition), 0o600); err != nil {
			t.Fatal(err)
		}
		schema, err := ReadSchema(path, "")
		if err != nil {
			t.Fatal(err)
		}
		result, err := Config(t.Context(), nil, Options{Schema: schema})
		if err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Parse("proposed", result.YAML, nil)
		if err != nil {
			t.Fatal(err)
		}
		choices := chosen(result, "time") + " " + chosen(result, "id") + " " + chosen(result, "key")
		if p := cfg.Pipelines[0]; describe(allFields(p)) != want || choices != "sold event_id user_id" || p.Schema == nil {
			t.Errorf("%s: got\n%s", name, result.YAML)
		}
	}
}
