// Package sql writes all of nestd's GoogleSQL, and quotes every name and value in it. It runs nothing.
//
// Users' columns never start with an underscore, so every alias made here does. Each SELECT calls its input _row.
package sql

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
)

const row = "_row"

var nameEscaper = strings.NewReplacer(`\`, `\\`, "`", "\\`", "\n", `\n`, "\r", `\r`)

func name(text string) string { return "`" + nameEscaper.Replace(text) + "`" }

func tableName(t spec.Table) string { return name(t.String()) }

// literal relies on Go's escapes being a subset of GoogleSQL's.
func literal(text string) string { return strconv.Quote(text) }

func date(day time.Time) string { return "DATE " + literal(day.Format(time.DateOnly)) }

func timestamp(t time.Time) string {
	return "TIMESTAMP " + literal(t.UTC().Format("2006-01-02 15:04:05.999999+00"))
}

var plainKey = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// jsonPath is the literal of a JSONPath through the keys. It reports false for keys that the syntax cannot hold.
func jsonPath(keys []string) (string, bool) {
	path := "$"
	for _, key := range keys {
		if !plainKey.MatchString(key) {
			key = `"` + key + `"`
		}
		path += "." + key
	}
	return literal(path), !strings.ContainsAny(strings.Join(keys, ""), `"\`)
}

// field reaches from a STRUCT or a row down through columns.
func field(of string, trail ...*proto.Column) string {
	for _, c := range trail {
		of += "." + name(c.Name)
	}
	return of
}

// column is a top-level column of a SELECT's input.
func column(c *proto.Column) string { return field(row, c) }

func columnName(c *proto.Column) string { return name(c.Name) }

func as(expression, alias string) string { return expression + " AS " + name(alias) }

func each[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

func list(items []string) string { return strings.Join(items, ", ") }

func call(function string, arguments ...string) string { return function + "(" + list(arguments) + ")" }

// fold calls a function such as COALESCE or GREATEST, unless there is only one argument.
func fold(function string, arguments []string) string {
	if len(arguments) == 1 {
		return arguments[0]
	}
	return call(function, arguments...)
}

func length(array string) string { return "IFNULL(ARRAY_LENGTH(" + array + "), 0)" }

// absent tests for what the daemon leaves unset: NULL, or an empty list.
func absent(c *proto.Column, expression string) string {
	if c.Repeated {
		return length(expression) + " = 0"
	}
	return expression + " IS NULL"
}

func all(tests []string) string {
	if len(tests) == 0 {
		return "TRUE"
	}
	return strings.Join(tests, " AND ")
}

func some(tests []string) string { return "(" + strings.Join(tests, " OR ") + ")" }

// unless is NULL where all the tests hold.
func unless(tests []string, expression string) string {
	return call("IF", all(tests), "NULL", expression)
}

// refill gives a STRUCT of the template's type with these fields set, by name, and any others NULL.
// BigQuery assigns STRUCTs by position, and a table whose config has grown has its fields in another order.
func refill(template string, fields []string) string {
	return fmt.Sprintf("(SELECT AS STRUCT IF(FALSE, %s, NULL).* REPLACE (%s))", template, list(fields))
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// selectFrom writes a SELECT over an input and any further clauses.
func selectFrom(items []string, input string, clauses ...string) string {
	lines := append([]string{"SELECT", indent(strings.Join(items, ",\n")), "FROM " + input + " AS " + row}, clauses...)
	return strings.Join(lines, "\n")
}

// steps is a WITH clause in which each query reads the one before.
type steps struct {
	last    string
	queries []string
}

func (s *steps) add(alias string, items []string, clauses ...string) {
	s.queries = append(s.queries, alias+" AS (\n"+indent(selectFrom(items, s.last, clauses...))+"\n)")
	s.last = alias
}

func (s *steps) finish(items []string, clauses ...string) string {
	return "WITH " + strings.Join(s.queries, ",\n") + "\n" + selectFrom(items, s.last, clauses...)
}
