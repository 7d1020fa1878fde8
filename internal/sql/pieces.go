package sql

import (
	"fmt"
	"strconv"
	"strings"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// An entity-day that one row cannot hold is written as several pieces. Their _written times are consecutive
// microseconds from a whole second. That keeps them in order, and shows later runs that they cannot be improved.

// MaxRowBytes caps a merged or converted row: its logical bytes and its JSON text, which compaction hashes, together.
// BigQuery's limit on a row is about 100 MB, of a representation that it does not publish.
const MaxRowBytes = 64_000_000

// minItemBytes is the least that an item of an array counts for. So no array passes a million items, which is
// about as many as BigQuery's GENERATE_ARRAY gives the views.
const minItemBytes = 64

const (
	pieceColumn  = "_row._piece"
	pieceWritten = "TIMESTAMP_MICROS(UNIX_SECONDS(CURRENT_TIMESTAMP()) * 1000000 + " + pieceColumn + ")"
)

// needsMerging tests an entity-day's rows, with aggregates or, given an OVER clause, with window functions.
func needsMerging(l *proto.Layout, window string) string {
	at := micros(column(l.Written))
	rows, first := "COUNT(*)"+window, call("MIN", at)+window
	arePieces := []string{
		"COUNT(DISTINCT " + at + ")" + window + " = " + rows,
		"MOD(" + first + ", 1000000) = 0",
		call("MAX", at) + window + " - " + first + " < " + rows,
	}
	return rows + " > 1 AND NOT (" + all(arePieces) + ")"
}

// cutPieces adds the steps that number, in order of arrival, the pieces that rows with a _load will go into.
// The rows of a piece have a load below 1 in all, unless there is just one.
func cutPieces(s *steps, l *proto.Layout, tieBreak ...string) {
	order := append([]string{column(l.Written)}, tieBreak...)
	window := strings.TrimSuffix(over(entityDay(l), order...), ")") + " ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW)"
	s.add("_summed", []string{"*", "SUM(_row._load)" + window + " AS _total"})
	// Rows that start and end between the same two whole numbers go together. One that spans a number stays alone.
	span := "FLOOR(GREATEST(_row._total - _row._load, 0)) + FLOOR(_row._total)"
	s.add("_cut", []string{"*", "DENSE_RANK()" + over(entityDay(l), span) + " - 1 AS _piece"})
}

// load is the share that a row of the table takes of the most that one can hold, in size or in any of its sums.
func load(l *proto.Layout) string {
	size := "BYTE_LENGTH(TO_JSON_STRING(" + row + ")) + " + logicalBytes(row, storedColumns(l.Level), 0)
	shares := []string{fmt.Sprintf("(%s) / %d", size, MaxRowBytes)}
	for _, level := range l.Levels() {
		for _, r := range level.Rollups {
			if r.Op == spec.Sum {
				shares = append(shares, call("IFNULL", shareOfRange(row, below(level.Path, r.Of...), r.Column.Type), "0"))
			}
		}
	}
	return combine("GREATEST", shares)
}

// storedColumns lists the columns of a level that grow with its events.
func storedColumns(level *proto.Level) (columns []*proto.Column) {
	for _, c := range current(level.Column.Fields) {
		if c.IsStruct() || c.Field != nil {
			columns = append(columns, c)
		}
	}
	return columns
}

// shareOfRange is how far the numbers at a path could take a sum towards overflow, which is a little past 1.
func shareOfRange(from string, path proto.ColumnPath, kind value.Type) string {
	for i, c := range path {
		from = field(from, c)
		if c.Repeated {
			item := fmt.Sprint("_item", len(path)-i)
			return fmt.Sprintf("(SELECT SUM(%s) FROM UNNEST(%s) AS %s)", shareOfRange(item, path[i+1:], kind), from, item)
		}
	}
	if kind == value.Float64 {
		return fmt.Sprintf("IF(IS_INF(%s) OR IS_NAN(%[1]s), 0, ABS(%[1]s) / 1.79e308)", from)
	}
	limits := map[value.Type]string{value.Int64: "9.22e18", value.Numeric: "0.999e29", value.BigNumeric: "5.78e38"}
	return "ABS(" + cast(from, value.Float64) + ") / " + limits[kind]
}

// logicalBytes bounds the size of some columns of a STRUCT from above: it counts NULLs too.
func logicalBytes(of string, columns []*proto.Column, depth int) string {
	var fixed int
	var terms []string
	for _, c := range current(columns) {
		at := field(of, c)
		if c.Repeated {
			item := fmt.Sprint("_item", depth)
			size := call("GREATEST", valueBytes(c, item, depth+1), strconv.Itoa(minItemBytes))
			terms = append(terms, fmt.Sprintf("(SELECT IFNULL(SUM(%s), 0) FROM UNNEST(%s) AS %s)", size, at, item))
			continue
		}
		size := valueBytes(c, at, depth)
		if n, err := strconv.Atoi(size); err == nil {
			fixed += n
		} else {
			terms = append(terms, size)
		}
	}
	return strings.Join(append(terms, strconv.Itoa(fixed)), " + ")
}

func valueBytes(c *proto.Column, at string, depth int) string {
	switch c.Type {
	case 0:
		return logicalBytes(at, c.Fields, depth)
	case value.String, value.Bytes:
		return "IFNULL(2 + BYTE_LENGTH(" + at + "), 0)"
	case value.JSON:
		return "IFNULL(BYTE_LENGTH(TO_JSON_STRING(" + at + ")), 0)"
	case value.Geography:
		return "IFNULL(16 + 24 * ST_NUMPOINTS(" + at + "), 0)"
	default:
		return strconv.Itoa(c.Type.LogicalBytes(nil))
	}
}
