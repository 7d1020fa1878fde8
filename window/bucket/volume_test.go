package bucket_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"nestd/internal/local/cloudstorage"
	"nestd/window/bucket"
)

func TestPatientCallersShareACommit(t *testing.T) {
	test(t, func(w *world) {
		v := w.takeOver("writer")
		timeCommit := func(ctx context.Context) time.Duration {
			began := time.Now()
			w.must(v.Commit(ctx, 5*time.Second))
			return time.Since(began)
		}
		if waited := timeCommit(w.Context()); waited > 0 {
			w.Errorf("the first caller after a takeover waited %v", waited)
		}
		puts := w.bucket.Calls(cloudstorage.Put)
		var callers sync.WaitGroup
		for i := range time.Duration(5) {
			callers.Go(func() {
				if waited := timeCommit(w.Context()); waited != (5-i)*time.Second {
					w.Errorf("caller %d waited %v", i, waited)
				}
			})
			time.Sleep(time.Second)
		}
		callers.Wait()
		if made := w.bucket.Calls(cloudstorage.Put) - puts; made != 1 {
			w.Errorf("five callers made %d writes", made)
		}

		stopping, stop := context.WithCancel(w.Context())
		stop()
		if waited := timeCommit(stopping); waited > 0 {
			w.Errorf("a caller that is stopping waited %v", waited)
		}
		w.write(v, "p/1.log", strings.Repeat("x", 4<<20))
		if waited := timeCommit(w.Context()); waited > 0 {
			w.Errorf("4 MiB waited %v", waited)
		}
	})
}

func TestACommitWaitsOutAnOutage(t *testing.T) {
	for _, fault := range []cloudstorage.Fault{cloudstorage.Unavailable, cloudstorage.Denied} {
		test(t, func(w *world) {
			s := w.instance("writer")
			v, err := s.TakeOver(w.Context(), w.preview(s))
			w.must(err)
			defer v.Abandon()
			w.failAll(fault)
			var during bucket.Trouble
			began := time.Now()
			go func() {
				time.Sleep(time.Minute)
				during = s.Trouble()
				w.bucket.SetFaults(nil)
			}()
			w.save(v, "p/1.log", "kept")
			if time.Since(began) < time.Minute || during.Err == nil || !during.Since.Equal(began) || s.Trouble().Err != nil {
				w.Errorf("committed after %v; the trouble was %v, and is %v", time.Since(began), during, s.Trouble())
			}

			w.failAll(fault)
			time.AfterFunc(time.Second, v.Abandon)
			w.wantError(v.Commit(w.Context(), 0), bucket.ErrClosed)
		})
	}
}

func TestAStartWaitsOutAnOutageButNotARefusal(t *testing.T) {
	test(t, func(w *world) {
		w.failAll(cloudstorage.Denied)
		_, err := w.instance("denied").Preview(w.Context(), accept)
		w.wantError(err, bucket.ErrRefused)
		w.failAll(cloudstorage.Unavailable)
		time.AfterFunc(time.Minute, func() { w.bucket.SetFaults(nil) })
		w.save(w.takeOver("patient"), "p/1.log", "one")
	})
}

func TestObjectsAndTakeoverReadsStayFewHoweverLongTheWriterRuns(t *testing.T) {
	test(t, func(w *world) {
		v := w.takeOver("writer")
		v.Maintain()
		log, err := v.Remote().Create("p/1.log", "")
		w.must(err)
		var want strings.Builder
		for i := range 1000 {
			fmt.Fprintln(io.MultiWriter(log, &want), i)
			w.write(v, "p/2.sst", fmt.Sprint("table ", i))
			w.must(v.Commit(w.Context(), 5*time.Second))
			if n := len(w.names("")); n > 90 {
				w.Fatalf("%d objects after %d commits", n, i)
			}
		}
		reads := w.bucket.Calls(cloudstorage.Get)
		w.wantFile(w.takeOver("next"), "p/1.log", want.String())
		if made := w.bucket.Calls(cloudstorage.Get) - reads; made > 75 {
			w.Errorf("the takeover made %d reads", made)
		}
	})
}

func TestAnIdleWriterCostsLittle(t *testing.T) {
	test(t, func(w *world) {
		v := w.takeOver("writer")
		v.Maintain()
		v.Serve(nil)
		w.save(v, "p/1.log", "one")
		time.Sleep(24 * time.Hour)
		writes, reads := w.bucket.Calls(cloudstorage.Put)+w.bucket.Calls(cloudstorage.List), w.bucket.Calls(cloudstorage.Get)
		if monthly := 30 * (float64(writes)*5e-6 + float64(reads)*4e-7); monthly > 2 {
			w.Errorf("%d writes and %d reads a day are $%.2f a month", writes, reads, monthly)
		}
		w.Logf("%d writes and %d reads a day", writes, reads)
	})
}

func TestGarbageOfDeadWritersAndLateRequestsIsDeletedAndNothingElse(t *testing.T) {
	test(t, func(w *world) {
		foreign := []string{"log/notes.txt", "other/log/0000000000000001", "tables/1-1"}
		for _, name := range foreign {
			w.bucket.Tamper(name, []byte("not nestd's"))
		}
		w.write(w.takeOver("dead"), "p/1.sst", "never committed")
		v := w.takeOver("writer")
		w.beforePut("log/", func() cloudstorage.Fault { return cloudstorage.LateArrival })
		w.save(v, "p/2.log", "one")
		w.must(v.Purge(w.Context()))
		w.bucket.DeliverLate()
		w.must(v.Collect(w.Context()))
		want := append([]string{"boundary", "log/0000000000000004"}, foreign...)
		if got := w.names(""); !slices.Equal(got, want) {
			w.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestPurgeLeavesNoByteThatPebbleHasDeleted(t *testing.T) {
	test(t, func(w *world) {
		v := w.takeOver("writer")
		options := &pebble.Options{FS: v.Remote(), Logger: quiet{pebble.DefaultLogger}, MemTableSize: 1 << 20}
		v.Remote().Tune(options)
		db, err := pebble.Open("p", options)
		w.must(err)
		defer db.Close()
		secret := []byte("a value to forget")
		holders := func() (names []string) {
			for name, content := range w.bucket.Contents() {
				if bytes.Contains(content, secret) {
					names = append(names, name)
				}
			}
			return names
		}
		w.must(errors.Join(db.Set([]byte("k"), secret, pebble.Sync), v.Commit(w.Context(), 0), db.Flush()))
		if len(holders()) != 2 {
			w.Fatalf("the value should be in a log object and a table: %v", holders())
		}
		w.must(errors.Join(db.Delete([]byte("k"), pebble.Sync), db.Compact(w.Context(), []byte("a"), []byte("z"), false)))
		synctest.Wait() // Pebble deletes files in the background
		w.must(v.Purge(w.Context()))
		if left := holders(); left != nil {
			w.Errorf("the value is still in %v", left)
		}
	})
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func TestDamageIsRefusedByName(t *testing.T) {
	const table, older, newest = "tables/0000000000000001-00000001", "log/0000000000000002", "log/0000000000000003"
	remove := func([]byte) []byte { return nil }
	halve := func(b []byte) []byte { return b[:len(b)/2] }
	flip := func(at int) func([]byte) []byte {
		return func(b []byte) []byte {
			b[(at+len(b))%len(b)] ^= 2
			return b
		}
	}
	for _, c := range []struct {
		object string
		harm   func([]byte) []byte
		want   string
	}{
		{table, remove, table + " is missing"},
		{table, halve, table + " has the wrong size"},
		{older, remove, older + " is missing"},
		{older, flip(33), older + " does not match its checksum"},
		{newest, remove, newest + " is missing"},
		{newest, halve, newest + " is cut short"},
		{newest, flip(0), newest + " is not a log object"},
		{newest, flip(-5), newest + " does not match its checksum"},
		{newest, flip(11), "has layout 3, and this nestd reads up to 1; run the newer nestd"},
		{"boundary", flip(1), "boundary is not a number"},
	} {
		test(t, func(w *world) {
			v := w.takeOver("writer")
			w.write(v, "p/1.sst", "a table")
			w.save(v, "p/2.log", "older")
			w.save(v, "p/3.log", "newer")
			v.Close(w.Context())
			w.bucket.Tamper(c.object, c.harm(w.bucket.Contents()[c.object]))
			if _, err := w.instance("next").Preview(w.Context(), accept); err == nil || !strings.Contains(err.Error(), c.want) {
				w.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestAWriterStopsIfItsObjectsAreDeleted(t *testing.T) {
	test(t, func(w *world) {
		v := w.takeOver("writer")
		w.save(v, "p/1.log", "one")
		for _, name := range w.names("") {
			w.bucket.Tamper(name, nil)
		}
		if _, damaged := errors.AsType[*bucket.DamagedError](v.Commit(w.Context(), 0)); !damaged {
			w.Errorf("got %v", v.Err())
		}
	})
}

func TestRequestsReachTheWriterOneAtATime(t *testing.T) {
	test(t, func(w *world) {
		_, err := w.instance("command").Ask(w.Context(), []byte("too early"))
		w.wantError(err, bucket.ErrNoWriter)

		displaced, writer := w.takeOver("displaced"), w.takeOver("writer")
		displaced.Serve(func(context.Context, []byte) []byte { return []byte("from the wrong instance") })
		writer.Maintain()
		writer.Serve(func(_ context.Context, request []byte) []byte {
			time.Sleep(time.Minute)
			return bytes.ToUpper(request)
		})
		w.beforePut("request", func() cloudstorage.Fault { return cloudstorage.LostAnswer })
		var commands sync.WaitGroup
		for _, request := range []string{"one\nline", "two", "three"} {
			commands.Go(func() {
				if reply, err := w.instance("command").Ask(w.Context(), []byte(request)); err != nil || string(reply) != strings.ToUpper(request) {
					w.Errorf("%q got %q, %v", request, reply, err)
				}
			})
		}
		commands.Wait()

		writer.Abandon()
		_, err = w.instance("command").Ask(w.Context(), []byte("too late"))
		w.wantError(err, bucket.ErrNoWriter)
		if left := w.names("re"); len(left) > 0 {
			w.Errorf("left behind: %v", left)
		}
	})
}

func TestParseURL(t *testing.T) {
	for url, want := range map[string]string{"gs://b-1": "gs://b-1", "gs://b-1/": "gs://b-1", "gs://a.b_c/x/Y=1/": "gs://a.b_c/x/Y=1"} {
		if at, err := bucket.ParseURL(url); err != nil || at.String() != want {
			t.Errorf("%s: got %v, %v", url, at, err)
		}
	}
	for _, url := range []string{"gs://", "gs://Upper/x", "gs://abc//x", "gs://abc/../x", "gs://abc/a b", "gs://abc/x*", "s3://abc", "gs://abc/" + strings.Repeat("x", 901)} {
		if _, err := bucket.ParseURL(url); err == nil {
			t.Errorf("%s is accepted", url)
		}
	}
}
