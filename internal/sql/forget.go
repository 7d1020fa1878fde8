package sql

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// Erasure is a statement that deletes rows, and a query whose one row is the number of them.
type Erasure struct{ Count, Delete string }

// Forget erases entities' rows of every day. Each key is the key columns of a row, as protobuf fields.
// There is one Erasure unless the keys would pass BigQuery's limit on a query's length.
func Forget(l *proto.Layout, keys [][]byte) (erasures []Erasure) {
	tuples := each(keys, func(key []byte) []string {
		return each(l.Key, func(c *proto.Column) string {
			if wire, found := l.Row.Find(key, c); found {
				return wireLiteral(c.Type, wire)
			}
			return ""
		})
	})
	for _, chunk := range chunkTuples(tuples) {
		// Every day passes the first filter. It is there for a table that requires one.
		rows := "FROM " + tableName(l.Pipeline.Table) + " AS " + row +
			"\nWHERE " + column(l.Day) + " >= " + date(time.Time{}) + " AND " + among(each(l.Key, column), chunk)
		erasures = append(erasures, Erasure{Count: "SELECT COUNT(*) AS _rows\n" + rows, Delete: "DELETE " + rows})
	}
	return erasures
}

// LetterID identifies a dead letter. An empty MessageID and a negative Position stand for NULL.
type LetterID struct {
	Time      time.Time
	MessageID string
	Position  int64
}

// DeleteDeadLetters deletes letters from the dead-letter table that goes with a pipeline's table.
// There is one statement unless the letters would pass BigQuery's limit on a query's length.
func DeleteDeadLetters(table spec.Table, letters []LetterID) (statements []string) {
	letters = slices.SortedFunc(slices.Values(letters), func(a, b LetterID) int { return a.Time.Compare(b.Time) })
	tuples := each(letters, func(id LetterID) []string {
		return []string{timestamp(id.Time), literal(id.MessageID), strconv.FormatInt(max(id.Position, -1), 10)}
	})
	dead := func(name string) string { return column(proto.DeadRow.Child(name)) }
	columns := []string{dead("time"), call("IFNULL", dead("message_id"), `""`), call("IFNULL", dead("position"), "-1")}
	for _, chunk := range chunkTuples(tuples) {
		partitions := dead("time") + " BETWEEN " + chunk[0][0] + " AND " + chunk[len(chunk)-1][0]
		statements = append(statements,
			"DELETE FROM "+tableName(table.With(spec.DeadSuffix))+" AS "+row+"\nWHERE "+partitions+" AND "+among(columns, chunk))
	}
	return statements
}

// chunkTuples divides tuples of literals among statements. BigQuery takes 1,024K characters in one.
func chunkTuples(tuples [][]string) (chunks [][][]string) {
	const maxBytes = 700_000
	size := 0
	for _, tuple := range tuples {
		n := len(list(tuple)) + len("(), ")
		if chunks == nil || size+n > maxBytes {
			chunks, size = append(chunks, nil), 0
		}
		chunks[len(chunks)-1], size = append(chunks[len(chunks)-1], tuple), size+n
	}
	return chunks
}

// among tests that the columns equal one of the tuples of literals, in which "" stands for NULL.
// IN never matches NULL, so each pattern of NULLs gets a list of its own.
func among(columns []string, tuples [][]string) string {
	parenthesized := func(items []string) string {
		if len(items) == 1 {
			return items[0]
		}
		return "(" + list(items) + ")"
	}
	lists := map[string][]string{} // by the text that precedes the list
	for _, tuple := range tuples {
		var tests, compared, values []string
		for i, v := range tuple {
			if v == "" {
				tests = append(tests, columns[i]+" IS NULL")
			} else {
				compared, values = append(compared, columns[i]), append(values, v)
			}
		}
		if compared == nil {
			compared, values = []string{"TRUE"}, []string{"TRUE"}
		}
		head := all(append(tests, parenthesized(compared)+" IN "))
		lists[head] = append(lists[head], parenthesized(values))
	}
	return some(each(slices.Sorted(maps.Keys(lists)), func(head string) string { return head + "(" + list(lists[head]) + ")" }))
}

// wireLiteral spells a key column's value.
func wireLiteral(t value.Type, wire []byte) string {
	if t == value.String {
		return literal(string(wire))
	}
	text := strings.Trim(string(value.NewParser(value.Spec{Type: t}).AppendJSON(nil, wire)), `"`)
	switch t {
	case value.Bytes:
		return call("FROM_BASE64", literal(text))
	case value.Int64, value.Bool:
		return text
	default:
		return t.String() + " " + literal(text)
	}
}
