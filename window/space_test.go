package window

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

var kilobyte = strings.Repeat("x", 1000)

// eventually lets virtual time pass until done. The test must run in a synctest bubble.
func (h *harness) eventually(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Second) {
		if time.Now().After(deadline) {
			h.Fatalf("not so: %s; %+v", what, h.Stats())
		}
	}
}

// inBubble runs a test in virtual time.
func inBubble(test func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) { synctest.Test(t, test) }
}

// makeRoom does what a pipeline does while it is paused.
func (h *harness) makeRoom() {
	h.Helper()
	h.eventually("there is room", func() bool {
		h.wait(time.Second)
		h.write(h.Rows, h.watermark())
		h.check(h.Reclaim(h.Context()))
		s := h.Stats()
		return !s.short()
	})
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
		t.Run(name, inBubble(func(t *testing.T) {
			options.Budget = 16 << 20
			h := newHarness(t, options, defaultRules())
			for round := range 3 {
				for i := 0; !h.Stats().Full(); i++ {
					h.add(series(fmt.Sprintf("%d-%d-%%d:%s", round, i, kilobyte), 200)...)
				}
				if s := h.Stats(); s.Live > s.Budget || round == 0 && s.Live < s.Budget/2 {
					t.Errorf("full with %+v", s)
				}
				h.makeRoom()
			}
			h.writeAll()
		}))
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
	free(1 << 20)
	if !h.Stats().Full() {
		t.Error("not full with 1 MiB free")
	}
	h.expect("a:1")
	free(1 << 30)
	if h.Stats().Full() {
		t.Error("full with 1 GiB free")
	}
}

func TestFullDiskRecovers(t *testing.T) { synctest.Test(t, testFullDiskRecovers) }

func testFullDiskRecovers(t *testing.T) {
	var full atomic.Bool
	options, files := testOptions(), vfs.NewCrashableMem()
	log := &recordedLog{testLog: testLog{t}}
	options.Log = log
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
	if !log.has("is full") {
		t.Error("the log does not say that the disk is full")
	}
	h.options.FS = files
	h.crash()
	if rows := h.flush(); len(rows) != 1001 {
		t.Errorf("%d rows, want 1001", len(rows))
	}
}

type recordedLog struct {
	testLog
	mu    sync.Mutex
	lines string
}

func (l *recordedLog) Errorf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines += fmt.Sprintf(format, args...)
}

func (l *recordedLog) has(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.lines, text)
}

func TestStartOnAFullDiskSaysSo(t *testing.T) {
	options := testOptions()
	h := newHarness(t, options, defaultRules())
	h.add("a:1")
	h.close()
	options.FS.(*vfs.MemFS).TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30})
	if _, err := Open(options); err == nil || !strings.Contains(err.Error(), "/state is full") {
		t.Fatalf("got %v, want the cause", err)
	}
	options.FS.(*vfs.MemFS).TestingSetDiskUsage(vfs.DiskUsage{TotalBytes: 1 << 30, AvailBytes: 1 << 29})
	h.open()
	h.same(h.flush(), "a:1")
}

func TestLogsAloneNeverFillTheBudget(t *testing.T) {
	const budget = 16 << 20
	scenarios := map[string]func(h *harness){
		"events larger than a memtable": func(h *harness) {
			h.SetBudget(budget)
			for i := range 5 {
				h.add(fmt.Sprintf("a:%d=%s", i, strings.Repeat("x", 6<<20)))
				h.flush()
			}
		},
		"a lowered budget": func(h *harness) {
			for i := range 40 {
				h.add(series(fmt.Sprintf("%d:%%d=%s", i, kilobyte), 1000)...)
			}
			h.SetBudget(budget)
		},
	}
	for name, scenario := range scenarios {
		for where, dir := range map[string]string{"on disk": "/state", "in memory": ""} {
			t.Run(name+" "+where, inBubble(func(t *testing.T) {
				files := &smallDisk{FS: vfs.NewMem(), size: 1 << 40, t: t}
				h := newHarness(t, Options{Dir: dir, FS: files, Budget: 1 << 30, Memory: 24 << 20}, defaultRules())
				scenario(h)
				h.makeRoom()
				for i := range 20 {
					h.add(series(fmt.Sprintf("more%d:%%d=%s", i, kilobyte), 300)...)
					h.makeRoom()
				}
				h.eventually("the files fit the budget", func() bool { return files.used.Load() < budget })
				h.writeAll()
			}))
		}
	}
}

func TestASmallDiskNeverDeadlocks(t *testing.T) {
	for _, size := range []int64{8 << 20, 24 << 20} {
		t.Run(fmt.Sprint(size>>20, " MiB"), inBubble(func(t *testing.T) {
			files := &smallDisk{FS: vfs.NewMem(), size: size, t: t}
			h := newHarness(t, Options{Dir: "/state", FS: files, Budget: 1 << 30, Memory: 72 << 20, Log: testLog{t}}, defaultRules())
			for round := 0; h.Stats().Received*1000 < 3*size; round++ {
				h.add(series(fmt.Sprintf("%d-%%d:%s", round, kilobyte), h.CommitBytes()/1000)...)
				if h.Stats().Full() {
					h.makeRoom()
				}
				synctest.Wait()
			}
			h.writeAll()
		}))
	}
}

// smallDisk is a file system of limited size. A write that keeps finding no space fails the test.
type smallDisk struct {
	vfs.FS
	size int64
	used atomic.Int64
	t    *testing.T
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: uint64(d.size), AvailBytes: uint64(max(d.size-d.used.Load(), 0))}, nil
}

func (d *smallDisk) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := d.FS.Create(name, category)
	return &smallFile{File: file, disk: d}, err
}

func (d *smallDisk) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	info, err := d.Stat(old)
	if err != nil {
		return nil, err
	}
	file, err := d.FS.ReuseForWrite(old, name, category)
	return &smallFile{File: file, disk: d, spare: info.Size()}, err
}

func (d *smallDisk) Remove(name string) error {
	if info, err := d.Stat(name); err == nil {
		d.used.Add(-info.Size())
	}
	return d.FS.Remove(name)
}

type smallFile struct {
	vfs.File
	disk     *smallDisk
	spare    int64 // space that it has already
	failures int   // in a row
}

func (f *smallFile) Write(b []byte) (int, error) {
	growth := max(int64(len(b))-f.spare, 0)
	if f.disk.used.Load()+growth > f.disk.size {
		f.failures++
		if f.failures < 100 {
			return 0, syscall.ENOSPC
		}
		f.disk.t.Error("the store waits for space that only it can free")
	}
	f.failures = 0
	f.disk.used.Add(growth)
	f.spare = max(f.spare-int64(len(b)), 0)
	return f.File.Write(b)
}
