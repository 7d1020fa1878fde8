package daemon

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/cockroachdb/pebble/v2/vfs"

	"nestd/internal/config"
	"nestd/proto/spec"
	"nestd/window/bucket"
)

// The shares that pipelines get by default. A disk keeps room to rewrite all that it holds;
// memory keeps room for buffers and garbage.
const (
	diskShare   = 0.45
	memoryShare = 0.7
	// unlimitedMemory is assumed where nothing limits the process, since the machine is then not nestd's alone.
	unlimitedMemory = 2 << 30
	// bucketSpace bounds the bill, at about $5 a month, if BigQuery takes nothing for a long time.
	bucketSpace = 256 << 30
)

// memoryLimit is the container's, or GOMEMLIMIT if that is set.
func memoryLimit() int64 {
	if os.Getenv("GOMEMLIMIT") != "" && debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return debug.SetMemoryLimit(-1)
	}
	if limit, err := memlimit.FromCgroup(); err == nil {
		return int64(limit)
	}
	system, _ := memlimit.FromSystem()
	return min(cmp.Or(int64(system), unlimitedMemory), unlimitedMemory)
}

// memorySpace is what pipelines with state: none may hold in all, in a process with this much memory. The rest is for
// what no budget counts: the program, messages in gRPC's buffers, rows on their way out, and garbage.
func memorySpace(limit int64, pipelines int) int64 {
	const process, perPipeline = 232 << 20, 8 << 20
	return max(int64(memoryShare*float64(limit-process-perPipeline*int64(pipelines))), limit/8)
}

// bufferMemory is what the stores of a process may take in all for their buffers.
func bufferMemory() int64 { return min(72<<20, memoryLimit()/12) }

// space is what all pipelines together may take by default, under a directory, in a bucket or, for "", in memory.
func space(dir string) int64 {
	if dir == "" {
		return memorySpace(memoryLimit(), 1)
	}
	if bucket.IsURL(dir) {
		return bucketSpace
	}
	for ; ; dir = filepath.Dir(dir) { // it may not exist yet
		if usage, err := vfs.Default.GetDiskUsage(dir); err == nil || dir == filepath.Dir(dir) {
			return int64(diskShare * float64(usage.TotalBytes))
		}
	}
}

// budget is the pipeline's own, or an equal part of the space that others have not asked for.
func budget(cfg *config.Config, p *spec.Pipeline) int64 {
	const least = 16 << 20
	if p.Budget > 0 {
		return p.Budget
	}
	left, sharing := space(cfg.State), int64(0)
	if cfg.Stateless() {
		left = memorySpace(memoryLimit(), len(cfg.Pipelines))
	}
	for _, other := range cfg.Pipelines {
		left -= other.Budget
		if other.Budget == 0 {
			sharing++
		}
	}
	return max(left/sharing, least)
}
