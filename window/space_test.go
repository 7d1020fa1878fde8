package window

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

var kilobyte = strings.Repeat("x", 1000)

// eventually waits for work in the background.
func (h *harness) eventually(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			h.Fatalf("not so: %s; %+v", what, h.Stats())
		}
	}
}

func TestCrowdingClosesTheOldestWindows(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	const rounds, windows = 8, maxCrowdedWindows / 2
	for round := range rounds {
		h.add(series(fmt.Sprintf("%d-%%d:%s", round, kilobyte[:200]), windows)...)
		h.wait(time.Second)
	}
	h.expect()
	h.Charge(int64(crowdedShare*float64(h.Stats().Budget)) - h.Stats().Live*9/10)
	rows := h.write(h.Rows, h.watermark())
	if len(rows) == 0 || rows[len(rows)-1] > "2" {
		t.Errorf("%d windows closed, want some of the oldest %d", len(rows), 2*windows)
	}
}

func TestFullStoreMakesRoomByItself(t *testing.T) {
	for name, options := range map[string]Options{"on disk": testOptions(), "in memory": {Memory: 8 << 20}} {
		t.Run(name, func(t *testing.T) {
			options.Budget = 16 << 20
			h := newHarness(t, options, defaultRules())
			for round := range 3 {
				for i := 0; !h.Stats().Full(); i++ {
					h.add(series(fmt.Sprintf("%d-%d-%%d:%s", round, i, kilobyte), 200)...)
				}
				if s := h.Stats(); s.Live > s.Budget || round == 0 && s.Live < s.Budget/2 {
					t.Errorf("full with %+v", s)
				}
				h.eventually("there is room", func() bool {
					h.write(h.Rows, h.watermark())
					h.check(h.Reclaim(t.Context()))
					return !h.Stats().Full()
				})
			}
			if h.flush(); h.Stats().Written != h.Stats().Received {
				t.Errorf("totals %+v", h.Stats().Totals)
			}
		})
	}
}

func TestNearlyFullDiskStopsIntakeAndClosesWindows(t *testing.T) {
	options := testOptions()
	h := newHarness(t, options, defaultRules())
	free := func(bytes uint64) {
		options.FS.(*vfs.MemFS).TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: bytes, TotalBytes: 1 << 40})
		h.check(h.Reclaim(t.Context()))
	}
	h.add("a:1")
	if free(1 << 20); !h.Stats().Full() {
		t.Error("not full with 1 MiB free")
	}
	h.expect("a:1")
	if free(1 << 30); h.Stats().Full() {
		t.Error("full with 1 GiB free")
	}
}

func TestFullDiskRecovers(t *testing.T) {
	var full atomic.Bool
	options, files := testOptions(), vfs.NewCrashableMem()
	options.Memory = 1 << 20 // so that logs are switched and tables written meanwhile
	options.FS = errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
		switch op.Kind {
		case errorfs.OpCreate, errorfs.OpReuseForWrite, errorfs.OpRename, errorfs.OpFileWrite, errorfs.OpFilePreallocate:
			if full.Load() {
				return syscall.ENOSPC
			}
		}
		return nil
	}))
	h := newHarness(t, options, defaultRules())
	defer full.Store(false)
	for round, events := range []int{1, 1000} {
		full.Store(true)
		synced := make(chan error, 1)
		go func() {
			var in Arrivals
			for _, text := range series(fmt.Sprintf("%d-%%d:%s", round, kilobyte), events) {
				in.Events = append(in.Events, event(0, text))
			}
			if err := h.Add(h.now, in); err != nil {
				synced <- err
				return
			}
			synced <- h.Sync()
		}()
		h.eventually("the store says that it is full", func() bool { return h.Stats().Full() })
		if len(synced) > 0 {
			t.Fatalf("with no space, adding and syncing gave %v", <-synced)
		}
		full.Store(false)
		h.check(<-synced)
		h.eventually("there is room", func() bool { return !h.Stats().Full() })
	}
	h.options.FS = files
	h.crash()
	if rows := h.flush(); len(rows) != 1001 {
		t.Errorf("%d rows, want 1001", len(rows))
	}
}
