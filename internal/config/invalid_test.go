package config

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"
)

// In each case ‸ marks where the one error must point.
var invalidFiles = []struct{ text, want string }{
	{"‸", "the file is empty"},
	{"‸# nothing yet\n---\n", "the file is empty"},
	{"‸- a\n- b\n", "found a list; write a mapping"},
	{"a: 1\n---\n‸b: 2\n", "a second YAML document"},
	{"‸pipelines: [", "invalid YAML"},
	{"a:\n  b: 1\n  c: 2\n  d:\n    e: 3\n   ‸f: 4\ng: 5\n", "check the indentation"},
	{"a:\n  b: 1\n‸\tc: 2\n", "indented with a tab"},
	{"a: 1\n‸b: caf\xe9\nc: 1\n", "save the file as UTF-8"},
	{"a:\u00a01\n‸b: 2\n", "non-breaking space"},
	{"‸```yaml\na: 1\n```\n", "Markdown fence"},
	{"a: 1\n‸b: *nope\nc: 1\n", "unknown anchor"},
	{"a: &a [‸*a]\n", "inside its own anchor"},
	{"a: {‸<<: 1}\n", "<< merges mappings"},
	{"project: p\n‸project: q\n", "already set on line 1"},
	{"‸project: p\n" + onePipeline, "state is missing"},
	{"‸state: none\n" + onePipeline, "project is missing"},
	{"‸project: p\nstate: none\n", "pipelines is missing"},
	{"project: ‸My Project\nstate: none\n" + onePipeline, "not a project id"},
	{"project: p\nstate: ‸null\n" + onePipeline, "null is no value"},
	{"project: p\nstate: ‸off\n" + onePipeline, "give a directory, or none"},
	{"project: p\nstate: ‸~/state\n" + onePipeline, "write ${HOME}"},
	{"project: p\nstate: ‸${EMPTY}\n" + onePipeline, "the value is empty"},
	{"project: ‸${UNSET}\n", "UNSET is not set"},
	{"a: {b: ${EMPTY}, c: ‸${UNSET}}\n", "UNSET is not set"},
	{"project: ‸${OPEN\n", "starts no variable"},
	{"project: ‸${A:-${B:-c}}\n", "starts no variable"},
	{head + "listen: ‸8080\n" + onePipeline, "not host:port"},
	{head + "listen: ‸localhost:99999\n" + onePipeline, "not host:port"},
	{head + "‸window: {}\n" + onePipeline, "it belongs in a pipeline"},
	{head + "‸pipeline: {}\n", "did you mean pipelines?"},
	{head + "pipelines: ‸{}\n", "there are no pipelines"},
	{head + "pipelines:\n  ‸subscription: s\n  table: d.t\n", "put a name under pipelines"},
	{head + "pipelines:\n  ‸../up: {subscription: s, table: d.t, " + shape + "}", "cannot name a pipeline"},
	{head + onePipeline + "  ‸A: {subscription: s2, table: d.t2, " + shape + "}", "only in letter case"},
	{head + onePipeline + "  b: {subscription: s2, table: ‸p.d.t, " + shape + "}", `both need "p.d.t"`},
	{head + onePipeline + "  b: {subscription: s2, table: ‸d.t_dead, " + shape + "}", `both need "p.d.t_dead"`},
	{head + "pipelines:\n  ‸a: {table: d.t, " + shape + "}", "subscription is missing"},
	{head + "pipelines:\n  ‸a: {subscription: s, table: d.t, time: at}", "stores nothing"},
	{stateless(file("window: {max_age: ‸51m}")), "at most 50m"},
	{stateless(file("rollups: {n: {count: e}}", "summary: ‸{by: []}")), "state: none can repeat"},
}

// Each case's lines replace the same keys of a valid pipeline.
var invalidPipelines = []struct{ lines, want string }{
	{"arrays: {e: {fields: {v: INT64}, gap: ‸1h}}", "move fields into arrays"},
	{"arrays: {e: ‸{latest: {v: INT64}}}", "add key"},
	{"arrays: {e: ‸{gap: 1h}}", "stores nothing"},
	{"arrays: {e: {gap: ‸0s, latest: {v: INT64}}}", "no pause"},
	{"arrays: {e: {key: {v: ‸FLOAT64}}}", "no exact equality"},
	{"arrays: {e: {key: {v: INT64}, latest: {‸V: STRING}}}", "ignores letter case"},
	{"arrays: {e: {key: {v: INT64}, rollups: {n: {sum: ‸e.v}}}}", "not an array"},
	{"arrays: {e: {fields: {v: INT64}}, ‸f: {when: otherwise, fields: {v: INT64}}}", "takes every event"},
	{"arrays: {e: {fields: {v: {type: INT64, clearable: ‸true}}}}", "only a latest column"},
	{"latest: {l: {repeated: true, fields: {v: {type: INT64, clearable: ‸true}}}}", "only a latest column"},
	{"latest: {a: {type: INT64, expr: '1', from: ‸b}}", "takes no from"},
	{"latest: {a: {type: ARRAY<INT64>, expr: ‸'[1]'}}", "not an ARRAY"},
	{"latest: {price: INT64, a: {type: INT64, expr: '2 * ‸prise'}}", "prise"},
	{"latest:\n      a:\n        type: INT64\n        expr: |\n          1 +\n          2 * ‸nope", "nope"},
	{"latest: {a: {type: INT64, expr: ‸b}, b: {type: INT64, expr: a}}", "need it in turn"},
	{"latest: {a: {type: INT64, from: ‸quantity * price}}", "write expr in place of from"},
	{"latest: {a: {type: INT64, from: ‸b/100}, b: INT64}", "write expr in place of from"},
	{"latest: {a: {type: STRING, from: ‸lower(email)}}", "write expr in place of from"},
	{"latest: {a: {type: STRING, from: ‸'items[0].sku'}}", "write expr in place of from"},
	{"latest: {a: {type: STRING, policy_tags: ‸pii}}", "not a policy tag"},
	{"skip: ‸otherwise", "belongs in an array's when"},
	{"skip: 'v > 1 && ‸w'", "w"},
	{"order: ‸lsn", "no column"},
	{"order: ‸doc", "no column"},
	{"rollups: {n: {distinct: ‸e.doc}}", "cannot be compared"},
	{"reused_ids: ‸keep", "write dead"},
	{"events: ‸@message_id", "not a list of events"},
	{"events: batch\nignore: [‸batch.email]", `write "email"`},
	{"ignore: [‸'items.*.email']", "no wildcards"},
	{"time: ‸{from: @publish_time, time_of_day: t}", "use it alone"},
	{"hash_key: ‸{env: X}", "nothing to hash"},
	{"hash: name\nhash_key: ‸hunter2", "does not belong in the config"},
	{"hash: name\nhash_key: {env: ‸UNSET}", "is not set"},
	{"hash: name\nhash_key: {file: ‸no-such-file}", "no-such-file"},
	{"hash: ‸v\nhash_key: {file: invalid_test.go}", "make it STRING"},
	{"hash: ‸at\nhash_key: {file: invalid_test.go}", "the event's time"},
	{"hash: ‸mail\nhash_key: {file: invalid_test.go}\nlatest: {mail: {type: STRING, also: email}}", "add that path to hash"},
	{"‸tiemzone: UTC", "did you mean timezone?"},
	{"‸grace: 5m", "it belongs under window"},
	{"‸zzz: 1", "use one of subscription, table"},
	{"subscription: ‸projects/p/topics/t", "is a topic"},
	{"subscription: ‸my sub", "not a subscription"},
	{"table: ‸trips", "write dataset.table"},
	{"table: ‸my-data.t", "not a table"},
	{"table: ‸d.t`x", "not a table"},
	{"table: ‸[d, t]", "write a single value"},
	{"timezone: ‸Local", "not a time zone"},
	{"timezone: ‸localtime", "not a time zone"},
	{"timezone: ‸Mars/Olympus", "not a time zone"},
	{"id: ‸[]", "id is empty"},
	{"id: [a, ‸b..c]", "empty step"},
	{"time: ‸'@timestamp'", `["@timestamp"] for an event's own key`},
	{"time: ‸@message_id", "not a time"},
	{"time: ‸{unit: ms}", "from is missing"},
	{"time: {from: at, unit: ‸days}", "days"},
	{"time: {from: @publish_time, unit: ‸ms}", "already a time"},
	{"‸time: {from: at, format: %Y}", "put quotes around"},
	{"time: ‸at\nlatest: {a: {type: TIMESTAMP, from: at, unit: s}, b: {type: TIMESTAMP, from: at, unit: ms}}", "different formats or units"},
	{"key: {k: ‸FLOAT64}", "cannot be FLOAT64"},
	{"key: {‸k: ARRAY<STRING>}", "not a single value"},
	{"key: {‸k: {fields: {a: STRING}}}", "not a single value"},
	{"key: ‸[a, b]", "columns and their types"},
	{"key: {‸Day: DATE}", "the partition column"},
	{"day: d\nkey: {‸D: DATE}", `has the name of "d"`},
	{"latest: {a: ‸STRNG}", "did you mean STRING?"},
	{"latest: {a: ‸INTERVAL}", "does not write INTERVAL"},
	{"latest: {a: ‸RANGE<DATE>}", "does not write RANGE"},
	{"latest: {a: ‸ARRAY<ARRAY<INT64>>}", "no other ARRAY"},
	{"latest: {a: ‸STRUCT}", "declared by its fields"},
	{"latest: {a: ‸null}", "has no type"},
	{"latest: {a: ‸{from: b}}", "type is missing"},
	{"latest: {a: {‸b: STRING}}", "columns go under fields"},
	{"latest: {a: {‸typ: STRING}}", "did you mean type?"},
	{"latest: {a: {fields: ‸{}}}", "fields is empty"},
	{"latest: {a: {required: ‸true, fields: {b: BOOL}}}", "takes no required"},
	{"latest: {a: {type: BOOL, required: ‸maybe}}", "write true or false"},
	{"latest: {a: {type: BOOL, unit: ‸ms}}", "unit"},
	{"latest: {a: {type: BOOL, from: ‸[]}}", "the path is empty"},
	{"latest: {a: {type: ARRAY<BOOL>, repeated: ‸false}}", "an ARRAY is repeated"},
	{"latest: {a: {type: ARRAY<STRING>, from: ‸@message_id}}", "is a single value"},
	{"latest: {a: {from: ‸@message_id, fields: {b: BOOL}}}", "not an object"},
	{"latest: {a: {from: a, fields: {b: {type: STRING, from: ‸@message_id}}}}", "move the column out"},
	{"latest: {‸_id: STRING}", "starts with _"},
	{"latest: {größe: INT64, ‸a.b: STRING}", `has "." in it`},
	{"latest: {größe: INT64, ‸GRÖßE: STRING}", "ignores letter case"},
	{"latest: {‸" + strings.Repeat("a", 301) + ": STRING}", "300 characters"},
	{"latest: " + strings.Repeat("{a: {fields: ", 15) + "‸{b: BOOL}" + strings.Repeat("}}", 15), "15 levels"},
	{"arrays: {e: {fields: {" + manyColumns(9997) + "‸last: BOOL}}}", "10,000 columns"},
	{"arrays: {e: {‸v: INT64}}", "columns go under fields"},
	{"arrays: {e: ‸{when: {a: b}}}", "fields is missing"},
	{"skip: {kind: ‸null}", "nothing matches null"},
	{"skip: {kind: [a, ‸~]}", "nothing matches null"},
	{"skip: {kind: ‸[]}", "an empty list"},
	{"skip: {a: ‸{b: c}}", "dotted path"},
	{"skip: {kind: ‸!test }", "YAML tag"},
	{"‸skip: {kind: *}", "put quotes around"},
	{"skip: ‸{a.b: x, [a, b]: y}", "is here twice"},
	{"ignore: [‸@message_id]", "remove it from ignore"},
	{"rollups: {‸K: {count: e}}", "ignores letter case"},
	{"rollups: {n: ‸{count: e, sum: e.v}}", "exactly one of"},
	{"rollups: {n: {‸avg: e.v}}", "use one of count, sum, min, max"},
	{"rollups: {n: {sum: ‸v}}", "not an array"},
	{"rollups: {n: {sum: ‸e.nmae}}", "did you mean name?"},
	{"rollups: {n: {sum: ‸e}}", "such as e.v"},
	{"rollups: {n: {sum: ‸e.name}}", "has no sum"},
	{"rollups: {n: {max: ‸e.doc}}", "has no order"},
	{"cluster_by: [k, ‸K]", "listed twice"},
	{"cluster_by: [‸e]", "an ARRAY or STRUCT"},
	{"cluster_by: [‸name]", "not a top-level column"},
	{"cluster_by: [a, b, c, d, ‸e]", "at most 4"},
	{"latest: {f: FLOAT64}\ncluster_by: [k, ‸f]", "a FLOAT64"},
	{"summary: ‸{by: [k]}", "add rollups"},
	{"rollups: {n: {count: e}}\nsummary: {by: [‸n]}", "not a key column"},
	{"window: ‸5m", "write a mapping"},
	{"window: {‸grace:5m}", "space after the colon"},
	{"window: {grace: ‸15}", "a number and a unit"},
	{"window: {idle: ‸0s}", "or off"},
	{"window: {max_age: ‸off}", "not a duration"},
	{"window: {max_bytes: ‸9MiB}", "at most 8MiB"},
	{"window: {max_events: ‸1.5}", "whole number"},
	{"partition: {expire: ‸1h}", "at least 1d"},
	{"budget: ‸1MiB", "at least 16MiB"},
}

func manyColumns(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "c%d: BOOL, ", i)
	}
	return text.String()
}

func TestInvalid(t *testing.T) {
	for _, c := range invalidFiles {
		t.Run(c.want, func(t *testing.T) { expectError(t, c.text, c.want, "EMPTY=") })
	}
	for _, c := range invalidPipelines {
		t.Run(c.want, func(t *testing.T) { expectError(t, file(strings.Split(c.lines, "\n")...), c.want) })
	}
}

func TestInvalidEnvironment(t *testing.T) {
	text := "project: p\nstate: ‸/data\n" + onePipeline
	expectError(t, text, "or state: none", "K_SERVICE=nestd")
	expectError(t, text, "or state: none", "CLOUD_RUN_WORKER_POOL=nestd")
	expectError(t, "‸"+file(), "make it a port number", "PORT=http")
	expectError(t, "project: ‸${P}", "not UTF-8", "P=\xff")
}

func expectError(t *testing.T, marked, want string, variables ...string) {
	t.Helper()
	before, after, _ := strings.Cut(marked, "‸")
	column := utf8.RuneCountInString(before[strings.LastIndex(before, "\n")+1:]) + 1
	at := fmt.Sprintf("f.yaml:%d:%d: ", strings.Count(before, "\n")+1, column)
	_, err := Parse("f.yaml", []byte(before+after), environment(variables...))
	if err == nil || !strings.HasPrefix(err.Error(), at) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v\nwant only %s…%s…", err, at, want)
	}
}

func TestSeveralErrorsInFileOrder(t *testing.T) {
	_, err := Parse("f.yaml", []byte(file("key: {k: TEXTT}", "window: {grace: soon}", "table: t")), nil)
	var places []string
	for line := range strings.Lines(fmt.Sprint(err)) {
		place, _, _ := strings.Cut(line, " ")
		places = append(places, place)
	}
	equal(t, places, []string{"f.yaml:5:14:", "f.yaml:6:21:", "f.yaml:7:12:"})
}

func TestOversized(t *testing.T) {
	aliases, merges := "a0: &a0 [x, x]\n", "a0: &a0 {[k]: x}\n"
	for i := 1; i < 70; i++ {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i, i-1)
	}
	variables := "a: " + strings.Repeat("${BIG}", 10000)
	for _, text := range []string{aliases, merges, variables, strings.Repeat("#", maxFileSize+1)} {
		_, err := Parse("f.yaml", []byte(text), environment("BIG="+strings.Repeat("x", 100000)))
		if err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("%.30q gave %.200v", text, err)
		}
	}
}
