package infer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestTypes(t *testing.T) {
	for _, c := range []struct{ name, values, want string }{
		{"v", `1, "2", null, ""`, "v INT64"},
		{"v", `2, 2.5`, "v FLOAT64"},
		{"v", `4.0, 0.0`, "v FLOAT64"},
		{"price", `4, 5`, "price FLOAT64"},
		{"CustomerID", `17850.0, 13047.0`, "CustomerID INT64"},
		{"v", `"007", "12"`, "v STRING"},
		{"v", `"+4915112345678"`, "v STRING"},
		{"v", `"555 123 456"`, "v STRING"},
		{"v", `"12E3", "14"`, "v STRING"},
		{"zip", `"60601"`, "zip STRING"},
		{"v", `9007199254740993`, "v INT64"},
		{"v", `9007199254740993, 0.5`, "v NUMERIC"},
		{"v", `18446744073709551615`, "v NUMERIC"},
		{"user_id", `18446744073709551615`, "user_id STRING"},
		{"v", `0.30000000000000004`, "v FLOAT64"},
		{"v", `0.1234567890123456789012`, "v BIGNUMERIC"},
		{"v", `1e999`, "v STRING"},
		{"v", `"$8.75", "$1,200.00", "0"`, "v NUMERIC $"},
		{"v", `"(1.50)", "2.25"`, "v NUMERIC currency"},
		{"v", `"$8.75", "€1.50"`, "v STRING"},
		{"v", `"TOP 10", "TOP 20"`, "v STRING"},
		{"v", `"1,234.5", "1,000"`, "v FLOAT64 decimal_point"},
		{"v", `"1,234", "12"`, "v STRING"},
		{"v", `true, "FALSE"`, "v BOOL"},
		{"v", `"no", "n"`, "v STRING"},
		{"v", `1, true`, "v STRING"},
		{"v", `1, "NA", 2`, "v INT64"},
		{"v", `null`, "v STRING"},
		{"v", `"2026-01-02"`, "v DATE"},
		{"v", `"2026-01-02", "2026-01-02T00:00:00Z"`, "v TIMESTAMP"},
		{"v", `"2026-017"`, "v STRING"},
		{"v", `"1.2.10", "1.3.11"`, "v STRING"},
		{"v", `"20-10-11"`, "v STRING"},
		{"v", `"05:06:07"`, "v TIME"},
		{"v", `"1/2/2026 8:45 PM", "1/13/2026 10:00 AM"`, "v TIMESTAMP %m/%d/%Y %I:%M %p"},
		{"v", `"2026-01-02", "31.01.2026"`, "v DATE %d.%m.%Y"},
		{"v", `"31/01/26 08:00:00.5 +01:00"`, "v TIMESTAMP %d/%m/%y %H:%M:%S.%f %z"},
		{"v", `"31-Jan-26"`, "v DATE %d-%b-%y"},
		{"v", `1772600767`, "v INT64"},
		{"updated_at", `1772600767000`, "updated_at TIMESTAMP"},
		{"ship_date", `20260131`, "ship_date DATE %Y%m%d"},
		{"v", `"0123456789abcdef", "1111111111111111"`, "v STRING"},
		{"v", `"41007", "41008"`, "v STRING"},
		{"trip_seconds", `"600", "900"`, "trip_seconds INT64"},
		{"v", `"8.75", "9"`, "v FLOAT64"},
		{"release", `"1.10", "1.20"`, "release STRING"},
		{"app_version", `"8.10", "9.1"`, "app_version STRING"},
		{"v", `"1,2", "3,4"`, "v STRING"},
		{"v", `"8,75 €", "1.500 €"`, "v NUMERIC decimal_comma €"},
		{"v", `"2026-01-02 10:00", "0000-00-00 00:00:00"`, "v TIMESTAMP"},
		{"v", `{"seconds": 1772600767, "nanos": 5}, {"seconds": "1772600768"}`, "v TIMESTAMP"},
		{"v", `{"seconds": 90, "nanos": 5}`, "v_nanos INT64, v_seconds INT64"},
		{"v", `{"ann@example.com": 1}, {"bob@example.com": 2}`, "v JSON"},
		{"v", `[1, 2.5], []`, "v [FLOAT64]"},
		{"v", `["1", ""]`, "v [STRING]"},
		{"v", `[1, null]`, "v JSON"},
		{"v", `[[1]]`, "v JSON"},
		{"v", `{"a": 1}, 2`, "v JSON"},
		{"v", `{}`, "v JSON"},
		{"v", `{"2026-01-01": 1, "2026-01-02": 2}`, "v JSON"},
		{"v", `{"a": {"b": 1}}, null, {"c": "x"}`, "v_a_b INT64, v_c STRING"},
		{"v", `[{"a": 1, "b": {"c": [true]}}, {}]`, "v [{a INT64, b_c [BOOL]}]"},
		{"v", `{"Ab": 1}, {"ab": "x"}, {"AB": 2}`, "v_Ab STRING"},
		{"v", `{"a": 1, "A": "x"}`, "v_A_2 STRING, v_a INT64"},
		{"v", strings.Repeat(`{"a":`, 40) + "1" + strings.Repeat("}", 40), "v" + strings.Repeat("_a", maxDepth-1) + " JSON"},
	} {
		var values []json.RawMessage
		if err := json.Unmarshal([]byte("["+c.values+"]"), &values); err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		for _, v := range values {
			fmt.Fprintf(&text, "{%q: %s}\n", c.name, v)
		}
		t.Run(c.want, func(t *testing.T) {
			_, p := mustPropose(t, text.String(), Options{Time: "@publish_time", Events: none})
			got := describe(allFields(p))
			if got != c.want {
				t.Errorf("%s: got %s", c.values, got)
			}
		})
	}
}

func TestTypesOfCells(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"a,b\n1012.3,1\n1e3,2\n", "a FLOAT64, b INT64"},
		{"a,b\n12E3,1e5\n14,7\n", "a STRING, b FLOAT64"},
		{"CustomerID,sku,InvoiceNo\n17850.0,41007,536365\n", "CustomerID INT64, InvoiceNo STRING, sku STRING"},
		{"a,b\n\"41007\",1\n\"41008\",2\n", "a STRING, b INT64"},
		{"a,b\n\"1,234,567\",1.5\n\"1,200\",2\n", "a INT64 decimal_point, b FLOAT64"},
		{"a;b;n;gateway;build;site_id\n20,5;950;3;192.168.178.100;2.100;7\n1.234,5;1.200;4;192.168.178.101;2.110;7\n",
			"a FLOAT64 decimal_comma, b INT64 decimal_comma, build STRING, gateway STRING, n INT64 decimal_comma, site_id INT64"},
		{"a,b\n\"2,55\",x\n\"1234,5\",y\n", "a FLOAT64 decimal_comma, b STRING"},
		{"a,b\n\"1,2\",0.5\n", "a STRING, b FLOAT64"},
		{"paid_at,wait_time\n46085.5,40000\n", "paid_at TIMESTAMP spreadsheet, wait_time INT64"},
	} {
		if _, p := mustPropose(t, c.text, Options{Time: "@publish_time"}); describe(allFields(p)) != c.want {
			t.Errorf("%q: got %s", c.text, describe(allFields(p)))
		}
	}
}

func TestNullMarkerThatIsACountry(t *testing.T) {
	_, p := mustPropose(t, "n,m,country\n1,n/a,US\nNA,2,NA\n", Options{})
	if got := describe(allFields(p)); !slices.Equal(p.Nulls, []string{"n/a"}) || got != "country STRING, m INT64, n STRING" {
		t.Errorf("got nulls %q and %s", p.Nulls, got)
	}
}

func TestNamesStayText(t *testing.T) {
	keys := []string{"${HOME}", "$${x}", "a\nb: c", `"q" \`, "a.b", "a b", "a_b", "@timestamp", "", "null", "_id", "1st", "Größe é", "名前",
		"# x", "5 % off", "t > 30", "a ? b", "x && y", "!z", "a in b", "f(x)", "p - q", "day", "Events", "\u2028\x00", "message_id", strings.Repeat("long", 400)}
	event := map[string]string{}
	for i, key := range keys {
		event[key] = "text" + strconv.Itoa(i)
	}
	text, _ := json.Marshal(event)
	_, p := mustPropose(t, string(text), Options{ID: "a.b", Key: []string{"${HOME}"}, Time: "@publish_time"})
	var paths []string
	taken := map[string]bool{p.Day: true, p.Arrays[0].Name: true}
	for _, f := range allFields(p) {
		paths, taken[strings.ToLower(f.Name)] = append(paths, f.From[0].Keys...), true
	}
	slices.Sort(paths)
	slices.Sort(keys)
	if !slices.Equal(paths, keys) || len(taken) != len(keys)+2 || !slices.Equal(p.ID[0].Keys, []string{"a.b"}) {
		t.Errorf("got paths %q, id %q and %d names", paths, p.ID, len(taken))
	}
}

func TestUnboundedKeys(t *testing.T) {
	var text strings.Builder
	for i := range 2 * maxNodes {
		fmt.Fprintf(&text, `{"kind":"x","scores":{"u%d":1},"rare%d":1}`+"\n", i, i)
	}
	if _, p := mustPropose(t, text.String(), Options{}); describe(allFields(p)) != "kind STRING, scores JSON" {
		t.Errorf("got %.200s", describe(allFields(p)))
	}
}
