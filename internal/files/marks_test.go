package files

import (
	"io"
	"strings"
	"testing"

	"nestd/internal/config"
	"nestd/proto/spec"
)

func pipelineOf(t *testing.T, keys string) *spec.Pipeline {
	t.Helper()
	cfg, err := config.Parse("test", []byte("{project: acme, state: none, pipelines: {main: {subscription: sub, table: d.t, "+keys+"}}}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Pipelines[0]
}

func TestDeclareMarks(t *testing.T) {
	const keys = "time: at, arrays: {e: {fields: {a: FLOAT64, b: INT64, text: STRING, own: {type: NUMERIC, format: decimal_point}}}}"
	for _, c := range []struct {
		name, text string
		flag       Mark
		want       string // the formats of a and b, or the error
	}{
		{"shown by one column", "a;b;text;own\n20,5;1.200;2.100;1,5\n", "", "decimal_comma|decimal_comma"},
		{"shown by text only", "a;b;text\n20;1;1,5\n", "", "|"},
		{"a column with points", "a;b\n20.5;1,0\n21.5;2,0\n", Comma, "|decimal_comma"},
		{"points", "a,b\n1.234,\"1,200\"\n", "", "|"},
		{"thousands beside points", "a,b\n1.5,\"1,200\"\n", "", "|decimal_point"},
		{"open", "a;b\n1.234;1\n", "", `1.234 in column "a"`},
		{"open, with the flag", "a;b\n1.234;1\n", Point, "decimal_point|decimal_point"},
		{"not a table", `{"a":"20,5"}`, Comma, "|"},
	} {
		p, options := pipelineOf(t, keys), Options{Stdin: strings.NewReader(c.text)}
		err := DeclareMarks(p, []string{"-"}, &options, c.flag)
		fields := p.Arrays[0].Fields
		if got := fields[0].Format + "|" + fields[1].Format; err == nil && got != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %s, %v", c.name, got, err)
		}
		if rest, _ := io.ReadAll(options.Stdin); string(rest) != c.text || fields[2].Format != "" || fields[3].Format != "decimal_point" {
			t.Errorf("%s: left %q to read, and the formats %q and %q", c.name, rest, fields[2].Format, fields[3].Format)
		}
	}
}
