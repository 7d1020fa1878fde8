package dev

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"nestd/ingest"
	"nestd/internal/plan"
	"nestd/proto"
	"nestd/proto/spec"
)

// coverages holds a proto.Coverage for each pipeline. Its zero value is ready.
type coverages struct {
	mu     sync.Mutex
	byName map[string]*proto.Coverage
}

func (c *coverages) of(pipeline string) *proto.Coverage {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName == nil {
		c.byName = map[string]*proto.Coverage{}
	}
	if c.byName[pipeline] == nil {
		c.byName[pipeline] = proto.NewCoverage()
	}
	return c.byName[pipeline]
}

// reporter prints what became of the events.
type reporter struct {
	output   *output
	places   *places
	coverage *coverages
}

func (r reporter) print(to io.Writer, pipelines []ingest.Status) error {
	var out strings.Builder
	for _, status := range pipelines {
		if err := r.printPipeline(&out, status); err != nil {
			return err
		}
	}
	_, err := io.WriteString(to, out.String())
	return err
}

func (r reporter) printPipeline(out *strings.Builder, status ingest.Status) error {
	const reasonsShown = 5
	table := status.Config.Table.Name
	if status.Received == 0 {
		fmt.Fprintf(out, "No events came for %s.\n", table)
		return nil
	}
	found := r.output.findings.of(table)
	if status.Rows > 0 {
		fmt.Fprintf(out, "One row of %s:\n\n", table)
		if err := found.example.print(out); err != nil {
			return err
		}
		printSavings(out, status)
	}
	fmt.Fprintf(out, "%s read = %s written + %s duplicates + %s skipped + %s dead\n", humanize.Comma(status.Received),
		humanize.Comma(status.Written), humanize.Comma(status.Duplicates), humanize.Comma(status.Skipped), humanize.Comma(status.Dead))
	printUnmapped(out, status.Unmapped)
	layout, err := proto.NewLayout(status.Config, proto.Numbering{})
	if err != nil {
		return err
	}
	for _, remark := range plan.Remarks(layout, r.coverage.of(status.Config.Name)) {
		fmt.Fprintln(out, printable(remark))
	}

	reasons, err := found.topReasons(reasonsShown, r.places)
	if err != nil {
		return err
	}
	if len(reasons) > 0 {
		fmt.Fprintf(out, "\nDead letters are in %s. The commonest reasons:\n", filepath.Join(r.output.dir, table+spec.DeadSuffix))
	}
	for _, why := range reasons {
		fmt.Fprintf(out, "  %s × %s\n", humanize.Comma(why.count), printable(why.text))
		if why.first != "" {
			fmt.Fprintf(out, "      first at %s\n", printable(why.first))
		}
	}
	if n := r.output.replaced[table]; n > 0 {
		fmt.Fprintf(out, "\nThis replaces the earlier run's output for %s.\n", table)
	}
	if status.Rows > 0 {
		fmt.Fprintf(out, "\nThe rows are in %s. Try:\n  %s\n", filepath.Join(r.output.dir, table), duckDB(r.output.dir, status.Config))
	}
	return nil
}

func printSavings(out io.Writer, status ingest.Status) {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', tabwriter.AlignRight)
	line := func(name string, before, after int64) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%+.1f%%\t\n", name, humanize.Comma(before), humanize.Comma(after), 100*float64(after-before)/float64(max(before, 1)))
	}
	fmt.Fprint(table, "\n\tflat\tnested\t\t\n")
	line("rows", status.Written, status.Rows)
	line("logical bytes", status.Size.Flat, status.Size.Nested)
	fmt.Fprintln(table)
	_ = table.Flush() // it writes to memory
}

func printUnmapped(out io.Writer, unmapped map[string]int64) {
	const shown = 8
	paths := slices.Sorted(maps.Keys(unmapped))
	if len(paths) > shown {
		paths = append(paths[:shown], fmt.Sprintf("and %d more", len(paths)-shown))
	}
	if len(paths) > 0 {
		fmt.Fprintf(out, "Fields that no column takes, kept in _extra: %s\n", printable(strings.Join(paths, ", ")))
	}
}

// duckDB is a command that counts a table's rows and elements by day.
func duckDB(dir string, p *spec.Pipeline) string {
	path := strings.NewReplacer("'", "''", "[", "[[]", "*", "[*]", "?", "[?]").Replace(filepath.Join(dir, p.Table.Name))
	columns := "t." + sqlName(p.Day) + ", count(*) AS nested_rows"
	if len(p.Arrays) > 0 {
		columns += fmt.Sprintf(", sum(len(t.%[1]s)) AS %[1]s", sqlName(p.Arrays[0].Name))
	}
	return "duckdb -c " + shellWord(fmt.Sprintf("SELECT %s FROM read_parquet('%s/*/*.parquet', union_by_name = true) t GROUP BY 1 ORDER BY 1", columns, path))
}

var bareName = regexp.MustCompile(`^[A-Za-z]\w*$`)

// sqlName quotes a column's name where it has to. After a table's name or AS, a keyword needs no quotes.
func sqlName(name string) string {
	if bareName.MatchString(name) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// shellWord quotes text for a POSIX shell.
func shellWord(text string) string {
	if !strings.ContainsAny(text, "\"$`\\!") {
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// printable quotes text that has control characters, which a terminal would obey.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
