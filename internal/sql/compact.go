package sql

import (
	"strings"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/proto"
)

// Survey counts, for each day in the range that has rows, in order: day, rows, entities with several rows, and those
// among them that compaction can improve. It reads only the key, the day and _written.
func Survey(l *proto.Layout, first, last time.Time) string {
	day, s := column(l.Day), stepsFrom(l.Pipeline.Table)
	s.add("_entities", []string{day, "COUNT(*) AS _rows", needsMerging(l, "") + " AS _mergeable"},
		"WHERE "+day+" BETWEEN "+date(first)+" AND "+date(last), "GROUP BY "+list(entityDay(l)))
	counts := []string{day, "SUM(_row._rows) AS _rows", "COUNTIF(_row._rows > 1) AS _split", "COUNTIF(_row._mergeable) AS _mergeable"}
	return s.finish(counts, "GROUP BY "+day, "ORDER BY "+day)
}

// Compact is the MERGE that leaves each entity of a day in one row, or in few if one cannot hold it.
// existing is the table's schema, which must pass CheckColumns, or nil for the layout's own.
//
// It deletes a row only if that row's content went into a merged one, so a row appended meanwhile stays, whenever
// BigQuery first sees it. Matching on a digest of the content also spares the join from NULL keys.
func Compact(l *proto.Layout, existing []*bq.TableFieldSchema, day time.Time) string {
	onDay, columns := "."+name(l.Day.Name)+" = "+date(day), current(l.Row.Fields)
	input := stepsFrom(l.Pipeline.Table)
	input.add("_split", []string{"*", digest(row) + " AS _digest", load(l) + " AS _load"},
		"WHERE "+row+onDay, "QUALIFY "+needsMerging(l, over(entityDay(l))))
	cutPieces(input, l, "_row._digest")

	// A further header brings each row's digest through, even if all of its elements are repeats.
	receipt := &part{level: l.Level, covers: l.Level}
	s := newScan(input, l, schemaOf(l, existing), append(partsOf(l.Level), receipt), pieceColumn)
	n := newNester(s, s.is(receipt))
	digests := n.aggregate("digests", aggregate{
		from: n.deepest, combine: concatenated,
		expression: "ARRAY_AGG(DISTINCT " + call("IF", s.is(receipt), s.selects("_row._digest", "digest"), "NULL") + " IGNORE NULLS)",
	})

	// An empty digest matches no row, and carries the merged one in. The others each take their rows out.
	changes := n.row(pieceWritten)
	for i, c := range columns {
		changes[i] = as(call("IF", `_digest = ""`, changes[i], "NULL"), c.Name)
	}
	source := s.finish(append(changes, "_digest"), `CROSS JOIN UNNEST(ARRAY_CONCAT([""], `+digests+`)) AS _digest`)
	return strings.Join([]string{
		"MERGE " + tableName(l.Pipeline.Table) + " AS _old",
		"USING (", indent(source), ") AS _new",
		"ON _old" + onDay + " AND " + digest("_old") + " = _new._digest",
		"WHEN MATCHED AND _old" + onDay + " THEN DELETE",
		`WHEN NOT MATCHED AND _new._digest = "" THEN`,
		"  INSERT (" + list(each(columns, columnName)) + ")",
		"  VALUES (" + list(each(columns, func(c *proto.Column) string { return field("_new", c) })) + ")",
	}, "\n")
}

func digest(row string) string { return "TO_BASE64(SHA256(TO_JSON_STRING(" + row + ")))" }
