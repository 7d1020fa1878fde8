package ingest

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
	"nestd/proto"
)

// numbered is a message of events with n from 0 up. Those that poisoned picks have a text that tables reject.
func numbered(events int, poisoned func(n int) bool) string {
	var text strings.Builder
	for n := range events {
		value := strings.Repeat("x", 100)
		if poisoned(n) {
			value = "poison"
		}
		fmt.Fprintf(&text, `{"n":%d,"text":%q}`, n, value)
	}
	return text.String()
}

// write takes one message of this many events through to the tables.
func (h *harness) write(text string, events int) {
	h.Helper()
	before := h.Status().Received
	h.publish(text, 1)
	h.awaitReceived(before + int64(events))
	h.flush()
}

func (h *harness) expectRows(rows, events, deadLetters int) {
	h.Helper()
	if got, want := [3]int{len(h.table.landed()), len(h.table.values()), len(h.deadLetters.landed())}, [3]int{rows, events, deadLetters}; got != want {
		h.Fatalf("rows, events and dead letters are %v, want %v", got, want)
	}
}

func TestRejectedEventsAreIsolatedInLinearWork(t *testing.T) {
	const events, mostTimes = 4000, 16
	for _, nameNone := range []bool{false, true} {
		for _, every := range []int{1, 10, 100, events} {
			t.Run(fmt.Sprintf("one in %d, unnamed %t", every, nameNone), func(t *testing.T) {
				test(t, AckWhenSynced, func(h *harness) {
					h.table.rejects, h.table.nameNone = isPoisoned, nameNone
					h.start()
					h.write(numbered(events, func(n int) bool { return n%every == every/2 }), events)
					h.expectRows(min(every-1, 1), events-events/every, events/every)
					if times := h.table.sentBytes / len(numbered(events, func(int) bool { return false })); times >= mostTimes || len(h.table.streams) > 3 {
						h.Errorf("sent %d times the events' bytes, on %d streams", times, len(h.table.streams))
					}
				})
			})
		}
	}
}

func TestSteadyRejectionsCostNoStreams(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.table.rejects = isPoisoned
		h.start()
		for range 50 {
			h.write(`{"n":1} {"text":"poison"}`, 2)
			time.Sleep(20 * time.Second)
		}
		h.expectRows(50, 50, 50)
		if len(h.table.streams) > 3 {
			h.Errorf("%d streams", len(h.table.streams))
		}
		time.Sleep(screenFor)
		var appends atomic.Int64
		h.table.before = func(context.Context, string, int) error { appends.Add(1); return nil }
		h.write(`{"n":1}`, 1)
		if appends.Load() != 1 {
			h.Errorf("long after the last rejection, a batch took %d appends", appends.Load())
		}
	})
}

func TestTableThatRefusesEverythingMakesNoDeadLetter(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		var broken atomic.Bool
		broken.Store(true)
		h.table.rejects, h.table.nameNone = func(record) bool { return broken.Load() }, true
		h.configure("grace: 1h", "idle: 10s")
		h.start()
		h.publish(`{"n":1} {"n":2}`, 1)
		time.Sleep(20 * time.Minute)
		if s := h.Status(); s.Held != 2 || len(s.Problems) != 1 || len(h.table.streams) > 30 {
			h.Errorf("after %d streams: %+v", len(h.table.streams), s)
		}
		broken.Store(false)
		h.flush()
		h.expectRows(1, 2, 0)
	})
}

func TestRowThatIsRejectedOnlyAsAWholeIsHalved(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.table.rejects = func(row record) bool { return len(row.all("e")) > 10 }
		h.start()
		h.write(numbered(64, func(int) bool { return false }), 64)
		h.expectRows(8, 64, 0)
	})
}

func TestSinkThatCannotValidateIsHalvedDownToTheEvent(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.table.rejects, h.blind = isPoisoned, true
		h.start()
		h.write(numbered(64, func(n int) bool { return n == 20 })+`{"k":"a"} {"k":"b"}`, 66)
		if s := h.Status(); s.Written != 65 || s.Dead != 1 || s.AppendErrors[fault.BadRows] > 20 {
			h.Errorf("got %+v", s)
		}
	})
}

func TestOverflowingSumsAreSplitWithoutAnExtraAppend(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		const events = 5000
		h.start()
		h.write(strings.Repeat(fmt.Sprintf(`{"n":%d}`, math.MaxInt64/2), events), events)
		h.expectRows(events/2, events, 0)
		if s := h.Status(); len(h.table.streams) > 1 || len(s.AppendErrors) > 0 {
			h.Errorf("%d streams, and the errors %v", len(h.table.streams), s.AppendErrors)
		}
	})
}

func TestRequestThatIsTooLargeIsSplit(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		large := func(key string) string { return `{"k":"` + key + `","text":"` + strings.Repeat("x", 6<<20) + `"}` }
		h.storage.BatchBytes = 8 << 20
		h.start()
		h.write(large("a")+large("b"), 2)
		h.expectRows(2, 2, 0)
	})
}

func TestSnapshotFromBeforeARejectionLosesNothing(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		disk := vfs.NewCrashableMem()
		var snapshot *vfs.MemFS
		h.storage.FS, h.table.rejects = disk, isPoisoned
		h.table.before = func(context.Context, string, int) error {
			if snapshot == nil {
				snapshot = disk.CrashClone(vfs.CrashCloneCfg{})
			}
			return nil
		}
		h.start()
		h.write(numbered(10, func(n int) bool { return n == 9 }), 10)
		h.stop()
		if h.table.streams[0] != 0 {
			h.Errorf("the rejected position has been given %d rows", h.table.streams[0])
		}
		h.storage.FS = snapshot
		h.start()
		h.flush()
		h.expectRows(2, 18, 2) // a restored state does not know what was written since
	})
}

func TestRejectedDeadLetterIsKeptAndHoldsUpNoOther(t *testing.T) {
	for _, nameNone := range []bool{false, true} {
		test(t, AckWhenWritten, func(h *harness) {
			h.deadLetters.rejects, h.deadLetters.nameNone = func(row record) bool { return row.get("message_id").text == "2" }, nameNone
			h.start()
			h.pubsub.publish(time.Now(), "one", "two", "three")
			h.awaitReceived(3)
			h.write("four", 1)
			var got []string
			for _, row := range h.deadLetters.landed() {
				got = append(got, fmt.Sprint(unwrap(row).get("data").text, " ", row.get("reason").text == WrappedReason))
			}
			slices.Sort(got)
			if want := []string{"four false", "one false", "three false", "two true"}; !slices.Equal(got, want) {
				h.Errorf("got %q, want %q", got, want)
			}
			h.expect(0, 4, 0)
		})
	}
}

func TestBatchThatKeepsFailingHoldsUpNoOther(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.configure("grace: 1h", "idle: 10s")
		h.table.before = func(_ context.Context, stream string, _ int) error {
			if stream == "0" {
				return errUnavailable
			}
			return nil
		}
		h.start()
		h.publish(`{"k":"a"}`, 1)
		time.Sleep(time.Minute)
		h.publish(`{"k":"b"}`, 1)
		h.within(time.Minute, "the later row is written", func() bool { return h.Status().Written == 1 })
		time.Sleep(time.Second)
		if problems := h.Status().Problems; len(problems) != 1 {
			h.Errorf("the problems are %v", problems)
		}
	})
}

func TestStreamOfARecreatedTableIsEnded(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.start()
		h.write(`{"n":1}`, 1)
		h.table.identity.Add(1)
		h.table.before = func(_ context.Context, stream string, _ int) error {
			if stream == "0" {
				return status.Error(codes.PermissionDenied, "denied, or it may not exist")
			}
			return nil
		}
		began := time.Now()
		h.write(`{"n":2}`, 1)
		h.expectRows(2, 2, 0)
		if took := time.Since(began); took > 5*time.Second {
			h.Errorf("it took %s", took)
		}
	})
}

func TestTablesOwnExpiryMakesOlderEventsDeadLetters(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		h.table.expiry = 10 * 24 * time.Hour
		h.start()
		ago := func(days int) int64 { return time.Now().AddDate(0, 0, -days).Unix() }
		h.write(fmt.Sprintf(`{"n":1,"at":%d} {"n":2,"at":%d} {"n":3,"at":%d}`, ago(9), ago(11), ago(11)), 3)
		h.expectRows(1, 1, 2)
		if letter := h.deadLetters.landed()[0]; letter.get("cause").text != string(proto.BadDay) || !strings.Contains(letter.get("data").text, `"n":2`) {
			h.Errorf("got %v", letter)
		}
	})
}

func TestAppendsAdaptToASlowLink(t *testing.T) {
	test(t, AckWhenSynced, func(h *harness) {
		const keys, eventBytes, slice = 60, 200_000, 100 * time.Millisecond
		var sharing, bytesPerSecond atomic.Int64
		h.storage.Memory, h.storage.BatchBytes = 64<<20, eventBytes
		h.table.before = func(ctx context.Context, _ string, bytes int) error {
			sharing.Add(1)
			defer sharing.Add(-1)
			for left := int64(bytes); left > 0 && sleep(ctx, slice); {
				left -= bytesPerSecond.Load() / int64(time.Second/slice) / sharing.Load()
			}
			return ctx.Err()
		}
		h.start()
		var text strings.Builder
		for k := range keys {
			fmt.Fprintf(&text, `{"k":"%d","text":"%s"}`, k, strings.Repeat("x", eventBytes))
		}
		bytesPerSecond.Store(1 << 30)
		h.write(text.String(), keys)
		if got := h.rows.destination.sink.Concurrency(); got != maxAppends {
			h.Errorf("a fast link has %d appends at once", got)
		}

		const slow = 8000 // at which one append alone takes longer than the first deadline
		bytesPerSecond.Store(slow)
		began := time.Now()
		h.write(text.String(), keys)
		h.expectRows(2*keys, 2*keys, 0)
		if took, least := time.Since(began), keys*eventBytes/slow*time.Second; took > least*5/4 || h.Status().AppendErrors[fault.Transient] == 0 {
			h.Errorf("it took %s, and the link needs %s; errors %v", took, least, h.Status().AppendErrors)
		}
	})
}
