package window

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"testing"
	"testing/synctest"
)

func entities(keys ...string) Entities {
	return func(int32) (all [][]byte) {
		for _, key := range keys {
			all = append(all, []byte(key))
		}
		return all
	}
}

// filesWith lists the store's files that contain a text.
func (h *harness) filesWith(text string) (found []string) {
	names, err := h.options.FS.List(h.options.Dir)
	h.check(err)
	for _, name := range names {
		file, err := h.options.FS.Open(path.Join(h.options.Dir, name))
		if err != nil {
			continue // Pebble has just deleted it
		}
		data, err := io.ReadAll(file)
		h.check(err)
		h.check(file.Close())
		if bytes.Contains(data, []byte(text)) {
			found = append(found, name)
		}
	}
	return found
}

func (h *harness) erase(keys ...string) (erased Holdings, written []string) {
	written = h.writeUntil(func() (err error) {
		erased, err = h.Erase(h.Context(), entities(keys...))
		return err
	}, func() {})
	return erased, written
}

func TestEraseRemovesEventsAndIDs(t *testing.T) { synctest.Test(t, testErase) }

func testErase(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1", "a:2", "b:1")
	h.add(series("busy:%d", 2*maxPackedIDs)...)
	h.flush()
	h.add("a:3", "a:3", "b:2")
	h.addOn(1, "a:4")
	want := Holdings{Events: 3, IDs: 2 + 2*maxPackedIDs}
	counted, err := h.Count(entities("a", "busy", "unknown"))
	h.check(err)
	erased, _ := h.erase("a", "busy", "unknown")
	again, _ := h.erase("a", "busy")
	if counted != want || erased != want || again != (Holdings{}) {
		t.Errorf("counted %+v, erased %+v and then %+v; want %+v", counted, erased, again, want)
	}
	h.add("a:1", "b:1")
	h.check(h.Sync())
	h.crash()
	h.same(h.flush(), "a:1", "b:2")
	h.wait(3 * day)
	if s := h.Stats(); s.Skipped != 3 || s.Live != 0 {
		t.Errorf("in the end: %+v", s)
	}
}

func TestEraseWaitsForRowsInFlight(t *testing.T) { synctest.Test(t, testEraseWaits) }

func testEraseWaits(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1", "b:1")
	b, done := h.sealAll(0), make(chan Holdings, 1)
	go func() {
		erased, err := h.Erase(t.Context(), entities("a"))
		if err != nil {
			t.Error(err)
		}
		done <- erased
	}()
	synctest.Wait()
	if len(done) > 0 {
		t.Fatal("erased while a row of the entity was in flight")
	}
	_, err := h.Rows.Reject(h.now, b, Rejection{})
	h.check(err)
	if erased := <-done; erased.Events != 1 {
		t.Errorf("erased %+v, want the event that was taken back", erased)
	}
	h.same(h.flush(), "b:1")
}

// A writer may have to seal, reload or forget a recreated table's ids before the batch in flight can be settled.
func TestAWaitingEraseBlocksNoWriter(t *testing.T) { synctest.Test(t, testEraseBlocksNoWriter) }

func testEraseBlocksNoWriter(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1")
	inFlight, done := h.sealAll(0), make(chan error, 1)
	h.add("a:2", "b:1")
	go func() {
		_, err := h.Erase(t.Context(), entities("a"))
		done <- err
	}()
	synctest.Wait()
	if !h.Rows.sealer.mu.TryLock() {
		t.Fatal("Erase holds the sealer's lock while it waits")
	}
	h.Rows.sealer.mu.Unlock()
	all := Watermark{Now: h.now, Flush: true}
	if b, err := h.Rows.Seal(all, Position{Writer: 1}, 0); b != nil || err != nil || h.Rows.Due(all) {
		t.Fatalf("while Erase waits, Seal gave %v and %v, or something is due", b, err)
	}
	h.check(h.Rows.ClearDedupeIndex(nil))
	h.configure()
	h.confirm(h.Rows, inFlight)
	h.check(<-done)
	h.same(h.flush(), "b:1")
}

// The entity's bytes lie in tables, in logs that are in use and in spare ones, as held events, written ones and dead letters.
func TestEraseLeavesNoByteInAnyFile(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			random, options := rand.New(rand.NewPCG(seed, 2)), testOptions()
			options.Memory = 1 << 20
			h := newHarness(t, options, defaultRules())
			for round := range 10 + random.IntN(20) {
				h.add(series(fmt.Sprintf("k%%d:%d=%s", round, kilobyte), random.IntN(100))...)
				h.addOn(int32(random.IntN(3)), fmt.Sprintf("secret-key:%d=secret-value", round))
				switch random.IntN(10) {
				case 0:
					h.flush()
				case 1:
					h.restart()
				case 2:
					h.check(h.db.compactAll(t.Context()))
				}
			}
			h.check(h.Add(h.now, Arrivals{DeadLetters: []DeadLetter{{ID: 1, Row: []byte("secret-letter")}}}))
			h.check(h.Sync())
			if len(h.filesWith("secret")) == 0 {
				t.Fatal("the search finds nothing before the erasure")
			}
			_, written := h.erase("secret-key")
			if files := h.filesWith("secret"); len(files) > 0 || !slices.Equal(written, []string{"secret-letter"}) {
				t.Errorf("seed %d: %v still have the entity, and %v was written", seed, files, written)
			}
			h.crash()
			h.flush()
			if s := h.Stats(); s.Held != 0 {
				t.Errorf("seed %d: %+v", seed, s)
			}
		})
	}
}
