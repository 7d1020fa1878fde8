package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	"nestd/internal/local/warehouse"
)

// selftestLeftovers are the topics, subscriptions and datasets that a selftest made and did not remove.
func (w *world) selftestLeftovers() []string {
	return slices.DeleteFunc(append(w.cloud.PubSub.Names(), w.bq.Datasets()...), func(name string) bool { return !strings.Contains(name, "selftest") })
}

func TestTheSelftestCleansUpAfterCtrlC(t *testing.T) {
	w := newWorld(t)
	w.bq.OnAppend(func(warehouse.Append) warehouse.Fault { return warehouse.Fault{Action: warehouse.NeverAnswer} })
	p := w.command("selftest", "--project", "acme").start()
	w.await("the daemon's append", func() bool { return w.bq.Stats().Appends > 0 })
	if len(w.selftestLeftovers()) != 3 {
		t.Errorf("while it runs, there are %q", w.selftestLeftovers())
	}
	p.signal(os.Interrupt).wantExit(1)
	if left := w.selftestLeftovers(); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
