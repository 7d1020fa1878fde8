package window

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func realOptions(t *testing.T) Options {
	return Options{Dir: filepath.Join(t.TempDir(), "state"), Budget: 1 << 30, Memory: 1 << 20, Log: testLog{t}}
}

type testLog struct{ *testing.T }

func (l testLog) Infof(string, ...any)              {}
func (l testLog) Errorf(format string, args ...any) { l.Logf(format, args...) }

func TestSecondStoreOnOneDirectoryIsRefused(t *testing.T) {
	h := newHarness(t, realOptions(t), defaultRules())
	h.add("a:1")
	if _, err := Open(h.options); !errors.Is(err, ErrLocked) {
		t.Fatalf("got %v, want ErrLocked", err)
	}
	h.restart()
	h.same(h.flush(), "a:1")
}

func TestNewerFormatIsRefused(t *testing.T) {
	h := newHarness(t, realOptions(t), defaultRules())
	h.add("a:1")
	h.close()
	write := func(format int) {
		h.check(os.WriteFile(filepath.Join(h.options.Dir, formatFile), fmt.Appendln(nil, format), 0o600))
	}
	write(Format + 1)
	if _, err := Open(h.options); err == nil || !strings.Contains(err.Error(), "newer nestd") || !strings.Contains(err.Error(), "drain") {
		t.Fatalf("got %v, want the way out", err)
	}
	write(Format)
	h.open()
	h.same(h.flush(), "a:1")
}

func TestFilesAreReadableOnlyByTheirOwner(t *testing.T) {
	h := newHarness(t, realOptions(t), defaultRules())
	walk := func(visit func(path string, mode os.FileMode)) {
		h.check(filepath.Walk(h.options.Dir, func(path string, info os.FileInfo, err error) error {
			if err == nil {
				visit(path, info.Mode())
			}
			return err
		}))
	}
	check := func(path string, mode os.FileMode) {
		if mode.Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, mode)
		}
	}
	h.add(series("%d:"+kilobyte, 1000)...)
	h.close()
	walk(check)
	walk(func(path string, mode os.FileMode) { h.check(os.Chmod(path, mode|0o044)) })
	h.open()
	h.close()
	walk(check)
}

func TestFileInPlaceOfDirectoryIsRefused(t *testing.T) {
	options := realOptions(t)
	if err := os.WriteFile(options.Dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(options); err == nil || !strings.Contains(err.Error(), "set state to a directory") {
		t.Errorf("got %v, want the fix", err)
	}
}

// drainAll opens a store, writes all that it holds, and says how many events it has ever written.
func drainAll(options Options) (events int, err error) {
	s, err := Open(options)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	err = s.Configure(defaultRules(), textComparer{}, nil)
	confirm := func(b *Batch) {
		if err != nil || b == nil {
			return
		}
		if slices.ContainsFunc(b.Rows, func(r Row) bool { return len(r.Key) == 0 }) {
			err = errNoKey
			return
		}
		_, err = s.Rows.Confirm(midnight, b, nil)
	}
	for _, b := range s.Rows.Recovered() {
		confirm(b)
	}
	for flush := (Watermark{Now: midnight, Flush: true}); err == nil && s.Rows.Due(flush); {
		var b *Batch
		b, err = s.Rows.Seal(flush, Position{}, 0)
		confirm(b)
	}
	return int(s.Stats().Written), err
}

var errNoKey = errors.New("a row has no key")

// Whichever read fails once, all is there after a restart.
func TestReadErrorsLoseNothing(t *testing.T) {
	const rounds, perRound = 12, 40
	options := testOptions()
	options.Memory, options.Log = 1<<20, testLog{t}
	h := newHarness(t, options, defaultRules())
	for round := range rounds {
		for i := range perRound {
			h.add(fmt.Sprintf("k%d:%d-%d=%s", i%8, round, i, kilobyte))
		}
	}
	h.restart() // which turns the log into a table
	h.close()
	for failing := int32(1); ; failing++ {
		var reads atomic.Int32
		files, flaky := options.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{}), options
		flaky.FS = errorfs.Wrap(files, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileReadAt && filepath.Ext(op.Path) == ".sst" && reads.Add(1) == failing {
				return syscall.EIO
			}
			return nil
		}))
		_, first := drainAll(flaky)
		flaky.FS = files
		if events, err := drainAll(flaky); err != nil || events != rounds*perRound {
			t.Fatalf("read %d failed (%v), and then %d events of %d were written (%v)", failing, first, events, rounds*perRound, err)
		}
		if reads.Load() < failing {
			return
		}
	}
}

// Damage to any file either does no harm, or is refused with the way out. It never leaves a store that has less.
func TestDamageIsNeverSilent(t *testing.T) {
	const rounds, perRound = 12, 50
	options := testOptions()
	options.Memory = 1 << 20
	h := newHarness(t, options, defaultRules())
	for round := range rounds { // enough for tables, and a log with more
		h.add(series(fmt.Sprintf("%d-%%d:%s", round, kilobyte), perRound)...)
		h.check(h.Sync())
	}
	h.close()
	damages := map[string]func([]byte) []byte{
		"missing":     nil,
		"emptied":     func([]byte) []byte { return nil },
		"cut in half": func(data []byte) []byte { return data[:len(data)/2] },
		"with a bit flipped": func(data []byte) []byte {
			if len(data) > 0 {
				data[len(data)/1000] ^= 0x10
			}
			return data
		},
	}
	files, err := options.FS.List(options.Dir)
	h.check(err)
	if !slices.ContainsFunc(files, func(name string) bool { return filepath.Ext(name) == ".sst" }) {
		t.Fatalf("no table among %v", files)
	}
	for _, file := range files {
		for name, damage := range damages {
			t.Run(file+" "+name, func(t *testing.T) {
				damaged := options
				damaged.FS, damaged.Log = vfs.NewMem(), testLog{t}
				_, err := vfs.Clone(options.FS, damaged.FS, options.Dir, options.Dir)
				if err := errors.Join(err, rewrite(damaged.FS, path.Join(options.Dir, file), damage)); err != nil {
					t.Fatal(err)
				}
				for range 2 { // a restart does not make it pass
					events, err := drainAll(damaged)
					if err == nil && events == rounds*perRound {
						return
					}
					if _, corrupt := errors.AsType[*CorruptError](err); !corrupt || !strings.Contains(err.Error(), "seek the subscription back") {
						t.Fatalf("drained %d events of %d, with error %v", events, rounds*perRound, err)
					}
				}
			})
		}
	}
}

// rewrite changes a file, or with no change removes it.
func rewrite(fs vfs.FS, name string, change func([]byte) []byte) error {
	if change == nil {
		return fs.Remove(name)
	}
	file, err := fs.Open(name)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if file, err = fs.Create(name, vfs.WriteCategoryUnspecified); err != nil {
		return err
	}
	_, err = file.Write(change(data))
	return errors.Join(err, file.Close())
}

// A power cut keeps any part of what was not synced. That is no damage.
func TestTornWritesKeepWhatWasSynced(t *testing.T) { synctest.Test(t, testTornWrites) }

func testTornWrites(t *testing.T) {
	for seed := range uint64(10) {
		random, options := rand.New(rand.NewPCG(seed, 0)), testOptions()
		options.Memory = 1 << 20
		h := newHarness(t, options, defaultRules())
		var added, synced int
		for round := range 1 + random.IntN(20) {
			if random.IntN(4) == 0 {
				h.check(h.Sync())
				synced = added
			}
			n := 1 + random.IntN(80)
			h.add(series(fmt.Sprintf("%d-%%d:%s", round, kilobyte), n)...)
			added += n
		}
		synctest.Wait() // the log is written in the background
		options.FS = options.FS.(*vfs.MemFS).CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
		h.close()
		if events, err := drainAll(options); err != nil || events < synced || events > added {
			t.Errorf("seed %d: drained %d events of %d, %d of them synced: %v", seed, events, added, synced, err)
		}
	}
}
