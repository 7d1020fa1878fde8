package dev

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"nestd/internal/local/rows"
)

// print shows the row's columns one under another, with the first few elements of each array and no NULLs in them.
func (e example) print(out *strings.Builder) error {
	const shown = 2
	var row rows.Value
	if err := e.layout.Decode(e.data, &row); err != nil {
		return err
	}
	for i, c := range e.layout.Schema.Fields {
		elements := rows.Elements(c, row.Items, i)
		if c.Type != rows.Struct || c.Mode != rows.Repeated || len(elements) == 0 {
			fmt.Fprintf(out, "  %s: %s\n", c.Name, formatColumn(c, elements))
			continue
		}
		fmt.Fprintf(out, "  %s:\n", c.Name)
		for j := range elements[:min(shown, len(elements))] {
			printWrapped(out, formatFields(c, &elements[j]))
		}
		if len(elements) > shown {
			fmt.Fprintf(out, "    … and %d more\n", len(elements)-shown)
		}
	}
	return nil
}

func printWrapped(out *strings.Builder, fields []string) {
	const width = 110
	line := "    -"
	if len(fields) == 0 {
		line += " all NULL"
	}
	for i, field := range fields {
		if i > 0 {
			line += ","
			if len(line)+len(field) >= width {
				fmt.Fprintln(out, line)
				line = "     "
			}
		}
		line += " " + field
	}
	fmt.Fprintln(out, line)
}

func formatFields(parent *rows.Column, v *rows.Value) (fields []string) {
	for i, c := range parent.Fields {
		if elements := rows.Elements(c, v.Items, i); len(elements) > 0 {
			fields = append(fields, c.Name+": "+formatColumn(c, elements))
		}
	}
	return fields
}

func formatColumn(c *rows.Column, elements []rows.Value) string {
	const shown = 3
	if c.Mode != rows.Repeated {
		if len(elements) == 0 {
			return "NULL"
		}
		return formatValue(c, &elements[0])
	}
	var texts []string
	for i := range elements[:min(shown, len(elements))] {
		texts = append(texts, formatValue(c, &elements[i]))
	}
	if len(elements) > shown {
		texts = append(texts, "…")
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

func formatValue(c *rows.Column, v *rows.Value) string {
	const longest = 48
	if c.Type == rows.Struct {
		return "{" + strings.Join(formatFields(c, v), ", ") + "}"
	}
	text := v.Text(c)
	if utf8.RuneCountInString(text) > longest {
		text = fmt.Sprintf("%.*s…", longest, text)
	}
	if c.Type == rows.String {
		return strconv.QuoteToGraphic(text)
	}
	return printable(text)
}
