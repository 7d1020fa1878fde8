package daemon

import (
	"sync"
	"time"

	"nestd/ingest"
	"nestd/internal/config"
)

// Status is a daemon at one moment.
type Status struct {
	Started time.Time
	Config  *config.Config
	// Pipelines is empty unless this instance is the writer.
	Pipelines []ingest.Status
	Reload    Reload
	Stopping  bool
	// Bucket is nil unless the state is in one.
	Bucket *BucketStatus
}

// Reload is how the last change of the config file went.
type Reload struct {
	At      time.Time // zero if there has been none
	Refusal string    // "" if it is in force
}

// Role is what an instance does with a state in a bucket.
type Role string

// An instance starts by taking over, and is then the writer or a standby.
const (
	TakingOver Role = "taking over"
	Writer     Role = "writer"
	Standby    Role = "standby"
)

// BucketStatus is an instance's part in a state in a bucket.
type BucketStatus struct {
	Role Role
	// Instance is this one, and Writer the last one that was seen to write.
	Instance, Writer string
	// Outage is the error of a call that keeps failing, or "".
	Outage string
	// Refusal is why this standby did not take over when the writer fell silent, or "".
	Refusal string
	// Since is when the outage began, or else the refusal. It is zero if there is neither.
	Since time.Time
}

// board is what the daemon's goroutine publishes for others to read.
type board struct {
	mu     sync.Mutex
	status Status // without Pipelines and Bucket
	role   BucketStatus
	group  *group // nil unless this instance is the writer
}

func (b *board) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
}

// read returns the status, with the runners of its pipelines. connection is nil unless the state is in a bucket.
func (b *board) read(connection *Bucket) (s Status, runners []*Runner) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s = b.status
	if b.group != nil {
		s.Config, runners = b.group.current()
	}
	if connection != nil {
		s.Bucket = new(b.role)
		if outage := connection.Outage(); outage.Err != nil {
			s.Bucket.Outage, s.Bucket.Since = outage.Err.Error(), outage.Since
		}
	}
	for _, r := range runners {
		p := r.Status()
		p.Stuck = p.Stuck && (s.Bucket == nil || s.Bucket.Outage == "") // a restart would wait for the bucket too
		s.Pipelines = append(s.Pipelines, p)
	}
	return s, runners
}
