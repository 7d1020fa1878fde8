package sqltest

// source is a field that random events may have.
type source struct {
	name   string
	column string   // its config
	values []string // as JSON
	totals []string // the rollups that it allows, as "op path inside it"
}

var (
	keySources = []source{
		{"group", "type: STRING", []string{`"a"`, `""`, `"it's \\ \"b\""`}, nil},
		{"_shard", "type: INT64", []string{"9007199254740993", "9007199254740992"}, nil},
		{"hash", "type: BYTES", []string{`"/w=="`, `"YQ=="`}, nil},
	}
	// groupKeySources has the key of the groups at each depth.
	groupKeySources = []source{
		{"invoice", "type: STRING", []string{`"Z"`, `"a"`}, []string{"first ", "last ", "distinct ", "count "}},
		{"box", "type: INT64", []string{"10", "9"}, []string{"sum ", "last "}},
		{"sealed", "type: BOOL", []string{"true", "false"}, []string{"first "}},
	}
	latestSources = []source{
		{"driver", "type: STRING", []string{`"Zoë"`, `"al"`, `"Bo"`}, []string{"first ", "last ", "distinct ", "count "}},
		{"level", "type: NUMERIC", []string{`"9"`, `"10"`, `"-3.5"`}, []string{"sum ", "max "}},
		{"hold", "type: STRING, clearable: true", []string{`"x"`, `"y"`, "null"}, []string{"count ", "last "}},
		{"badges", "type: ARRAY<STRING>", []string{`["x","y"]`, `["y","x"]`}, []string{"count ", "last "}},
		{"settings", "type: JSON", []string{`{"a":1}`, `{"a":2}`}, []string{"count "}},
	}
	elementSources = []source{
		{"select", "type: INT64", []string{"0", "-7", "12", "9007199254740993"}, []string{"sum ", "min ", "count ", "distinct ", "last "}},
		{"größe", "type: FLOAT64", []string{"0.5", "-2.25", "1024"}, []string{"sum ", "max "}},
		{"amount", "type: NUMERIC", []string{`"0.1"`, `"0.2"`, `"10"`, `"9"`}, []string{"sum ", "max ", "first "}},
		{"page url", "type: STRING", []string{`"/"`, `"ü"`, `"a` + "`" + `b"`, `""`}, []string{"min ", "count ", "distinct ", "first ", "last "}},
		{"paid", "type: BOOL", []string{"true", "false"}, []string{"max ", "last "}},
		{"due", "type: DATE", []string{`"2026-01-02"`, `"1999-12-31"`}, []string{"min ", "distinct "}},
		{"ended", "type: TIMESTAMP", []string{`"2026-05-01T10:00:00.25Z"`, `"2026-05-01T10:00:00Z"`}, []string{"max ", "first "}},
		{"doc", "type: JSON", []string{`{"k":[1,2]}`, `"text"`}, []string{"count "}},
		{"place", "type: GEOGRAPHY", []string{`"POINT(1 2)"`, `"POINT(3 4)"`}, []string{"count "}},
		{"tags", "type: ARRAY<STRING>", []string{`["b","a"]`, `["c"]`}, []string{"count ", "max ", "distinct ", "first ", "last "}},
		{"device", "fields: {os: STRING, build: {type: INT64, from: version}}",
			[]string{`{"os":"x","version":3}`, `{"version":4}`}, []string{"count ", "sum .build", "first .os"}},
		{"items", "repeated: true, fields: {sku: STRING, n: {type: INT64, from: quantity}, sizes: ARRAY<INT64>}",
			[]string{`[{"sku":"a","quantity":2,"sizes":[3,1]},{"sku":"b"}]`, `[{},{"quantity":5,"sizes":[8]}]`},
			[]string{"count ", "sum .n", "count .sku", "sum .sizes", "min .sizes", "distinct .sizes", "last .sizes", "first .sku"}},
	}
	idSources    = []source{{name: "id", column: "type: STRING"}, {name: "seq", column: "type: INT64"}}
	orderSources = []source{{"lsn", "type: INT64", []string{"9", "10"}, nil}, {"phase", "type: STRING", []string{`"b"`, `"a"`}, nil}}
	atSource     = source{name: "at", column: "type: TIMESTAMP"}
)

// condition is a `when`, and the kinds and tiers that it takes.
type condition struct{ yaml, kinds, tiers string }

var (
	always     = condition{"", "abcd", "12"}
	otherwise  = condition{yaml: "when: otherwise, "}
	conditions = []condition{always, {"when: {kind: a}, ", "a", "12"}, {"when: {kind: [b, c]}, ", "bc", "12"}, {"when: {tier: 1}, ", "abcd", "1"}}
)

// flatLayout has a column for every field above. Only the schema of its array is used.
const flatLayout = `time: at
arrays: {flat: {fields: {group: STRING, shard: INT64, hash: BYTES, invoice: STRING, box: INT64, sealed: BOOL,
  driver: STRING, level: NUMERIC, hold: STRING, badges: ARRAY<STRING>, settings: JSON,
  select: INT64, größe: FLOAT64, amount: NUMERIC, page url: STRING, paid: BOOL, due: DATE, ended: TIMESTAMP, doc: JSON, place: GEOGRAPHY,
  tags: ARRAY<STRING>, device: {fields: {os: STRING, version: INT64}},
  items: {repeated: true, fields: {sku: STRING, quantity: INT64, sizes: ARRAY<INT64>}},
  id: STRING, seq: INT64, lsn: INT64, phase: STRING, at: TIMESTAMP, kind: STRING, tier: INT64, surplus: STRING}}}`
