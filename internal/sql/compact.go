package sql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// MaxRowBytes is the logical size past which compaction leaves an entity-day in pieces. BigQuery's limit
// on a row is about 100 MB, of a representation that it does not publish.
const MaxRowBytes = 64_000_000

// Survey counts, for each day in the range that has rows, in order: day, rows, and entities with several rows.
// It reads only the key and the day.
func Survey(l *proto.Layout, first, last time.Time) string {
	t, day := table{Layout: l}, column(l.Day)
	s := &steps{last: tableName(l.Pipeline.Table)}
	s.add("_entities", []string{day, "COUNT(*) AS _rows"}, "WHERE "+day+" BETWEEN "+date(first)+" AND "+date(last), t.groupByEntityDay())
	return s.finish([]string{day, "SUM(_row._rows) AS _rows", "COUNTIF(_row._rows > 1) AS _split"}, "GROUP BY "+day, "ORDER BY "+day)
}

// CheckColumns reports a difference between the config's columns and the table's that rules compaction out.
func CheckColumns(l *proto.Layout, existing []*bq.TableFieldSchema) error {
	return checkColumns(l.Row, existing, "")
}

func checkColumns(parent *proto.Column, existing []*bq.TableFieldSchema, path string) error {
	isArray := parent.Repeated && parent.Field == nil
	for _, f := range existing {
		c := parent.Child(f.Name)
		switch {
		case isArray && slices.Contains([]string{proto.IDColumn, proto.TimeColumn, proto.ExtraColumn}, f.Name):
		case c == nil || c.Retired:
			return fmt.Errorf("it has a column %s%s that the config lacks, whose values a merge could lose; "+
				"use the config that the daemon runs, or add the column to the config", path, f.Name)
		case typeName(f) != c.TypeName():
			return fmt.Errorf("its column %s%s is %s, but the config says %s; use the config that the daemon runs", path, f.Name, typeName(f), c.TypeName())
		default:
			if err := checkColumns(c, f.Fields, path+f.Name+"."); err != nil {
				return err
			}
		}
	}
	for _, c := range current(parent.Fields) {
		if schemaField(existing, c.Name) == nil {
			return fmt.Errorf("it lacks the config's column %s%s; start the daemon with this config, which adds it", path, c.Name)
		}
	}
	return nil
}

func typeName(f *bq.TableFieldSchema) string {
	c := proto.Column{Repeated: f.Mode == "REPEATED"}
	var scalar bool
	if c.Type, scalar = value.ParseType(f.Type); !scalar && len(f.Fields) == 0 {
		return f.Type
	}
	return c.TypeName()
}

// Compact is the MERGE that leaves one row for each entity of a day. existing is as for Views, and must pass CheckColumns.
//
// It deletes a row only if that row's content went into a merged one, so a row appended meanwhile stays, whenever
// BigQuery first sees it. Matching on a digest of the content also spares the join from NULL keys.
func Compact(l *proto.Layout, existing []*bq.TableFieldSchema, day time.Time) string {
	t, onDay := table{l, existing}, "."+name(l.Day.Name)+" = "+date(day)
	s := &steps{last: tableName(l.Pipeline.Table)}
	s.add("_pieces", []string{"*", digest(row) + " AS _digest"}, "WHERE "+row+onDay, "QUALIFY "+strings.Join(t.mergeable(), "\n  AND "))
	t.addEvents(s, "_row._digest")
	s.add("_merged", append(t.merged(), "ARRAY_AGG(DISTINCT _row._digest) AS _digests"), t.groupByEntityDay())

	// An empty digest matches no row, and carries the merged one in. The others each take their rows out.
	changes := each(t.columns(), func(c *proto.Column) string { return as(call("IF", `_digest = ""`, column(c), "NULL"), c.Name) })
	source := s.finish(append(changes, "_digest"), `CROSS JOIN UNNEST(ARRAY_CONCAT([""], _row._digests)) AS _digest`)
	return strings.Join([]string{
		"MERGE " + tableName(l.Pipeline.Table) + " AS _old",
		"USING (", indent(source), ") AS _new",
		"ON _old" + onDay + " AND " + digest("_old") + " = _new._digest",
		"WHEN MATCHED AND _old" + onDay + " THEN DELETE",
		`WHEN NOT MATCHED AND _new._digest = "" THEN`,
		"  INSERT (" + list(each(t.columns(), columnName)) + ")",
		"  VALUES (" + list(each(t.columns(), func(c *proto.Column) string { return field("_new", c) })) + ")",
	}, "\n")
}

func digest(row string) string { return "TO_BASE64(SHA256(TO_JSON_STRING(" + row + ")))" }

// mergeable tests that a row's entity-day has others, and that their union fits a row and its sums their columns.
func (t table) mergeable() []string {
	over := " OVER (PARTITION BY " + list(t.entityDay()) + ")"
	tests := []string{
		"COUNT(*)" + over + " > 1",
		fmt.Sprintf("SUM(%s)%s <= %d", logicalBytes(row, t.Arrays, 0), over, MaxRowBytes),
	}
	for _, r := range t.Rollups {
		if r.Op == spec.Sum {
			share := across("SUM", row, r.Of, func(leaf string) string { return shareOfRange(leaf, r.Column.Type) })
			tests = append(tests, "IFNULL(SUM("+share+")"+over+", 0) < 0.999")
		}
	}
	return tests
}

// shareOfRange is how far a value could take a sum towards overflow, which is at 1.
func shareOfRange(number string, kind value.Type) string {
	if kind == value.Float64 {
		return fmt.Sprintf("IF(IS_INF(%s) OR IS_NAN(%[1]s), 0, ABS(%[1]s) / 1.79e308)", number)
	}
	limits := map[value.Type]string{value.Int64: "9.22e18", value.Numeric: "1e29", value.BigNumeric: "5.78e38"}
	return "ABS(" + cast(number, value.Float64) + ") / " + limits[kind]
}

// logicalBytes bounds the size of some columns of a STRUCT from above: it counts NULLs too.
func logicalBytes(of string, columns []*proto.Column, depth int) string {
	var fixed int
	var terms []string
	for _, c := range current(columns) {
		at := field(of, c)
		if c.Repeated {
			item := fmt.Sprint("_item", depth)
			terms = append(terms, fmt.Sprintf("(SELECT IFNULL(SUM(%s), 0) FROM UNNEST(%s) AS %s)", valueBytes(c, item, depth+1), at, item))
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
		return "BYTE_LENGTH(TO_JSON_STRING(" + at + "))"
	case value.Geography:
		return "IFNULL(16 + 24 * ST_NUMPOINTS(" + at + "), 0)"
	default:
		return strconv.Itoa(c.Type.LogicalBytes(nil))
	}
}
