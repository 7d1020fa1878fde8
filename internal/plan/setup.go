package plan

import (
	"math"
	"strings"
	"time"

	"nestd/proto/spec"
)

// State is where a daemon keeps its open windows.
type State string

// The kinds of state.
const (
	Bucket    State = "bucket"
	Directory State = "directory"
	NoState   State = "none"
)

// StateOf gives the kind of a config's state.
func StateOf(state string) State {
	switch {
	case state == "":
		return NoState
	case strings.HasPrefix(state, "gs://"):
		return Bucket
	default:
		return Directory
	}
}

// Setup is the cost of one kind of state and of messages.
type Setup struct {
	State      State  `json:"state"`
	Compressed bool   `json:"compressed"` // messages are compressed batches
	Window     string `json:"window"`     // the name of the line that is priced
	Configured bool   `json:"configured"`
	Cost
}

func (s Setup) describe() string {
	text := "the state in a " + string(s.State)
	if s.Compressed {
		text += " and compressed batches"
	}
	return text
}

// setups prices the configured window under each kind of state. Without state, it prices the longest window allowed, if any was tried.
func (p pricer) setups(configured State) (setups []Setup) {
	r := p.report
	for _, state := range []State{Bucket, Directory, NoState} {
		line := r.Configured()
		for i := 0; state == NoState && line.needsState() && i < len(r.Windows); i++ {
			line = &r.Windows[i]
		}
		if state != NoState || !line.needsState() {
			setups = append(setups,
				Setup{state, false, line.Name, state == configured, p.cost(line, state, r.Sample.JSONBytes)},
				Setup{state, true, line.Name, false, p.cost(line, state, r.Sample.CompressedBytes)})
		}
	}
	return setups
}

// deployment is the load on nestd's own machines and state. Sizes are bytes.
type deployment struct {
	state         State
	window        spec.Window
	eventsPerDay  float64
	dailyMessages float64
	dailyRows     float64
	peakHeld      float64
}

// addTo fills in the cost of the machines and the state, as deploy/ sets them up.
func (d deployment) addTo(c *Cost) {
	const leastDisk, diskShare = 50 * gib, 0.3 // windows close early past about this share of a disk
	instances, memoryGiB := d.instances(), 1.0
	switch d.state {
	case Bucket:
		c.State = d.bucketCalls(instances) + d.peakHeld/gib*bucketPerGiB
	case Directory:
		c.State = max(instances*leastDisk, d.peakHeld/diskShare) / gib * regionalDiskPerGiB
		c.Retention = d.dailyMessages * retainedDays(d.window) / gib * retainedPerGiB
	case NoState:
		memoryGiB = 2
	}
	c.Machine = instances * (workerPerCPUSecond + memoryGiB*workerPerGiBSecond) * secondsPerMonth
}

// instances is how many machines of one vCPU carry twice the average load.
func (d deployment) instances() float64 {
	const (
		peak            = 2
		eventsPerSecond = 100_000
		bytesPerSecond  = 600e6 / 8 // Cloud Run's limit, in and out together
		memoryShare     = 0.8 * gib // of 2 GiB, for open windows
	)
	traffic := d.dailyMessages + d.dailyRows
	if d.state == Bucket {
		traffic += 3 * d.dailyRows // written to the log and to a table, and read back
	}
	needed := peak * max(d.eventsPerDay/eventsPerSecond, traffic/bytesPerSecond) / secondsPerDay
	if d.state == NoState {
		// Remembered ids give way to events, so only the events of one window at the peak rate must fit.
		needed = max(needed, peak*d.dailyRows*d.window.MaxAge.Hours()/24/memoryShare)
	}
	return math.Ceil(needed)
}

// bucketCalls prices a month's calls under steady traffic: a write and a read for each commit, a read every three seconds
// for requests, and four writes for each table of events. Closing a day reads the events back in spans, and shorter
// windows, which close a few at a time, in blocks.
func (d deployment) bucketCalls(instances float64) float64 {
	const longestWait, pollEvery, tableBytes, writesPerTable = 5 * time.Second, 3, 16e6, 4
	const spanBytes, blockBytes = 80 << 10, 32 << 10
	shortest := min(d.window.MaxAge, d.window.Grace)
	if d.window.Idle > 0 {
		shortest = min(shortest, d.window.Idle)
	}
	wait := min(max(shortest/10, time.Second/5), longestWait)
	rows := d.dailyRows * daysPerMonth
	commits, readBytes := instances*secondsPerMonth/wait.Seconds(), float64(spanBytes)
	if d.window.MaxAge < oneDay || d.window.Idle > 0 {
		readBytes = blockBytes
	}
	reads := commits + instances*secondsPerMonth/pollEvery + rows/readBytes
	return (commits+writesPerTable*rows/tableBytes)*bucketPerWrite + reads*bucketPerRead
}

// retainedDays is how long acked messages are kept, so that a lost disk loses no open window.
func retainedDays(w spec.Window) float64 {
	const least = 7 // as deploy/terraform sets it
	return max(math.Floor(float64(w.MaxAge)/float64(oneDay))+1, least)
}
