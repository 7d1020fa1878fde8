package files

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Mark is a decimal mark. The zero Mark is unknown. It serves as a flag's value.
type Mark string

// The decimal marks.
const (
	Point Mark = "point"
	Comma Mark = "comma"
)

func (m *Mark) String() string { return string(*m) }

// Type names the flag's values.
func (m *Mark) Type() string { return "point|comma" }

// Set takes the flag's argument.
func (m *Mark) Set(text string) error {
	*m = Mark(text)
	if *m != Point && *m != Comma {
		return errors.New("write point or comma")
	}
	return nil
}

// Format gives the word that declares the mark in a column's format.
func (m Mark) Format() string { return "decimal_" + string(m) }

// MarkVotes counts what a column's numbers say about its decimal mark.
type MarkVotes struct {
	Points, Commas int    // numbers that only this mark can read, such as 2.5 and 2,5
	Ambiguous      string // a number that the two marks read differently, such as 1,234; one with a comma if there is any

	point, comma *value.Parser
}

// Add counts one cell. Text that is no number is ignored.
func (v *MarkVotes) Add(cell []byte) {
	if !bytes.ContainsAny(cell, ".,") {
		return
	}
	if v.point == nil {
		v.point = value.NewParser(value.Spec{Type: value.Float64, Format: "currency " + Point.Format()})
		v.comma = value.NewParser(value.Spec{Type: value.Float64, Format: "currency " + Comma.Format()})
	}
	var wire [8]byte
	token := value.Token{Kind: value.KindString, Text: cell}
	_, pointErr := v.point.Append(wire[:0], token)
	_, commaErr := v.comma.Append(wire[:0], token)
	switch {
	case pointErr == nil && commaErr != nil:
		v.Points++
	case pointErr != nil && commaErr == nil:
		v.Commas++
	case pointErr == nil && (v.Ambiguous == "" || !strings.Contains(v.Ambiguous, ",") && bytes.Contains(cell, []byte(","))):
		v.Ambiguous = string(cell)
	}
}

// Winner gives the mark that most numbers show, or none.
func (v *MarkVotes) Winner() Mark {
	switch {
	case v.Commas > v.Points:
		return Comma
	case v.Points > 0:
		return Point
	}
	return ""
}

// numericColumn is a column of numbers that a table's cell fills, and whose format names no decimal mark.
type numericColumn struct {
	field *spec.Field
	cell  string // its name in the header
	votes MarkVotes
}

// DeclareMarks gives a decimal mark to each of the pipeline's numeric columns that has none. It is the one that
// the column's numbers show in the first rows of the CSV files, else fallback, else that of the other numeric columns.
// Cells are never changed, so a column of text keeps what was written. DeclareMarks may replace options.Stdin.
func DeclareMarks(p *spec.Pipeline, patterns []string, options *Options, fallback Mark) error {
	var columns []*numericColumn
	for _, r := range p.Readers() {
		if from := r.From[0]; r.Type.Summable() && from.Meta == "" && len(from.Keys) == 1 && !strings.Contains(r.Format, "decimal_") {
			columns = append(columns, &numericColumn{field: r.Column, cell: from.Keys[0]})
		}
	}
	if len(columns) == 0 {
		return nil
	}
	tables, semicolons, err := voteInTables(columns, patterns, options)
	if err != nil || tables == 0 {
		return err
	}
	var all MarkVotes
	for _, c := range columns {
		all.Points, all.Commas = all.Points+c.votes.Points, all.Commas+c.votes.Commas
	}
	var declared []string
	for _, c := range columns {
		mark := cmp.Or(c.votes.Winner(), fallback, all.Winner())
		switch {
		case mark == "" && semicolons && c.votes.Ambiguous != "":
			return fmt.Errorf("%s in column %q may have decimals or thousands: give the column format: decimal_comma "+
				"or format: decimal_point, or use --decimal comma or --decimal point", c.votes.Ambiguous, c.cell)
		case mark == Comma, mark == Point && (fallback == Point || strings.Contains(c.votes.Ambiguous, ",")):
			c.field.Format = strings.TrimSpace(c.field.Format + " " + mark.Format())
		}
		if mark == Comma && (c.votes.Commas > 0 || c.votes.Ambiguous != "") {
			declared = append(declared, c.field.Name)
		}
	}
	if len(declared) > 0 && options.Stderr != nil {
		fmt.Fprintf(options.Stderr, "Reading %s with format: decimal_comma.\n", strings.Join(declared, ", "))
	}
	return nil
}

// voteInTables counts the marks in the first rows of the first files. It leaves a file's faults to whoever reads it.
func voteInTables(columns []*numericColumn, patterns []string, options *Options) (tables int, semicolons bool, err error) {
	const maxFiles, maxRows = 100, 5000
	paths, _, err := expand(patterns)
	if err != nil {
		return 0, false, err
	}
	var stdinHead bytes.Buffer
	r := Reader{options: Options{Stderr: io.Discard}}
	if options.Stdin != nil {
		r.options.Stdin = io.TeeReader(options.Stdin, &stdinHead)
		options.Stdin = io.MultiReader(&stdinHead, options.Stdin)
	}
	for _, path := range paths[:min(len(paths), maxFiles)] {
		if path != stdinName && !isRegular(path) {
			continue // a named pipe can be read only once
		}
		_ = r.openFile(path) // after an error there is no table
		if t, ok := r.format.(*table); ok {
			tables, semicolons = tables+1, semicolons || t.row.separator == ';'
			t.vote(columns, maxRows)
		}
		r.closeFile()
	}
	return tables, semicolons, nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// vote shows each column its cells in the table's first rows, without consuming them.
func (t *table) vote(columns []*numericColumn, maxRows int) {
	rows := splitHead(t.text.unread, t.text.err != nil, t.row, maxRows)
	for _, c := range columns {
		i := slices.IndexFunc(t.columns, func(in column) bool { return strings.EqualFold(in.name, c.cell) })
		for _, row := range rows {
			if i >= 0 && i < len(row.cells) && usedWidth(row.cells) <= len(t.columns) {
				c.votes.Add(row.cells[i])
			}
		}
	}
}
