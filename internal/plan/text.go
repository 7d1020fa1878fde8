package plan

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// WriteText prints the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	out.WriteString(r.Pipeline + ": " + r.summary() + "\n")
	for _, s := range r.sections() {
		out.WriteString("\n" + s.Title + "\n")
		if s.Head != nil {
			writeTable(&out, append([]row{{Cells: s.Head}}, s.Rows...))
		}
		if s.Head != nil && len(s.Notes)+len(s.Items) > 0 {
			out.WriteString("\n")
		}
		out.WriteString(paragraphs("", s.Notes) + paragraphs("- ", s.Items))
	}
	out.WriteString("\n")
	for _, a := range r.Advice {
		out.WriteString(paragraphs("* ", []string{a.Text}))
	}
	if r.Costs == nil && r.Backlog.Written > 0 {
		out.WriteString("\nFor dollars a month, add --events-per-day N.\n")
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func writeTable(out *strings.Builder, rows []row) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, r := range rows {
		fmt.Fprintln(table, strings.TrimRight(strings.Join(r.Cells, "\t")+"\t  "+r.Note, " "))
	}
	_ = table.Flush() // a Builder cannot fail
}

// paragraphs wraps each text under its bullet. It quotes a text that could control a terminal.
func paragraphs(bullet string, texts []string) string {
	const width = 110
	var out strings.Builder
	for _, text := range texts {
		if strings.ContainsFunc(text, unicode.IsControl) {
			text = strconv.Quote(text)
		}
		line := bullet
		for word := range strings.FieldsSeq(text) {
			if len(line)+len(word) > width {
				out.WriteString(strings.TrimRight(line, " ") + "\n")
				line = strings.Repeat(" ", len(bullet))
			}
			line += word + " "
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return out.String()
}
