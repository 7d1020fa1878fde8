package sqltest

import (
	"fmt"
	"testing"
	"time"

	"nestd/ingest/table"
	"nestd/internal/sql"
	"nestd/proto/spec"
)

func TestForgetErasesEntitiesOfEveryKeyType(t *testing.T) {
	for kind, values := range keyValues {
		t.Run(kind, func(t *testing.T) {
			e, l := newEngine(t), layoutOf(t, "time: at\nkey: {k: "+kind+", other: STRING}\narrays: {items: {fields: {n: INT64}}}")
			event := func(day, n int, k, other string) string {
				return fmt.Sprintf(`{"at":"2026-05-0%d 10:00","n":%d,"k":%s,"other":%s}`, day, n, k, other)
			}
			last := values[len(values)-1]
			erased := []string{event(1, 0, values[0], `"o"`), event(1, 0, "null", `"o"`), event(1, 0, last, "null"), event(1, 0, "null", "null")}
			e.create(l, nil)
			e.window(l, append(erased, event(2, 0, values[0], `"o"`), event(1, 1, last, `"o"`), event(1, 2, values[0], "null"), event(1, 3, "null", `"p"`))...)

			var keys [][]byte
			for _, event := range encode(t, l, erased...) {
				keys = append(keys, event.Key)
			}
			erasure := sql.Forget(l, keys)[0]
			e.expect(erasure.Count, "[5]")
			e.exec(erasure.Delete)
			e.expect("SELECT items[OFFSET(0)].n FROM `p.d.t`", "[1]", "[2]", "[3]")
		})
	}
}

func TestDeleteDeadLetters(t *testing.T) {
	e, l := newEngine(t), layoutOf(t, "time: at\narrays: {a: {fields: {v: INT64}}}")
	e.exec(sql.CreateTable(l.Pipeline.Table.With(spec.DeadSuffix), table.DeadDefinition(l)))
	const one, two = "TIMESTAMP '2026-05-01 01:00:00.25+00'", "TIMESTAMP '2026-05-01 02:00:00+00'"
	e.exec("INSERT INTO `p.d.t_dead` (time, message_id, position, reason) VALUES " +
		"(" + one + ", 'a', 0, 'gone'), (" + one + ", 'a', 1, 'other position'), (" + two + ", 'a', 0, 'other time'), (" + two + ", NULL, NULL, 'gone')")
	letters := []sql.LetterID{{Time: mayFirst.Add(2 * time.Hour), Position: -1}, {Time: mayFirst.Add(time.Hour + time.Second/4), MessageID: "a"}}
	e.exec(sql.DeleteDeadLetters(l.Pipeline.Table, letters)[0])
	e.expect("SELECT reason FROM `p.d.t_dead`", `["other position"]`, `["other time"]`)
}
