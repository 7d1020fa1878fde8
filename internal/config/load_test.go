package config

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"nestd/proto/spec"
	"nestd/proto/value"
)

const (
	head        = "project: p\nstate: /data\n"
	shape       = "time: at, latest: {v: INT64}"
	onePipeline = "pipelines:\n  a: {subscription: s, table: d.t, " + shape + "}\n"
)

// file gives a config whose one pipeline has these lines, and then whatever else a valid one needs.
func file(lines ...string) string {
	for _, line := range []string{
		"subscription: s", "table: d.t", "time: at", "key: {k: STRING}",
		"arrays: {e: {fields: {v: INT64, name: STRING, doc: JSON}}}",
	} {
		key, _, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(lines, func(given string) bool { return strings.HasPrefix(strings.TrimPrefix(given, "‸"), key) }) {
			lines = append(lines, line)
		}
	}
	return head + "pipelines:\n  a:\n    " + strings.Join(lines, "\n    ") + "\n"
}

func stateless(text string) string { return strings.Replace(text, "/data", "none", 1) }

func environment(variables ...string) Env {
	return func(name string) (string, bool) {
		for _, v := range variables {
			if text, ok := strings.CutPrefix(v, name+"="); ok {
				return text, true
			}
		}
		return "", false
	}
}

func parse(t *testing.T, text string, variables ...string) *Config {
	t.Helper()
	c, err := Parse("f.yaml", []byte(text), environment(variables...))
	if err != nil {
		t.Fatal(err)
	}
	checkRoundTrip(t, c)
	return c
}

func pipeline(t *testing.T, lines ...string) *spec.Pipeline {
	t.Helper()
	return parse(t, file(lines...)).Pipelines[0]
}

func checkRoundTrip(t *testing.T, c *Config) {
	t.Helper()
	var back []*spec.Pipeline
	if err := json.Unmarshal([]byte(asJSON(t, c.Pipelines)), &back); err != nil {
		t.Fatal(err)
	}
	for i, p := range c.Pipelines { // secrets are not saved
		equal(t, back[i].Variables, nil)
		back[i].Variables = p.Variables
		if p.Hash != nil {
			equal(t, back[i].Hash.Key, nil)
			back[i].Hash.Key = p.Hash.Key
		}
	}
	equal(t, back, c.Pipelines)
}

func asJSON[T any](t *testing.T, v T) string {
	t.Helper()
	text, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %s\nwant %s", asJSON(t, got), asJSON(t, want))
	}
}

func keys(keys ...string) spec.Path { return spec.Path{Keys: keys} }

func scalar(name string, t value.Type) *spec.Field {
	return &spec.Field{Name: name, Type: t, From: []spec.Path{keys(name)}}
}

func TestDefaults(t *testing.T) {
	text := file("arrays: {e: {fields: {v: INT64}}}", "window: {}", "skip: {}")
	want := &Config{Project: "p", State: "/data", Listen: "127.0.0.1:8080", Pipelines: []*spec.Pipeline{{
		Name: "a", Subscription: "projects/p/subscriptions/s", Table: spec.Table{Project: "p", Dataset: "d", Name: "t"},
		Time: spec.Field{Type: value.Timestamp, From: []spec.Path{keys("at")}}, Zone: "UTC", Day: "day",
		Key:       []*spec.Field{scalar("k", value.String)},
		Arrays:    []*spec.Array{{Name: "e", Fields: []*spec.Field{scalar("v", value.Int64)}}},
		Window:    spec.Window{Grace: 15 * time.Minute, MaxAge: 26 * time.Hour, MaxBytes: 4 << 20, Remember: 24 * time.Hour},
		ClusterBy: []string{"k"}, Partition: spec.Partition{RequireFilter: true},
	}}}
	equal(t, parse(t, text), want)
	equal(t, parse(t, text, "CLOUD_RUN_JOB=compact"), want)
	equal(t, parse(t, "\ufeff---\r\n"+strings.ReplaceAll(text, "\n", "\r\n")+"---\r\n"), want)

	want.State, want.Listen, want.Pipelines[0].Window.MaxAge = "", ":9000", 30*time.Minute
	equal(t, parse(t, stateless(text), "K_SERVICE=nestd", "PORT=9000"), want)
}

func TestSettings(t *testing.T) {
	p := pipeline(t,
		"subscription: projects/other/subscriptions/s", "table: example.com:other.d.t-1", "budget: 1.5GiB",
		"id: [a.b, [c.d], @attributes.x.y]", "ignore: debug", "nulls: [NA, NULL, '']",
		"window: {grace: 1ms, idle: 1d12h, max_age: 2d, max_bytes: 8MiB, max_events: 3, remember: 1h}",
		"partition: {require_filter: false, expire: 400d}")
	equal(t, p.Subscription, "projects/other/subscriptions/s")
	equal(t, p.Table, spec.Table{Project: "example.com:other", Dataset: "d", Name: "t-1"})
	equal(t, p.Budget, 3<<29)
	equal(t, p.ID, []spec.Path{keys("a", "b"), keys("c.d"), {Meta: spec.Attribute, Keys: []string{"x.y"}}})
	equal(t, p.Ignore, []spec.Path{keys("debug")})
	equal(t, p.Nulls, []string{"NA", "NULL", ""})
	equal(t, p.Window, spec.Window{Grace: time.Millisecond, Idle: 36 * time.Hour, MaxAge: 48 * time.Hour, MaxBytes: 8 << 20, MaxEvents: 3, Remember: time.Hour})
	equal(t, p.Partition, spec.Partition{Expire: 400 * oneDay})
	equal(t, pipeline(t, "window: {idle: off, max_events: off}", "timezone: utc"), pipeline(t))
	equal(t, pipeline(t, "partition: {expire: never}").Partition, spec.Partition{RequireFilter: true, Forever: true})
}

func TestColumnForms(t *testing.T) {
	p := pipeline(t, `latest: {
      tags: ARRAY<STRING>, ns: {type: INT64, repeated: true},
      h: {type: BYTES, format: hex, required: true, also: [old.h, [a.b]]},
      group: {fields: {m: {type: STRING, from: @message_id}}},
      object: {from: x.y, fields: {v: BOOL}},
      stops: {repeated: true, fields: {v: BOOL}}}`)
	v := []*spec.Field{scalar("v", value.Bool)}
	equal(t, p.Latest, []*spec.Field{
		{Name: "tags", Type: value.String, Repeated: true, From: []spec.Path{keys("tags")}},
		{Name: "ns", Type: value.Int64, Repeated: true, From: []spec.Path{keys("ns")}},
		{Name: "h", Type: value.Bytes, Format: "hex", Required: true, From: []spec.Path{keys("h"), keys("old", "h"), keys("a.b")}},
		{Name: "group", Fields: []*spec.Field{{Name: "m", Type: value.String, From: []spec.Path{{Meta: spec.MessageID}}}}},
		{Name: "object", From: []spec.Path{keys("x", "y")}, Fields: v},
		{Name: "stops", Repeated: true, From: []spec.Path{keys("stops")}, Fields: v},
	})
}

func TestNamesStayText(t *testing.T) {
	for _, name := range []string{"on", "no", "null", "1", "1e3", "true", "select", "größe", "2fa", "Trip ID", "a-b", "type", "fields"} {
		p := pipeline(t, "key: {"+name+": STRING}", "cluster_by: ["+name+"]", "skip: {"+name+": x}")
		equal(t, p.Key, []*spec.Field{scalar(name, value.String)})
		equal(t, p.ClusterBy, []string{name})
		equal(t, p.Skip[0].Path, keys(name))
	}
}

func TestMatchesAreSortedText(t *testing.T) {
	p := pipeline(t, `skip: {z: [true, 1.0, 007, "null", true], a.b: [x, "*"], ["@type"]: "", @attributes.k: v}`)
	equal(t, p.Skip, spec.Match{
		{Path: keys("@type"), Values: []string{""}},
		{Path: keys("a", "b"), Values: []string{spec.AnyValue}},
		{Path: keys("z"), Values: []string{"007", "1.0", "null", "true"}},
		{Path: spec.Path{Meta: spec.Attribute, Keys: []string{"k"}}, Values: []string{"v"}},
	})
}

func TestReferencesTakeTrueNames(t *testing.T) {
	p := pipeline(t,
		"arrays: {Orders: {fields: {Items: {repeated: true, fields: {Qty: INT64}}}}}",
		"rollups: {N: {count: orders}, units: {sum: ORDERS.items.qty}}",
		"cluster_by: [n, DAY, K]", "summary: {by: K}")
	equal(t, p.Rollups, []spec.Rollup{{Name: "N", Op: spec.Count, Of: []string{"Orders"}}, {Name: "units", Op: spec.Sum, Of: []string{"Orders", "Items", "Qty"}}})
	equal(t, p.ClusterBy, []string{"N", "day", "k"})
	equal(t, p.Summary, &spec.Summary{By: []string{"k"}})
}

func TestClusterBy(t *testing.T) {
	key := "key: {a: BYTES, b: STRING, c: TIME, d: INT64, e: BOOL, f: DATE, g: STRING}"
	equal(t, pipeline(t, key, "arrays:", "latest: {v: BOOL}").ClusterBy, []string{"b", "d", "e", "f"})
	equal(t, pipeline(t, "cluster_by: []").ClusterBy, nil)
	equal(t, pipeline(t, "key: {}").ClusterBy, nil)
}

func TestTimeSharesItsSpelling(t *testing.T) {
	p := pipeline(t, "time: {from: m.at, unit: ms}", `latest: {
      same: {type: TIMESTAMP, from: m.at}, inside: {from: m, fields: {AT: TIMESTAMP}},
      own: {type: TIMESTAMP, from: m.at, unit: s}, number: {type: INT64, from: m.at}, at: TIMESTAMP,
      m: {repeated: true, fields: {at: TIMESTAMP}}}`)
	var units []string
	for _, f := range p.Latest {
		if f.Fields != nil {
			f = f.Fields[0]
		}
		units = append(units, f.Unit)
	}
	equal(t, units, []string{"ms", "ms", "s", "", "", ""})

	p = pipeline(t, `arrays: {e: {fields: {at: {type: TIMESTAMP, format: "%d.%m.%Y", also: ts}}}}`)
	equal(t, p.Time, spec.Field{Type: value.Timestamp, From: []spec.Path{keys("at")}, Format: "%d.%m.%Y"})
}

func TestVariables(t *testing.T) {
	const yamlText = "x], id: y # ${A}\n"
	p := parse(t, file(
		"table: ${A}.t_${UNSET:-prod} # ${UNSET}",
		"window: {grace: ${GRACE}, idle: ${EMPTY:-1m}}",
		`nulls: [${YAML}, $${A}, "${UNSET:-a, b}", $A, &once $${GRACE}, *once]`,
	), "A=a", "GRACE=5m", "EMPTY=", "YAML="+yamlText).Pipelines[0]
	equal(t, p.Table, spec.Table{Project: "p", Dataset: "a", Name: "t_prod"})
	equal(t, p.Redact("p.a.t_prod, grace 5m, max_age 15m, "+yamlText), "p.${A}.t_prod, grace ${GRACE}, max_age 15m, ${YAML}")
	equal(t, []time.Duration{p.Window.Grace, p.Window.Idle}, []time.Duration{5 * time.Minute, time.Minute})
	equal(t, p.Nulls, []string{yamlText, "${A}", "a, b", "$A", "${GRACE}", "${GRACE}"})
}

func TestErrorsDoNotShowVariables(t *testing.T) {
	_, err := Parse("f.yaml", []byte(file("table: ${TABLE}")), func(name string) (string, bool) { return "top secret", name == "TABLE" })
	if err == nil || !strings.Contains(err.Error(), `"${TABLE}" is not a table`) {
		t.Errorf("got %v", err)
	}
}

func TestHeadersAreNotTakenForExpressions(t *testing.T) {
	for _, from := range []string{"Price (USD)", "Country / Region", "user-id", "km/h", "Weight[kg]", "v-2"} {
		equal(t, pipeline(t, `latest: {v: STRING, w: {type: STRING, from: "`+from+`"}}`).Latest[1].From, []spec.Path{keys(from)})
	}
	for column, from := range map[string]string{"size_bytes": "Size(bytes)", "tolls_extras": "Tolls + Extras", "discount_off": "Discount % off"} {
		equal(t, pipeline(t, `latest: {`+column+`: {type: STRING, from: "`+from+`"}}`).Latest[0].From, []spec.Path{keys(from)})
	}
}

func TestHashKeyComesFromAFileBesideTheConfig(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "key"), []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := Parse(filepath.Join(folder, "f.yaml"), []byte(file("hash: name", "hash_key: {file: key}")), nil)
	if err != nil {
		t.Fatal(err)
	}
	checkRoundTrip(t, c)
	equal(t, c.Pipelines[0].Hash, parse(t, file("hash: name", "hash_key: {env: K}"), "K=secret").Pipelines[0].Hash)
}

func TestAnchorsAndMerges(t *testing.T) {
	got := pipeline(t, "arrays: {x: {fields: &x {a: BOOL, b: BOOL}}, y: {fields: {first: DATE, <<: [*x, {a: JSON, c: JSON}], b: TIME}}, z: {fields: *x}}")
	want := pipeline(t, "arrays: {x: {fields: {a: BOOL, b: BOOL}}, y: {fields: {first: DATE, a: BOOL, c: JSON, b: TIME}}, z: {fields: {a: BOOL, b: BOOL}}}")
	equal(t, got, want)

	c := parse(t, strings.Replace(file(), "  a:", "  a: &a", 1)+"  b: {<<: *a, subscription: s2, table: d.t2}\n")
	equal(t, c.Pipelines[1].Arrays, c.Pipelines[0].Arrays)
	equal(t, c.Pipelines[1].Table.Name, "t2")
}

func TestLoad(t *testing.T) {
	t.Setenv("NESTD_STATE", "/mnt/state")
	c, err := Load("../../examples/taxi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, c.State, "/mnt/state")
	if zone, err := c.Pipelines[0].Location(); err != nil || zone.String() != "America/Chicago" {
		t.Errorf("zone %v, %v", zone, err)
	}
	if _, err := Load(filepath.Join(t.TempDir(), "missing.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestReferencePage(t *testing.T) {
	page, err := os.ReadFile("../../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range Keys() {
		if !strings.Contains(string(page), "\n| `"+key+"` |") {
			t.Errorf("docs/config.md has no table row for %s", key)
		}
	}
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	parse(t, example)
}

func FuzzParse(f *testing.F) {
	add := func(text string) {
		if len(text) < 1000 {
			f.Add([]byte(strings.Replace(text, "‸", "", 1)))
		}
	}
	add(file("id: &i [a, b]", "ignore: *i", "rollups: {n: {sum: e.v}}", "summary: {by: k}", "window: {<<: {idle: ${A:-1d}}}"))
	for _, c := range invalidFiles {
		add(c.text)
	}
	for _, c := range invalidPipelines {
		add(file(strings.Split(c.lines, "\n")...))
	}
	located := regexp.MustCompile(`^f\.yaml:[1-9]\d*:[1-9]\d*: \S`)
	f.Fuzz(func(t *testing.T, text []byte) {
		c, err := Parse("f.yaml", text, nil)
		if err == nil {
			checkRoundTrip(t, c)
			return
		}
		for line := range strings.Lines(err.Error()) {
			if !located.MatchString(line) {
				t.Errorf("no position in %q", line)
			}
		}
	})
}
