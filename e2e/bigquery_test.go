package e2e

import (
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
	"nestd/internal/daemon"
	"nestd/internal/local/warehouse"
)

// stall leaves every append of rows unanswered.
func (w *world) stall() {
	w.bq.OnAppend(func(a warehouse.Append) warehouse.Fault {
		if a.Table == table {
			return warehouse.Fault{Action: warehouse.NeverAnswer}
		}
		return warehouse.Fault{}
	})
}

// impatient gives up on BigQuery soon, but not so soon that a busy machine never gets an answer.
var impatient = daemon.Tuning{Deadline: 1500 * time.Millisecond}

func TestFailedAppendsLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	do := func(action warehouse.Action) warehouse.Fault { return warehouse.Fault{Action: action} }
	answer := func(code codes.Code) warehouse.Fault {
		return warehouse.Fault{Action: warehouse.Fail, Err: status.Error(code, "injected")}
	}
	lostReply := do(warehouse.CommitThenBreak)
	for name, faults := range map[string][]warehouse.Fault{
		"broken connection":            {do(warehouse.BreakBeforeCommit), do(warehouse.BreakBeforeCommit)},
		"lost replies":                 {lostReply, lostReply},
		"no answer":                    {do(warehouse.NeverAnswer)},
		"written but no answer":        {do(warehouse.CommitSilently)},
		"internal":                     {answer(codes.Internal), answer(codes.Aborted)},
		"quota":                        {answer(codes.ResourceExhausted)},
		"quota ends the connection":    {{Action: warehouse.CommitThenBreak, Err: status.Error(codes.ResourceExhausted, "injected")}},
		"invalid with no row to blame": {answer(codes.InvalidArgument), answer(codes.FailedPrecondition)},
		"offset out of range":          {answer(codes.OutOfRange)},
		"offset taken by another":      {answer(codes.AlreadyExists)},
		"token expired":                {answer(codes.Unauthenticated)},
		"lost reply, then denied":      {lostReply, answer(codes.PermissionDenied)},
		"lost reply, then not found":   {lostReply, answer(codes.NotFound)},
		"lost reply, then invalid":     {lostReply, answer(codes.InvalidArgument)},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(w *world) {
				given := w.failAppends(faults...)
				d := w.startTuned(usual(held), impatient)
				w.publish(events(0, 20, 4)...)
				d.flush(20)
				w.publish(events(15, 30, 4)...)
				d.flush(35)
				w.wantOnce(30)
				if given() < len(faults) {
					w.Errorf("only %d faults were met", given())
				}
				d.awaitNoProblem()
			})
		})
	}
}

func TestAnAppendThatCommitsLate(t *testing.T) {
	t.Parallel()
	t.Run("while its retries fail", func(t *testing.T) {
		w := newWorld(t)
		release := make(chan time.Time)
		var appends atomic.Int64
		w.bq.OnAppend(func(warehouse.Append) warehouse.Fault {
			if appends.Add(1) == 1 {
				return warehouse.Fault{Action: warehouse.CommitLate, At: release}
			}
			return warehouse.Fault{Action: warehouse.BreakBeforeCommit}
		})
		d := w.start(usual(quick))
		w.publish(event(0, "ann"))
		d.awaitProblem("writing rows")
		w.publish(event(1, "ann"), event(0, "ann")) // they must not join the batch that is under way
		d.awaitReceived(3)
		close(release)
		w.awaitEvents(1)
		w.bq.OnAppend(nil)
		d.settle(3)
		w.wantOnce(2)
	})
	t.Run("after a restart", func(t *testing.T) {
		w := newWorld(t)
		release := make(chan time.Time)
		given := w.failAppends(warehouse.Fault{Action: warehouse.CommitLate, At: release}, warehouse.Fault{Action: warehouse.NeverAnswer})
		d := w.start(usual(quick))
		w.publish(event(0, "ann"))
		w.await("the retry", func() bool { return given() == 2 })
		d.stop()
		close(release)
		w.awaitEvents(1)
		d = w.start(usual(quick))
		w.publish(event(1, "ann"), event(0, "ann"))
		d.settle(3)
		w.wantOnce(2)
	})
}

func TestWhatHappensToAStreamBetweenBatches(t *testing.T) {
	t.Parallel()
	for name, mishap := range map[string]func(*warehouse.Warehouse){
		"idle connection closed": (*warehouse.Warehouse).AbortConnections,
		"finalized":              func(bq *warehouse.Warehouse) { bq.FinalizeStreams(table) },
		"expired":                func(bq *warehouse.Warehouse) { bq.ExpireStreams(table) },
		"expired and closed":     func(bq *warehouse.Warehouse) { bq.ExpireStreams(table); bq.AbortConnections() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.start(usual(quick))
			w.publish(events(0, 10, 3)...)
			d.settle(10)
			mishap(w.bq)
			w.publish(events(5, 20, 3)...)
			d.settle(25)
			w.wantOnce(20)
		})
	}
}

// stopWithAnUnconfirmedBatch leaves five events sealed in the state, after an append that met this fate.
func (w *world) stopWithAnUnconfirmedBatch(fate warehouse.Action) {
	w.Helper()
	given := w.failAppends(warehouse.Fault{Action: fate})
	d := w.start(usual("{max_events: 5}"))
	w.publish(events(0, 5, 1)...)
	w.await("the append", func() bool { return given() == 1 && (fate != warehouse.CommitSilently || len(w.rows()) == 1) })
	w.awaitAcks()
	d.stop()
}

func TestAnUnconfirmedBatchIsSettledAtTheNextStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fate      warehouse.Action
		meanwhile func(*warehouse.Warehouse, string)
		resent    int64
	}{
		"written":              {fate: warehouse.CommitSilently},
		"unwritten":            {fate: warehouse.NeverAnswer},
		"written, finalized":   {fate: warehouse.CommitSilently, meanwhile: (*warehouse.Warehouse).FinalizeStreams},
		"unwritten, finalized": {fate: warehouse.NeverAnswer, meanwhile: (*warehouse.Warehouse).FinalizeStreams},
		"unwritten, expired":   {fate: warehouse.NeverAnswer, meanwhile: (*warehouse.Warehouse).ExpireStreams, resent: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.stopWithAnUnconfirmedBatch(c.fate)
			if c.meanwhile != nil {
				c.meanwhile(w.bq, table)
			}
			d := w.start(usual("{max_events: 2}"))
			w.publish(events(3, 8, 1)...)
			d.flush(10)
			w.wantOnce(8)
			if d.status().Resent != c.resent {
				t.Errorf("%d batches count as sent again, want %d", d.status().Resent, c.resent)
			}
		})
	}
}

func TestANewTableOrColumnIsWaitedFor(t *testing.T) {
	w := newWorld(t)
	w.bq.SetLag(1500 * time.Millisecond)
	d := w.start(usual(quick))
	w.publish(events(0, 10, 2)...)
	d.settle(10)

	d.reload(edit(usual(quick), "n: INT64", "n: INT64, note: STRING"))
	w.publish(edit(event(10, "ann"), "}", `,"note":"new"}`))
	d.settle(11)
	w.wantOnce(11)
	if rows := w.rows(); rows[len(rows)-1].Items[0].Note == nil {
		t.Error("the new column is NULL")
	}
	if created := w.bq.Stats().StreamsCreated; created > 2 {
		t.Errorf("waiting cost %d streams", created)
	}
}

func TestADroppedTableIsRecreatedAndTakesTheSameEventsAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		replay  int // of which the first 10 were in the old table
		restart bool
	}{"only repeats": {replay: 10}, "repeats and new events": {replay: 20}, "while stopped": {replay: 10, restart: true}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.start(usual(held))
			w.publish(events(0, 10, 3)...)
			d.flush(10)
			if c.restart {
				d.stop()
			}
			w.must(w.bq.DropTable(table))
			w.bq.SetLag(300 * time.Millisecond)
			if c.restart {
				d = w.start(usual(held))
			}
			w.publish(events(0, c.replay, 3)...)
			d.flush(10 + c.replay)
			w.wantOnce(c.replay)
		})
	}
}

func TestADroppedDeadLetterTableIsRecreated(t *testing.T) {
	w := newWorld(t)
	d := w.start(usual(quick))
	w.publish("first")
	d.settle(1)
	w.must(w.bq.DropTable(deadTable))
	w.publish("second")
	d.settle(2)
	if letters := w.letters(); len(letters) != 1 || string(letters[0].Data) != "second" {
		t.Errorf("the dead letters are %+v", letters)
	}
}

func TestAnOutageIsWaitedOut(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		begin, end func(*warehouse.Warehouse)
		problem    string
	}{
		"down":             {(*warehouse.Warehouse).Down, (*warehouse.Warehouse).Up, "writing rows"},
		"access withdrawn": {func(bq *warehouse.Warehouse) { bq.Deny() }, (*warehouse.Warehouse).Allow, "roles/bigquery.dataEditor"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			d := w.start(usual(quick))
			w.publish(events(0, 10, 3)...)
			d.settle(10)
			c.begin(w.bq)
			w.publish(events(10, 20, 3)...)
			d.awaitProblem(c.problem)
			w.publish(events(20, 30, 3)...)
			w.awaitAcks()
			if d.status().Stuck {
				t.Error("waiting counts as stuck")
			}
			c.end(w.bq)
			d.settle(30)
			w.wantOnce(30)
			d.awaitNoProblem()
		})
	}
}

func TestItStartsAndTakesEventsWhileBigQueryIsDown(t *testing.T) {
	w := newWorld(t)
	w.bq.Down()
	d := w.start(usual(quick))
	w.publish(events(0, 10, 3)...)
	w.awaitAcks()
	w.bq.Up()
	d.settle(10)
	w.wantOnce(10)
}

func TestQuotaErrorsAreRetriedSlowly(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"tables.insert", "CreateWriteStream", "AppendRows"} {
		t.Run(method, func(t *testing.T) {
			w := newWorld(t)
			const lasting, mostCalls = 1200 * time.Millisecond, 12
			var calls atomic.Int64
			var began atomic.Pointer[time.Time]
			w.bq.OnCall(func(called string) error {
				if called != method {
					return nil
				}
				began.CompareAndSwap(nil, new(time.Now()))
				if time.Since(*began.Load()) > lasting {
					return nil
				}
				calls.Add(1)
				return status.Error(codes.ResourceExhausted, "Quota exceeded.")
			})
			d := w.start(usual(quick))
			w.publish(events(0, 10, 3)...)
			d.settle(10)
			w.wantOnce(10)
			if calls.Load() == 0 || calls.Load() > mostCalls {
				t.Errorf("%d calls were refused", calls.Load())
			}
			if method == "AppendRows" && d.status().AppendErrors[fault.Quota] == 0 {
				t.Errorf("append errors are %v", d.status().AppendErrors)
			}
		})
	}
}
