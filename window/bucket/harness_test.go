package bucket_test

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"nestd/internal/local/cloudstorage"
	"nestd/window/bucket"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// world is a bucket that instances share. Its tests run under synctest, so waiting takes no time.
type world struct {
	*testing.T
	bucket     *cloudstorage.Bucket
	cacheBytes int64
}

func newWorld(t *testing.T) *world { return &world{T: t, bucket: cloudstorage.New(time.Now)} }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) instance(name string) *bucket.State {
	return bucket.New(w.bucket, bucket.Options{
		URL: "gs://local/state", Instance: name, CacheBytes: w.cacheBytes, Backoff: func(int) time.Duration { return 100 * time.Millisecond },
	})
}

func accept(*bucket.Volume) error { return nil }

func (w *world) preview(s *bucket.State) *bucket.Snapshot {
	w.Helper()
	snapshot, err := s.Preview(w.Context(), accept)
	w.must(err)
	return snapshot
}

// takeOver starts an instance.
func (w *world) takeOver(name string) *bucket.Volume {
	w.Helper()
	s := w.instance(name)
	v, err := s.TakeOver(w.Context(), w.preview(s))
	w.must(err)
	w.Cleanup(v.Abandon)
	return v
}

func (w *world) write(v *bucket.Volume, name, content string) {
	w.Helper()
	f, err := v.Remote().Create(name, "")
	w.must(err)
	_, err = io.WriteString(f, content)
	w.must(errors.Join(err, f.Close()))
}

// save writes a file and commits it.
func (w *world) save(v *bucket.Volume, name, content string) {
	w.Helper()
	w.write(v, name, content)
	w.must(v.Commit(w.Context(), 0))
}

func read(v *bucket.Volume, name string) (string, error) {
	f, err := v.Remote().Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(f)
	return string(content), err
}

// wantFile takes "" for a file that must not exist.
func (w *world) wantFile(v *bucket.Volume, name, want string) {
	w.Helper()
	got, err := read(v, name)
	if got != want || err != nil && (want != "" || !errors.Is(err, fs.ErrNotExist)) {
		w.Fatalf("%s has %.40q (%d bytes), %v; want %.40q (%d bytes)", name, got, len(got), err, want, len(want))
	}
}

func (w *world) wantError(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Fatalf("got %v, want %v", err, want)
	}
}

// names lists the objects with a prefix.
func (w *world) names(prefix string) []string {
	names := slices.Sorted(maps.Keys(w.bucket.Contents()))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (w *world) failAll(fault cloudstorage.Fault) {
	w.bucket.SetFaults(func(cloudstorage.Method, string) cloudstorage.Fault { return fault })
}

// beforePut runs a function once, just before the next write of a name with the prefix, which then has its fault.
func (w *world) beforePut(prefix string, do func() cloudstorage.Fault) {
	w.bucket.SetFaults(func(m cloudstorage.Method, name string) cloudstorage.Fault {
		if m != cloudstorage.Put || !strings.HasPrefix(name, prefix) {
			return cloudstorage.None
		}
		w.bucket.SetFaults(nil)
		return do()
	})
}
