package backfill

import (
	"strings"
	"testing"

	"nestd/internal/local/cloudstorage"
)

func TestABackfillInABucketResumesAndLeavesOnlyItsHistory(t *testing.T) {
	w := newWorld(t)
	w.State, w.Budget = "gs://"+cloudstorage.Name+"/backfill", 32<<20 // for commits smaller than the start
	text := events(0, 5000, 12, 1000)
	w.wantError("broken pipe", w.pipe(events(0, 4000, 12, 1000), brokenPipe))
	w.want(written(5000), w.pipe(text))
	w.want("5000 read = 0 written + 5000 duplicates + 0 skipped + 0 dead", w.pipe(text))
	w.wantEach(5000)
	if !strings.Contains(w.notes.String(), "resuming") {
		t.Errorf("it did not resume: %s", &w.notes)
	}
	size := 0
	for _, content := range w.bucket.Contents() {
		size += len(content)
	}
	if size == 0 || size > 64<<10 {
		t.Errorf("the bucket has %d bytes", size)
	}
}
