package ingest

import (
	"testing"
	"testing/synctest"
)

func TestIntakeWaitsWhileManyBytesAwaitTheirAck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, commit, admitted := newAcker(&core{}, nil), stored{bytes: maxUnsyncedBytes}, 0
		go func() {
			for range 4 {
				a.admit(commit)
				admitted++
			}
		}()
		synctest.Wait()
		if admitted != 3 {
			t.Errorf("%d commits of 32 MiB were admitted at once", admitted)
		}
		a.room.Release(roomFor(commit))
	})
}
