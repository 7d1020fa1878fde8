package dev

import (
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"nestd/ingest"
	"nestd/proto/spec"
	"nestd/window"
)

// totals are a pipeline's, with the records that never became messages.
func (s *session) totals(pipeline int) window.Totals {
	totals := s.daemon.Status().Pipelines[pipeline].Totals
	if pipeline == 0 {
		totals.Received += s.unreadable
		totals.Dead += s.unreadable
	}
	return totals
}

func (s *session) report() error {
	var out strings.Builder
	for i, status := range s.daemon.Status().Pipelines {
		status.Totals = s.totals(i)
		if err := s.reportPipeline(&out, status); err != nil {
			return err
		}
	}
	_, err := io.WriteString(s.Report, out.String())
	return err
}

func (s *session) reportPipeline(out *strings.Builder, status ingest.Status) error {
	const reasonsShown = 5
	table := status.Config.Table.Name
	if status.Received == 0 {
		fmt.Fprintf(out, "No events came for %s.\n", table)
		return nil
	}
	found := s.output.findings.of(table)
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

	reasons, err := found.topReasons(reasonsShown, s.places)
	if err != nil {
		return err
	}
	if len(reasons) > 0 {
		fmt.Fprintf(out, "\nDead letters are in %s. The commonest reasons:\n", filepath.Join(s.Out, table+spec.DeadSuffix))
	}
	for _, r := range reasons {
		fmt.Fprintf(out, "  %s × %s\n", humanize.Comma(r.count), printable(r.text))
		if r.first != "" {
			fmt.Fprintf(out, "      first at %s\n", printable(r.first))
		}
	}
	if n := s.output.replaced[table]; n > 0 {
		fmt.Fprintf(out, "\nThis replaces the earlier run's output for %s.\n", table)
	}
	if status.Rows > 0 {
		fmt.Fprintf(out, "\nThe rows are in %s. Try:\n  %s\n", filepath.Join(s.Out, table), duckDB(s.Out, status.Config))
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
	// A name after its table's needs no quotes, even if it is a keyword; the config allows only letters, digits and _.
	path := strings.NewReplacer("'", "''", "[", "[[]", "*", "[*]", "?", "[?]").Replace(filepath.Join(dir, p.Table.Name))
	columns := "t." + p.Day + ", count(*) AS nested_rows"
	if len(p.Arrays) > 0 {
		columns += fmt.Sprintf(", sum(len(t.%[1]s)) AS %[1]s", p.Arrays[0].Name)
	}
	return "duckdb -c " + shellWord(fmt.Sprintf("SELECT %s FROM read_parquet('%s/*/*.parquet', union_by_name = true) t GROUP BY 1 ORDER BY 1", columns, path))
}

// shellWord quotes text for a POSIX shell.
func shellWord(text string) string {
	if !strings.ContainsAny(text, "\"$`\\!") {
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// printable keeps a user's text from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(text)
	}
	return text
}
