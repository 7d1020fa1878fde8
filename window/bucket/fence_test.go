package bucket_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"nestd/internal/local/cloudstorage"
	"nestd/window/bucket"
)

// test runs a function with an empty bucket, in virtual time.
func test(t *testing.T, run func(w *world)) {
	synctest.Test(t, func(t *testing.T) { run(newWorld(t)) })
}

func TestATakeoverFindsWhatWasCommittedAndFencesTheWriter(t *testing.T) {
	test(t, func(w *world) {
		first := w.takeOver("first")
		w.write(first, "p/1.sst", "a table")
		w.save(first, "p/2.log", "committed")
		w.write(first, "p/3.log", "not committed")

		second := w.takeOver("second")
		w.wantError(first.Commit(w.Context(), 0), bucket.ErrFenced)
		w.wantError(first.Err(), bucket.ErrFenced)
		w.must(second.Commit(w.Context(), 0))
		for _, v := range []*bucket.Volume{second, w.takeOver("third")} {
			w.wantFile(v, "p/1.sst", "a table")
			w.wantFile(v, "p/2.log", "committed")
			w.wantFile(v, "p/3.log", "")
		}
	})
}

func TestAPreviewChangesNothing(t *testing.T) {
	test(t, func(w *world) {
		writer := w.takeOver("writer")
		w.save(writer, "p/1.log", "old")
		puts := w.bucket.Calls(cloudstorage.Put)
		_, err := w.instance("new").Preview(w.Context(), func(v *bucket.Volume) error {
			w.wantFile(v, "p/1.log", "old")
			w.save(v, "p/2.sst", "only in memory")
			w.wantFile(v, "p/2.sst", "only in memory")
			return nil
		})
		w.must(err)
		if made := w.bucket.Calls(cloudstorage.Put) - puts; made > 0 {
			w.Errorf("the preview wrote %d objects", made)
		}
		w.must(writer.Commit(w.Context(), 0))
	})
}

func TestAPreviewStartsAgainIfTheWriterDeletesItsTables(t *testing.T) {
	test(t, func(w *world) {
		w.cacheBytes = 1
		writer, tries := w.takeOver("writer"), 0
		w.save(writer, "p/1.sst", "old")
		_, err := w.instance("new").Preview(w.Context(), func(v *bucket.Volume) error {
			tries++
			if tries == 1 {
				w.write(writer, "p/1.sst", "new")
				w.must(writer.Purge(w.Context()))
			}
			_, err := read(v, "p/1.sst")
			return err
		})
		if err != nil || tries != 2 {
			w.Errorf("%v after %d tries", err, tries)
		}
	})
}

func TestAFrozenWriterCannotWinASlotThatWasDeleted(t *testing.T) {
	test(t, func(w *world) {
		frozen := w.takeOver("frozen")
		w.save(frozen, "p/1.log", "one")
		var successor *bucket.Volume
		w.beforePut("log/", func() cloudstorage.Fault {
			successor = w.takeOver("successor")
			w.must(successor.Purge(w.Context()))
			return cloudstorage.None
		})
		w.write(frozen, "p/1.log", "lost")
		w.wantError(frozen.Commit(w.Context(), 0), bucket.ErrFenced)
		if slots := w.names("log/"); len(slots) != 2 {
			w.Errorf("the frozen writer's create should have succeeded beside the successor's slot: %v", slots)
		}
		w.wantFile(w.takeOver("next"), "p/1.log", "one")
	})
}

func TestAFrozenNewcomerCannotFenceInASlotThatWasDeleted(t *testing.T) {
	test(t, func(w *world) {
		writer, newcomer := w.takeOver("writer"), w.instance("newcomer")
		previewed := w.preview(newcomer)
		w.save(writer, "p/1.log", "one")
		w.save(writer, "p/1.log", "two")
		w.must(writer.Purge(w.Context()))
		_, err := newcomer.Resume(w.Context(), previewed)
		w.wantError(err, bucket.ErrFenced)
		w.must(writer.Commit(w.Context(), 0))

		v, err := newcomer.TakeOver(w.Context(), previewed)
		w.must(err)
		defer v.Abandon()
		w.wantFile(v, "p/1.log", "two")
		w.wantError(writer.Commit(w.Context(), 0), bucket.ErrFenced)
	})
}

func TestADisplacedWriterDeletesNothingThatItsSuccessorNeeds(t *testing.T) {
	test(t, func(w *world) {
		displaced := w.takeOver("displaced")
		w.write(displaced, "p/1.sst", "inherited")
		w.save(displaced, "p/2.log", "inherited too")
		w.must(displaced.Remote().Remove("p/1.sst"))
		w.must(displaced.Remote().Remove("p/2.log"))
		w.save(w.takeOver("successor"), "p/3.sst", "new")
		w.must(displaced.Collect(w.Context()))
		w.wantError(displaced.Purge(w.Context()), bucket.ErrFenced)

		next := w.takeOver("next")
		w.wantFile(next, "p/1.sst", "inherited")
		w.wantFile(next, "p/2.log", "inherited too")
		w.wantFile(next, "p/3.sst", "new")
	})
}

func TestADisplacedWriterTakesADeletedTableForAFence(t *testing.T) {
	test(t, func(w *world) {
		w.cacheBytes = 1
		w.save(w.takeOver("first"), "p/1.sst", "a table")
		displaced, successor := w.takeOver("displaced"), w.takeOver("successor")
		w.must(successor.Remote().Remove("p/1.sst"))
		w.must(successor.Purge(w.Context()))
		_, err := read(displaced, "p/1.sst")
		w.wantError(err, bucket.ErrFenced)
	})
}

func TestAWriterRecognizesItsOwnEarlierAttempt(t *testing.T) {
	for _, prefix := range []string{"log/", "tables/", "boundary"} {
		test(t, func(w *world) {
			v := w.takeOver("writer")
			w.beforePut(prefix, func() cloudstorage.Fault { return cloudstorage.LostAnswer })
			w.save(v, "p/1.sst", "a table")
			w.must(v.Purge(w.Context()))
			w.wantFile(w.takeOver("next"), "p/1.sst", "a table")
		})
	}
}

func TestANewcomerOvertakesABusyWriter(t *testing.T) {
	test(t, func(w *world) {
		writer, fenced := w.takeOver("writer"), make(chan int)
		w.bucket.SetFaults(func(cloudstorage.Method, string) cloudstorage.Fault {
			time.Sleep(50 * time.Millisecond)
			return cloudstorage.None
		})
		go func() {
			n := 0
			for w.write(writer, "p/count", "1"); writer.Commit(w.Context(), 0) == nil; w.write(writer, "p/count", fmt.Sprint(n+1)) {
				n++
			}
			fenced <- n
		}()
		time.Sleep(time.Second)
		began := time.Now()
		newcomer := w.takeOver("newcomer")
		if took := time.Since(began); took > 2*time.Second {
			w.Errorf("the takeover took %v", took)
		}
		w.wantFile(newcomer, "p/count", fmt.Sprint(<-fenced))
	})
}

func TestAStandbyWaitsForSilence(t *testing.T) {
	test(t, func(w *world) {
		writer := w.takeOver("writer")
		writer.Maintain()
		standby, seen := w.instance("standby"), ""
		ctx, cancel := context.WithTimeout(w.Context(), 10*time.Minute)
		defer cancel()
		time.AfterFunc(time.Minute, func() { w.failAll(cloudstorage.Unavailable) })
		time.AfterFunc(5*time.Minute, func() { w.bucket.SetFaults(nil) })
		_, err := standby.AwaitSilence(ctx, func(instance string) { seen = instance })
		w.wantError(err, context.DeadlineExceeded) // neither idleness nor an outage is silence

		writer.Abandon()
		began := time.Now()
		_, err = standby.AwaitSilence(w.Context(), func(string) {})
		if waited := time.Since(began); err != nil || waited != 30*time.Second || seen != "writer" {
			w.Errorf("%v after %v, having seen %q", err, waited, seen)
		}
	})
}

func TestOfTwoStandbysOneResumes(t *testing.T) {
	test(t, func(w *world) {
		w.save(w.takeOver("writer"), "p/1.log", "one")
		a, b := w.instance("a"), w.instance("b")
		seenByA, seenByB := w.preview(a), w.preview(b)
		w.beforePut("log/", func() cloudstorage.Fault { return cloudstorage.LostAnswer })
		v, err := a.Resume(w.Context(), seenByA)
		w.must(err)
		defer v.Abandon()
		_, err = b.Resume(w.Context(), seenByB)
		w.wantError(err, bucket.ErrFenced)
		w.must(v.Commit(w.Context(), 0))
	})
}
