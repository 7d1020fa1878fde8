package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// TuneCollector suits the garbage collector to a heap of large buffers without pointers, which are cheap to
// mark: garbage gets little room beside them. GOGC and GOMEMLIMIT override it.
func TuneCollector() {
	if os.Getenv("GOGC") == "" {
		retune(struct{}{})
	}
	if limit, err := memlimit.FromCgroup(); err == nil && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heapLimit(int64(limit)))
	}
}

// heapLimit leaves room in a container for the program itself, and for Pebble's memory outside the Go heap.
func heapLimit(container int64) int64 {
	const share, outside = 0.85, 112 << 20
	return min(int64(share*float64(container)), max(container-outside, container/2))
}

// retune runs again after each collection. Garbage gets more room where there is more to mark, as with state: none.
func retune(struct{}) {
	const leastRoom, roomPerObject, leastPercent, mostPercent = 24 << 20, 256, 5, 200
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/objects:objects"}}
	metrics.Read(samples)
	live, scanned, objects := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()
	room := max(leastRoom, scanned/2+objects*roomPerObject)
	debug.SetGCPercent(int(min(max(100*room/(live+1), leastPercent), mostPercent)))
	runtime.AddCleanup(new(*byte), retune, struct{}{})
}
