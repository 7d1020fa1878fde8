package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"

	"nestd/proto/spec"
)

// These tests know nestd only as a program, so -nestd can run them on another release.

func (w *world) runBinary(pipelines string, env ...string) *process {
	w.Helper()
	w.writeConfig(pipelines)
	p := w.command("run", "--config", w.config)
	p.Env = append(p.Env, env...)
	return p.start()
}

var peakResident = regexp.MustCompile(`VmHWM:\s*(\d+)`)

// peakMiB is the most memory that the process has taken so far, or 0 once it has ended.
func (p *process) peakMiB() int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	match := peakResident.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kib, _ := strconv.Atoi(string(match[1])) // it is digits
	return kib >> 10
}

func skipUnlessMemoryIsMeasured(t *testing.T) {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("it takes seconds, and reads /proc")
	}
}

func TestARecreatedTableGetsItsRowsAndANewSummary(t *testing.T) {
	w := newWorld(t)
	p := w.runBinary(usual(quick, "rollups: {total: {sum: items.n}}", "summary: {}"))
	w.publish(events(0, 10, 3)...)
	w.awaitEvents(10)
	summary := table + spec.SummarySuffix
	w.await("the summary", func() bool { return w.bq.Table(summary) != nil })
	first := w.bq.Table(summary).Etag
	w.must(w.bq.DropTable(table))
	w.publish(events(10, 20, 3)...)
	w.awaitEvents(10)
	w.await("a new summary", func() bool { view := w.bq.Table(summary); return view != nil && view.Etag != first })
	if strings.Contains(p.stderr.String(), "roles/") {
		t.Error("the log blames IAM")
	}
}

func TestARowThatIsRefusedWithoutRowErrorsHoldsUpNoOther(t *testing.T) {
	w := newWorld(t)
	w.reject(func(n int) bool { return n == 9 })
	w.bq.OmitRowErrors()
	w.runBinary(usual(quick))
	w.publish(events(0, 10, 2)...)
	w.awaitEvents(9)
	w.await("the dead letter", func() bool { return len(w.letters()) == 1 })
	w.wantNumbers(upTo(9))
}

func TestARejectedDeadLetterHoldsUpNeitherOthersNorADrain(t *testing.T) {
	w := newWorld(t)
	w.bq.RejectRows(func(name string, raw json.RawMessage) bool {
		var l letter
		return name == deadTable && json.Unmarshal(raw, &l) == nil && string(l.Data) == "rejected"
	})
	p := w.runBinary(usual(quick))
	w.publish("rejected", "taken")
	w.await("both dead letters", func() bool { return len(w.letters()) == 2 })
	p.signal(syscall.SIGTERM).wantExit(0)
	w.command("drain", "--config", w.config).start().wantExit(0)
}

func TestOverflowingSumsCostOneStreamAndFewAppends(t *testing.T) {
	const count = 2000
	w := newWorld(t)
	w.runBinary(usual("{max_age: 1s}", "rollups: {total: {sum: items.n}}"))
	var message strings.Builder
	for id := range count {
		message.WriteString(edit(event(id, "ann"), fmt.Sprint(`"n":`, id), fmt.Sprint(`"n":`, math.MaxInt64/2)))
	}
	w.publish(message.String())
	w.awaitEvents(count)
	if s := w.bq.Stats(); s.StreamsCreated > 1 || s.Appends > 2 {
		t.Errorf("BigQuery saw %+v", s)
	}
}

func TestStreamsNameTheirResourceInARoutingHeader(t *testing.T) {
	w := newWorld(t)
	calls := w.record()
	w.runBinary(usual(quick), "PUBSUB_EMULATOR_HOST="+calls.addr, "BIGQUERY_STORAGE_EMULATOR_HOST="+calls.addr)
	w.publish(event(0, "ann"))
	for method, want := range map[string]string{"StreamingPull": "subscription=", "AppendRows": "write_stream="} {
		w.wantText(strings.Join(w.firstCall(calls, method).header["x-goog-request-params"], "&"), want)
	}
}

func TestAnIntegerPast64BitsStaysExactInAJSONColumn(t *testing.T) {
	const wide = "123456789012345678901234567890"
	w := newWorld(t)
	calls := w.record()
	w.runBinary(usual(quick), "BIGQUERY_STORAGE_EMULATOR_HOST="+calls.addr)
	w.publish(edit(event(0, "ann"), "}", `,"wide":`+wide+"}"))
	rows := w.firstCall(calls, "AppendRows").request.(*storagepb.AppendRowsRequest).GetProtoRows().Rows.SerializedRows
	w.wantText(string(bytes.Join(rows, nil)), `{"wide":"`+wide+`"}`)
}

func TestAMessageGetsAReceiptWithoutWaitingForARenewal(t *testing.T) {
	w := newSerialWorld(t).stateless()
	p := w.runBinary(usual(held))
	w.publish(event(0, "ann"))
	w.await("the delivery", func() bool { return w.sub.Stats().Delivered > 0 })
	p.signal(syscall.SIGTERM).wantExit(0)
	if s := w.sub.Stats(); s.Extended+s.Nacked == 0 {
		t.Errorf("the subscription has %+v", s)
	}
}

func TestStatelessStaysWithinItsMemoryThroughAnOutage(t *testing.T) {
	skipUnlessMemoryIsMeasured(t)
	const limitMiB, count = 512, 700_000
	w := newSerialWorld(t).stateless()
	w.stall()
	p := w.runBinary(withNote(usual(held)), fmt.Sprintf("GOMEMLIMIT=%dMiB", limitMiB))
	note := `,"note":"` + strings.Repeat("x", 300) + `"}`
	for bodies := range slices.Chunk(events(0, count, count/10), 1000) {
		for i := range bodies {
			bodies[i] = edit(bodies[i], "}", note)
		}
		w.publish(bodies...)
	}
	w.await("a pause", func() bool { s := w.sub.Stats(); return s.Delivered > 0 && s.OpenStreams == 0 })
	if peak := p.peakMiB(); peak == 0 || peak > limitMiB*9/10 { // a container counts the kernel's buffers too
		t.Errorf("the peak is %d MiB", peak)
	}
}

func TestPlanTakesLittleMemoryForBrokenLines(t *testing.T) {
	skipUnlessMemoryIsMeasured(t)
	w := newWorld(t)
	w.writeConfig(usual(held))
	path := filepath.Join(t.TempDir(), "broken.jsonl")
	w.must(os.WriteFile(path, []byte(event(0, "ann")+"\n"+strings.Repeat("{\n", 2_000_000)), 0o600))
	p, peak := w.command("plan", "--config", w.config, path).start(), 0
	w.await("its end", func() bool {
		now := p.peakMiB()
		peak = max(peak, now)
		return now == 0
	})
	p.wantExit(0)
	if peak > 300 {
		t.Errorf("the peak is %d MiB", peak)
	}
}

func TestBackfillFindsRepeatsAfterItHasStartedWritingEarly(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	const count = 300_000 // whose ids take more than a quarter of the budget
	w := newWorld(t)
	w.writeConfig(usual("{}", "budget: 16MiB"))
	path := filepath.Join(t.TempDir(), "events.jsonl")
	w.must(os.WriteFile(path, []byte(strings.Join(append(events(0, count, 5000), events(0, 1000, 5000)...), "\n")), 0o600))
	w.command("backfill", "--config", w.config, "--state", t.TempDir(), path).start().wantExit(0)
	w.wantOnce(count)
}
