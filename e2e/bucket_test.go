package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"nestd/internal/daemon"
	"nestd/internal/local/cloudstorage"
)

func (w *world) inBucket() *world {
	w.state = "gs://" + cloudstorage.Name + "/state"
	return w
}

// Window settings that keep a window open during a test, under a rule short enough for prompt acks.
const heldBriefly = "{grace: 1s}"

func openEvents(from, to int) (all []string) {
	for id := from; id < to; id++ {
		all = append(all, eventOn(openDay, id, "u0"))
	}
	return all
}

// join starts an instance with a config file of its own and a quick heartbeat, and does not wait for it.
func (w *world) join(pipelines string) *replica {
	w.Helper()
	path := filepath.Join(w.TempDir(), "nestd.yaml")
	w.must(os.WriteFile(path, w.configText(pipelines), 0o600))
	r, err := w.launch(path, daemon.Tuning{Heartbeat: time.Second})
	w.must(err)
	return r
}

func (r *replica) awaitRole(role daemon.Role) *replica {
	r.w.Helper()
	r.w.await("an instance to be the "+string(role), func() bool { return r.Status().Bucket.Role == role })
	return r
}

// hold has an instance take over and ack ten events of an open window.
func (w *world) hold() *replica {
	w.Helper()
	r := w.join(usual(heldBriefly)).awaitRole(daemon.Writer)
	w.publish(openEvents(0, 10)...)
	w.awaitAcks()
	return r
}

func (w *world) failBucket(fault cloudstorage.Fault) {
	w.cloud.Bucket.SetFaults(func(cloudstorage.Method, string) cloudstorage.Fault { return fault })
}

func TestADisplacedInstanceStandsByAndTakesOverAgain(t *testing.T) {
	w := newWorld(t).inBucket()
	first := w.hold()
	second := w.join(usual(heldBriefly)).awaitRole(daemon.Writer)
	first.awaitRole(daemon.Standby)
	w.await("the standby to name the writer", func() bool { return first.Status().Bucket.Writer != "" })
	w.publish(openEvents(5, 20)...)
	w.awaitAcks()
	second.stop()

	first.awaitRole(daemon.Writer).flush(25)
	w.wantOnce(20)
	w.wantRows(1)
}

func TestABadRolloutLeavesTheWriterAtWork(t *testing.T) {
	w := newWorld(t).inBucket()
	writer := w.hold()
	for want, pipelines := range map[string]string{
		"while 10 events are held": edit(usual(heldBriefly), "{user: STRING}", "{user: STRING, shop: STRING}"),
		"cannot remove or rename":  pipeline("other", heldBriefly),
		"does not exist":           edit(usual(heldBriefly), "subscription: events", "subscription: evnets"),
	} {
		w.wantError(w.join(pipelines).wait(), want)
	}
	writer.flush(10)
	if w.logs.FilterMessageSnippet("standing by").Len() > 0 {
		w.Error("the writer was displaced")
	}
	w.wantOnce(10)
}

func TestAStandbyDoesNotResumeWithAConfigThatTheStateHasOutgrown(t *testing.T) {
	w := newWorld(t).inBucket()
	old := w.join(edit(usual(heldBriefly), "{user: STRING}", "{user: STRING, shop: STRING}")).awaitRole(daemon.Writer)
	successor := w.join(usual(heldBriefly)).awaitRole(daemon.Writer)
	old.awaitRole(daemon.Standby)
	w.publish(openEvents(0, 10)...)
	w.awaitAcks()
	successor.stop()
	w.await("the refusal", func() bool { return strings.Contains(old.Status().Bucket.Refusal, "while 10 events are held") })
	old.awaitRole(daemon.Standby).stop()
}

func TestAnInstanceStartsAndStopsWhileTheBucketIsDown(t *testing.T) {
	w := newWorld(t).inBucket()
	w.failBucket(cloudstorage.Unavailable)
	w.publish(events(0, 10, 2)...)
	stopped, patient := w.join(usual(quick)), w.join(usual(quick))
	w.await("the outage to show", func() bool { return patient.Status().Bucket.Outage != "" })
	stopped.stop()
	if unacked := w.sub.Stats().Unacked; unacked != 10 {
		w.Errorf("%d messages are unacked", unacked)
	}
	w.cloud.Bucket.SetFaults(nil)
	patient.awaitRole(daemon.Writer).settle(10)
	w.wantOnce(10)
}

func TestNothingIsAckedOrWrittenWhileTheBucketIsDown(t *testing.T) {
	w := newWorld(t).inBucket()
	r := w.join(usual(quick)).awaitRole(daemon.Writer)
	w.failBucket(cloudstorage.Unavailable)
	w.publish(events(0, 10, 2)...)
	r.awaitReceived(10)
	w.await("the outage to show", func() bool { return r.Status().Bucket.Outage != "" })
	if unacked, rows := w.sub.Stats().Unacked, len(w.rows()); unacked != 10 || rows > 0 {
		w.Errorf("%d messages are unacked, and %d rows written", unacked, rows)
	}
	w.cloud.Bucket.SetFaults(nil)
	r.settle(10)
	w.wantOnce(10)
}

func TestAnUnusableStateInABucketIsRefusedWithTheWayOut(t *testing.T) {
	w := newWorld(t).inBucket()
	w.hold().stop()
	w.join(usual(heldBriefly)).awaitRole(daemon.Writer).stop() // this moves the events to a table
	for name, content := range w.cloud.Bucket.Contents() {
		if strings.Contains(name, "/tables/") {
			w.cloud.Bucket.Tamper(name, bytes.Repeat([]byte{7}, len(content)))
		}
	}
	w.wantError(w.join(usual(quick)).wait(), "the state in "+w.state+" is damaged", "seek the subscription back")

	w.failBucket(cloudstorage.Denied)
	w.wantError(w.join(usual(quick)).wait(), "roles/storage.objectUser")
	w.state = "gs://absent/state"
	w.wantError(w.join(usual(quick)).wait(), "gs://absent does not exist")
}

func TestDrainTakesABucketFromAKilledInstance(t *testing.T) {
	w := newWorld(t).inBucket()
	w.command("drain", "--state", w.state).start().wantExit(1)
	if left := w.cloud.Bucket.Contents(); len(left) > 0 {
		w.Errorf("draining an empty prefix left %d objects", len(left))
	}
	w.writeConfig(usual(heldBriefly))
	p := w.command("run", "--config", w.config).start()
	w.publish(openEvents(0, 10)...)
	w.awaitAcks()
	p.signal(syscall.SIGKILL).exitCode()
	w.wantText(w.command("drain", "--state", w.state).start().wantExit(0).stdout.String(), "10 held = 10 written")
	w.wantOnce(10)
}
