// Package sql writes all of nestd's GoogleSQL, and quotes every name and value in it. It runs nothing.
//
// The views, compaction and conversion are built from the same steps. A scan unnests the table's rows. dropRepeats,
// joinSessions and mergeLatest each apply one rule across rows. Then _flat names the values as the events did, while
// _daily, compaction and conversion nest them again.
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
	"nestd/proto/value"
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
func field(of string, path ...*proto.Column) string {
	for _, c := range path {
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

// combine calls a function such as COALESCE or GREATEST, unless there is only one argument.
func combine(function string, arguments []string) string {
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

func present(expression string) string { return expression + " IS NOT NULL" }

func cast(expression string, to value.Type) string {
	return "CAST(" + expression + " AS " + to.String() + ")"
}

func micros(timestamp string) string { return call("UNIX_MICROS", timestamp) }

func descending(keys []string) []string {
	return each(keys, func(key string) string { return key + " DESC" })
}

// over writes the OVER clause of a window function.
func over(partition []string, order ...string) string {
	if len(order) == 0 {
		return " OVER (PARTITION BY " + list(partition) + ")"
	}
	return " OVER (PARTITION BY " + list(partition) + " ORDER BY " + list(order) + ")"
}

// mapList gives an expression's value for each item of an array, in order.
func mapList(array, item, expression string) string {
	return fmt.Sprintf("ARRAY(SELECT %s FROM UNNEST(%s) AS %s WITH OFFSET AS %[3]s_offset ORDER BY %[3]s_offset)", expression, array, item)
}

func indent(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") }

// selectFrom writes a SELECT over an input and any further clauses.
func selectFrom(items []string, input string, clauses ...string) string {
	lines := append([]string{"SELECT", indent(strings.Join(items, ",\n")), "FROM " + input + " AS " + row}, clauses...)
	return strings.Join(lines, "\n")
}

// step is one query of a WITH clause. It may gain items until the clause is written out.
type step struct {
	name, input    string
	items, clauses []string
}

// steps is a WITH clause in which each query reads the one before.
type steps struct {
	last    string // what the next step reads
	queries []*step
}

func stepsFrom(table spec.Table) *steps { return &steps{last: tableName(table)} }

func (s *steps) add(name string, items []string, clauses ...string) *step {
	added := &step{name, s.last, items, clauses}
	s.queries, s.last = append(s.queries, added), name
	return added
}

// finish writes the WITH clause, and a SELECT over its last query.
func (s *steps) finish(items []string, clauses ...string) string {
	queries := each(s.queries, func(q *step) string {
		return q.name + " AS (\n" + indent(selectFrom(q.items, q.input, q.clauses...)) + "\n)"
	})
	return "WITH " + strings.Join(queries, ",\n") + "\n" + selectFrom(items, s.last, clauses...)
}
