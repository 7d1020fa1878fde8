package dead

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"go.uber.org/zap"

	"nestd/internal/local/warehouse"
	"nestd/internal/sql"
	"nestd/proto"
)

func TestReplayingTwiceLeavesAnEventOnce(t *testing.T) {
	s := openShop(t)
	strict, mended := s.pipeline(true, ""), s.pipeline(false, "skip: {n: 9}")
	s.receive(strict, `{"till":"a","n":1,"note":"x"} {"till":"a","n":2} {"till":"a","n":3}`, `{"till":"b","n":4}`,
		`{"till":"b","n":9}`, `{"till":"b","n":"five"}`, "not JSON", `{"till":"b","n":6,"at":"2001-01-01"}`)
	s.replay(strict, "0 0 0 7")
	s.expectItems("a1x")

	r := s.replay(mended, "3 0 1 3")
	if r.Letters != 7 || r.Rows != 2 || r.Days.First != r.Days.Last || !strings.Contains(fmt.Sprint(r.Reasons), "nestd backfill") {
		t.Errorf("got %+v", r)
	}
	s.replay(mended, "0 3 1 3")
	s.expectItems("a1x", "a2", "a3", "b4")
}

func TestAReplayedEventKeepsItsIdentity(t *testing.T) {
	s := openShop(t)
	const message = `{"till":"a","n":1} {"till":"a","n":2}`
	s.receive(s.pipeline(true, ""), message)
	s.serial-- // Pub/Sub delivers it again, after the config was mended
	s.receive(s.pipeline(false, ""), message)
	s.replay(s.pipeline(false, ""), "0 2 0 0")
	s.expectItems("a1", "a2")
}

func TestTheFirstArrivalOfAnIDStays(t *testing.T) {
	s := openShop(t)
	s.receive(s.pipeline(true, "id: ref"), `{"ref":1,"till":"a","n":1,"note":"first"}`, `{"ref":1,"till":"a","n":1,"note":"second"}`,
		`{"ref":1,"till":"a","n":2}`, // in the table by now
		`{"ref":1,"till":"b","n":3}`, // another entity's
		`{"ref":1,"till":"b","n":3}`, `{"ref":1,"till":"b","n":4}`)
	s.replay(s.pipeline(false, "id: ref"), "1 2 0 2")
	s.replay(s.pipeline(false, "id: ref"), "0 4 0 1")
	s.expectItems("a1first", "b3")
}

func TestAReusedIDIsTakenOnceTheIDTellsEventsApart(t *testing.T) {
	s := openShop(t)
	s.receive(s.pipeline(true, "id: ref"), `{"ref":1,"till":"a","n":1,"note":"x"}`, `{"ref":1,"till":"a","n":1,"note":"y"}`)
	s.replay(s.pipeline(true, "id: [ref, note]"), "1 0 0 0")
	s.expectItems("a1x", "a1y")
}

func TestAnEventThatBigQueryRejectsAgainGetsNoNewLetter(t *testing.T) {
	s := openShop(t)
	s.cloud.BigQuery.RejectRows(func(table string, row json.RawMessage) bool {
		return table == rowsTable && bytes.Contains(row, []byte("poison"))
	})
	p := s.pipeline(false, "")
	s.receive(p, `{"till":"a","n":1,"note":"poison"} {"till":"a","n":2}`)
	if r := s.replay(p, "0 0 0 1"); r.Reasons[0].Cause != proto.Rejected || !strings.Contains(r.Reasons[0].Reason, "BigQuery cannot take it") {
		t.Errorf("got %+v", r)
	}
	s.cloud.BigQuery.RejectRows(nil)
	s.replay(p, "1 0 0 0")
	s.expectItems("a1poison", "a2")
}

func TestReplayDeletesOnlyTheLettersWhoseValuesAreInTheTable(t *testing.T) {
	s := openShop(t)
	s.cloud.BigQuery.RejectRows(func(table string, row json.RawMessage) bool {
		return table == rowsTable && bytes.Contains(row, []byte(`"n":13`))
	})
	s.receive(s.pipeline(true, "id: ref"), `{"ref":1,"till":"a","n":1,"note":"first"}`,
		`{"ref":2,"till":"a","n":2}`, `{"ref":2,"till":"a","n":2}`, // written, and its repeat
		`{"ref":2,"till":"a","n":3}`, `{"ref":1,"till":"a","n":4}`, // other values under an id of this replay, and of the table
		`{"ref":5,"till":"a","n":13}`, `{"ref":6,"till":"a","n":9}`, // rejected, and skipped
		`[[{"ref":7,"till":"a","n":7}, {"ref":8,"till":"a","n":"bad"}], {"ref":9,"till":"a","n":8,"note":"x"}]`) // partly written
	r := s.replay(s.pipeline(false, "id: ref, skip: {n: 9}"), "2 2 1 3")
	deleted := regexp.MustCompile(`, "(\d)", `).FindAllStringSubmatch(strings.Join(s.deletions, ""), -1)
	if r.Cleared != 2 || len(deleted) != 2 || deleted[0][1] != "2" || deleted[1][1] != "3" {
		t.Errorf("cleared %d with %q, want messages 2 and 3", r.Cleared, s.deletions)
	}
}

func TestARepeatedReplayDeletesWhatAnInterruptedOneLeft(t *testing.T) {
	s := openShop(t)
	s.receive(s.pipeline(true, ""), `{"till":"a","n":1}`)
	s.replay(s.pipeline(false, ""), "1 0 0 0")
	if r := s.replay(s.pipeline(false, ""), "0 1 0 0"); r.Cleared != 1 || len(s.deletions) != 2 {
		t.Errorf("cleared %d with %q", r.Cleared, s.deletions)
	}
}

func TestALetterThatBigQueryRejectedIsListedAndReplayedAsItWas(t *testing.T) {
	s := openShop(t)
	s.cloud.BigQuery.RejectRows(func(table string, row json.RawMessage) bool {
		return table == lettersTable && bytes.Contains(row, []byte("via"))
	})
	s.receive(s.pipeline(true, ""), `{"till":"a","n":1}`)
	var got []DeadLetter
	s.must(s.box(s.pipeline(true, "")).Each(t.Context(), sql.DeadFilter{Data: true}, func(l DeadLetter) error { got = append(got, l); return nil }))
	if len(got) != 1 || string(got[0].ID) != "1" || !got[0].PublishTime.Equal(published) || !strings.Contains(got[0].Reason, "note") {
		t.Errorf("got %+v", got)
	}
	s.replay(s.pipeline(false, ""), "1 0 0 0")
	s.expectItems("a1")
	if len(s.deletions) != 1 || !strings.Contains(s.deletions[0], "wrapped-") {
		t.Errorf("deleted with %q", s.deletions)
	}
}

func TestALetterOfSeveralEventsTakesNoNeighboursID(t *testing.T) {
	s := openShop(t)
	p := s.pipeline(false, "")
	s.receive(p, `[[{"till":"a","n":1}, {"till":"a","n":2}, {"till":"a","n":"bad"}], {"till":"a","n":3}]`)
	s.replay(p, "2 0 0 1")
	s.replay(p, "0 2 0 1")
	s.expectItems("a1", "a2", "a3")
}

func TestLatestUpdatesAreWrittenOnce(t *testing.T) {
	s := openShop(t)
	update := func(hour int, fields string) string {
		return fmt.Sprintf(`{"till":"a","at":"%s %02d:00",%s}`, published.Format(time.DateOnly), hour, fields)
	}
	s.cloud.BigQuery.RejectRows(func(table string, row json.RawMessage) bool {
		return table == rowsTable && bytes.Contains(row, []byte("junk"))
	})
	s.receive(s.pipeline(false, ""), update(5, `"clerk":"ann"`),
		update(4, `"clerk":"outdated","junk":1`), update(3, `"mood":"calm","junk":1`), update(6, `"clerk":"bo","junk":1`), update(7, `"clerk":"cy","junk":1`))
	s.replay(s.pipeline(false, "ignore: junk"), "3 1 0 0")
	s.replay(s.pipeline(false, "ignore: junk"), "0 4 0 0")
	if rows := s.cloud.BigQuery.Rows(rowsTable); len(rows) != 2 || !bytes.Contains(rows[1], []byte(`"clerk":"cy","mood":"calm"`)) {
		t.Errorf("got %s", rows)
	}
}

func TestALetterInPiecesIsReplayedWhole(t *testing.T) {
	s := openShop(t)
	s.receive(s.pipeline(true, ""), `{"till":"a","pad":"`+strings.Repeat("x", 10_300_000)+`","n":1}`)
	if pieces := s.cloud.BigQuery.TableStats(lettersTable).Rows; pieces != 2 {
		t.Fatalf("%d pieces", pieces)
	}
	s.replay(s.pipeline(false, "ignore: pad"), "1 0 0 0")
	s.expectItems("a1")
}

func TestPiecesJoinByNumberAndOnlyIfAllAreThere(t *testing.T) {
	var pieces []DeadLetter
	for _, n := range []int{1, 10, 2, 3, 4, 5, 6, 7, 8, 9} { // as text sorts them
		pieces = append(pieces, DeadLetter{Why: Why{Reason: fmt.Sprintf("big (data: piece %d of 10)", n)}, Message: proto.Message{Data: fmt.Append(nil, n)}})
	}
	if got := join(pieces); len(got) != 1 || string(got[0].Data) != "12345678910" || got[0].Reason != "big" {
		t.Errorf("got %+v", got)
	}
	if got := join(pieces[1:]); len(got) != 9 {
		t.Errorf("nine of ten pieces became %d letters", len(got))
	}
}

func TestAnInterruptedReplayOfManyRoundsCanBeRepeated(t *testing.T) {
	const events = sql.MaxLookup + 500
	s := openShop(t)
	var message strings.Builder
	for n := range events {
		fmt.Fprintf(&message, `{"till":"t%d","n":%d}`, n%50, n)
	}
	s.receive(s.pipeline(true, ""), message.String())

	ctx, interrupt := context.WithCancel(t.Context())
	s.cloud.BigQuery.OnCall(func(method string) error {
		if method == "jobs.insert" && s.cloud.BigQuery.TableStats(rowsTable).Rows > 0 {
			interrupt()
		}
		return nil
	})
	first, err := s.box(s.pipeline(false, "")).Replay(ctx, sql.DeadFilter{}, zap.NewNop())
	if !errors.Is(err, context.Canceled) || first.Written != sql.MaxLookup {
		t.Fatalf("wrote %d: %v", first.Written, err)
	}
	s.cloud.BigQuery.OnCall(nil)
	s.replay(s.pipeline(false, ""), fmt.Sprint(500, sql.MaxLookup, 0, 0))
}

func TestFailuresGiveTheFix(t *testing.T) {
	s := openShop(t)
	p := s.pipeline(true, "")
	if _, err := Open(t.Context(), s.endpoints, "test", p); err == nil || !strings.Contains(err.Error(), "`nestd run` creates") {
		t.Errorf("without a table: %v", err)
	}
	s.receive(p, `{"till":"a","n":1}`)
	for permission, fix := range map[string]string{warehouse.JobsCreate: "roles/bigquery.jobUser", warehouse.TablesUpdateData: "roles/bigquery.dataEditor"} {
		s.cloud.BigQuery.Deny(permission)
		if _, err := s.box(s.pipeline(false, "")).Replay(t.Context(), sql.DeadFilter{}, zap.NewNop()); err == nil || !strings.Contains(err.Error(), fix) {
			t.Errorf("without %s: %v", permission, err)
		}
		s.cloud.BigQuery.Allow()
		s.replay(p, "0 0 0 1")
	}
}

func TestPrintedLettersCannotActOnATerminal(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	parts := []string{"\x1b[2J", "\r", "\n", "\t", "\x7f", "\u009b", "\u202e", "\U000e0001", "\xff", "é", "🚕", `\u`, `"`, "a"}
	for range 300 {
		var text string
		for range random.IntN(6) {
			text += parts[random.IntN(len(parts))]
		}
		l := DeadLetter{Time: time.Now(), Why: Why{proto.Cause(text), text}, Message: proto.Message{Data: []byte(text), ID: []byte(text), Attributes: map[string]string{text: text}}}
		var line, page bytes.Buffer
		toPage := Printer{&page, time.UTC, true}
		if err := errors.Join(Printer{&line, time.UTC, true}.JSON(l), toPage.Text(l), toPage.Counts([]Count{{Why: l.Why}})); err != nil {
			t.Fatal(err)
		}
		all := line.String() + page.String()
		if strings.Count(all, "\n") != 6 || strings.ToValidUTF8(all, "") != all || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Fatalf("%q was printed as %q", text, all)
		}
		var back struct {
			Data   string
			Binary []byte `json:"data_base64"`
		}
		if err := json.Unmarshal(line.Bytes(), &back); err != nil || back.Data+string(back.Binary) != text {
			t.Fatalf("%q came back from %s: %v", text, &line, err)
		}
	}
}
