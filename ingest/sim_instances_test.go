package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"nestd/internal/local/cloudstorage"
	"nestd/window"
	"nestd/window/bucket"
)

// cluster is a simulation whose state is in a bucket. Up to three instances start, race, freeze and wake.
// An instance freezes inside a call to the bucket, and the others go on meanwhile.
type cluster struct {
	*simulation
	bucket *cloudstorage.Bucket
	tables sync.Map // every table ever written, by name

	members  []*member // all that have started and are not closed; the last is the writer
	standby  *member   // it has previewed the state, and may try to resume from that at any later time
	most     int       // instances alive at once
	starting int       // instances that are taking over
	fences   int       // attempts to take over so far
	steady   bool      // no instance freezes for now
	fault    cloudstorage.Fault
}

// member is an instance with its view of the bucket.
type member struct {
	instance
	*cloudstorage.Bucket
	cluster *cluster

	state      *bucket.State
	previewed  *bucket.Snapshot
	volume     *bucket.Volume
	frozen     bool
	collecting string // the listing at which its collection freezes, if any
}

func newCluster(seed uint64, sabotage sabotage) *cluster {
	c := &cluster{simulation: newSimulation(seed, sabotage)}
	c.stateless, c.crashes, c.most, c.config.window = false, c.chance(0.7), pick(c.simulation, 2, 3), c.drawWindow()
	c.longestRest = 5 * time.Minute
	clock := simEpoch
	c.bucket = cloudstorage.New(func() time.Time { // each write is a second after the last
		clock = clock.Add(time.Second)
		return clock
	})
	c.bucket.SetFaults(func(method cloudstorage.Method, name string) cloudstorage.Fault {
		if method == cloudstorage.Put && isSlot(name) {
			return c.fault
		}
		return cloudstorage.None
	})
	return c
}

func isSlot(name string) bool { return strings.HasPrefix(name, "log/") }

func (c *cluster) run() error {
	defer func() {
		for _, m := range c.members {
			m.kill()
		}
	}()
	return guard(func() error {
		c.join()
		for range c.events.actions {
			c.instance = &c.writer().instance
			if c.chance(0.15) {
				c.disturb()
			} else {
				c.act()
			}
			c.replaceDead()
			must(balance(c.writer().pipeline.store.Stats().Totals))
		}
		c.instance = &c.writer().instance
		c.settle()
		for _, m := range c.members { // whatever they still believe, they must change nothing
			c.wake(m)
		}
		c.replaceDead() // the writer may have crashed or been displaced meanwhile
		c.instance = &c.writer().instance
		c.settle()
		return c.compare()
	})
}

func (c *cluster) writer() *member { return c.members[len(c.members)-1] }

// disturb is one thing that an instance does, which need not be the writer.
func (c *cluster) disturb() {
	m := c.members[c.IntN(len(c.members))]
	switch n := c.IntN(100); {
	case n < 20:
		c.join()
	case n < 25:
		c.standby = c.newMember()
	case n < 35 && c.standby != nil:
		c.resume()
	case n < 55:
		c.collect(m)
	case n < 60:
		c.bucket.DeliverLate()
	default:
		c.wake(m)
	}
}

func (c *cluster) wake(m *member) {
	for n := 1 + c.IntN(8); n > 0 && !m.frozen && !m.dead; n-- {
		c.as(&m.instance, c.work)
	}
}

// freeze may stop an instance where it is, and let the others go on.
func (c *cluster) freeze(m *member, odds float64) {
	if c.steady || c.calm || len(c.members) == 0 || !c.chance(odds) {
		return
	}
	c.logStep("an instance freezes")
	m.frozen = true
	for n := c.IntN(6); n >= 0; n-- {
		c.disturb()
	}
	m.frozen = false
	c.logStep("it wakes")
}

// newMember previews the state, which must be whole at any moment.
func (c *cluster) newMember() *member {
	m := &member{Bucket: c.bucket, cluster: c}
	m.state = bucket.New(m, bucket.Options{URL: "gs://local/state", Backoff: func(int) time.Duration { return 0 }})
	var err error
	m.previewed, err = m.state.Preview(c.ctx, func(*bucket.Volume) error { return nil })
	must(err)
	return m
}

func (c *cluster) join() {
	m := c.newMember()
	c.takeOver(m, m.state.TakeOver)
}

func (c *cluster) resume() {
	m := c.standby
	c.standby = nil
	c.takeOver(m, m.state.Resume)
}

func (c *cluster) takeOver(m *member, fence func(context.Context, *bucket.Snapshot) (*bucket.Volume, error)) {
	alive := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.dead })
	if len(alive)+c.starting >= c.most {
		return
	}
	c.logStep("an instance tries to take over")
	c.starting, c.fences = c.starting+1, c.fences+1
	volume, err := fence(c.ctx, m.previewed)
	c.starting--
	c.steady = true
	defer func() { c.steady = false }()
	if err == nil {
		err = volume.Commit(c.ctx, 0)
	}
	if errors.Is(err, bucket.ErrFenced) {
		c.logStep("it loses the race")
		return
	}
	must(err)

	for _, other := range c.members {
		other.displaced = true
	}
	fences := c.fences
	m.volume, c.members = volume, append(c.members, m)
	m.storeOptions = func() window.Options {
		return window.Options{Dir: "pipeline", Remote: volume.Remote(), Budget: simBudget, Memory: 1 << 20, BatchBytes: c.batchBytes}
	}
	rivals := c.starting > 0
	m.storeFailed = func(err error) {
		if mayBeFenced := rivals || c.fences > fences; !m.dead && (!mayBeFenced || !errors.Is(err, bucket.ErrFenced)) {
			must(err)
		}
	}
	if c.chance(0.3) {
		c.redraw()
	}
	c.as(&m.instance, c.start)
}

// collect deletes garbage. The newest state must be whole afterwards, whoever collected.
func (c *cluster) collect(m *member) {
	if m.frozen || m.dead {
		return
	}
	c.logStep("an instance collects garbage")
	collect := m.volume.Collect
	if c.chance(0.7) {
		collect = m.purge
	}
	m.collecting = pick(c.simulation, "", "log/", "tables/")
	c.as(&m.instance, func() { c.survives(collect(c.ctx)) })
	m.collecting = ""
	c.newMember()
}

// purge syncs first. A purge commits, and no seed decides how much of an unsynced log Pebble has written by then.
func (m *member) purge(ctx context.Context) error {
	if err := m.pipeline.store.Sync(); err != nil {
		return err
	}
	return m.volume.Purge(ctx)
}

// replaceDead closes the instances that have died or stopped, and starts one if the writer is among them.
func (c *cluster) replaceDead() {
	for c.writer().dead {
		if len(c.members) > 1 {
			c.members[c.IntN(len(c.members)-1)].dead = true // to make room
		}
		c.pubsub.disconnect()
		c.elapsed += pick(c.simulation, 0, 5*time.Second, 20*time.Minute)
		c.join()
	}
	c.members = slices.DeleteFunc(c.members, func(m *member) bool {
		if m.dead {
			c.as(&m.instance, c.checkResends)
			m.kill()
		}
		return m.dead
	})
}

func (m *member) kill() {
	m.volume.Abandon()
	if m.pipeline != nil {
		_ = m.pipeline.Close() // it can no longer commit
		m.pipeline = nil
	}
	m.dead = true
}

// Put may freeze before and after a write to the log, and may fail it in any way. Pebble writes tables from its own
// goroutines, which must not draw on the simulation's chance.
func (m *member) Put(ctx context.Context, name string, generation int64, content [][]byte) error {
	c := m.cluster
	if !isSlot(name) {
		c.tables.Store(name, slices.Concat(content...))
		return m.Bucket.Put(ctx, name, generation, content)
	}
	odds := 0.03
	if m.volume == nil { // it is taking over
		odds = 0.3
	}
	c.freeze(m, odds)
	c.fault = cloudstorage.None
	switch {
	case m.dead:
		m.volume.Abandon()
		return bucket.ErrClosed
	case c.faulty():
		c.fault = []cloudstorage.Fault{cloudstorage.Unavailable, cloudstorage.LostAnswer, cloudstorage.LateArrival}[c.IntN(3)]
	}
	err := m.Bucket.Put(ctx, name, generation, content)
	c.freeze(m, odds)
	return err
}

// Get reads tables even after their deletion, since Pebble's goroutines read them at times that a seed does not
// decide. That no table is deleted too early is checked by each preview.
func (m *member) Get(ctx context.Context, name string, offset, length int64) ([]byte, int64, error) {
	if table, ok := m.cluster.tables.Load(name); ok && strings.HasPrefix(name, "tables/") {
		return table.([]byte)[offset:][:length], 1, nil
	}
	content, generation, err := m.Bucket.Get(ctx, name, offset, length)
	if name == "boundary" && m.cluster.sabotage == noBoundaryCheck && m.volume != nil {
		content = []byte("0")
	}
	return content, generation, err
}

// List may freeze a collection, which by then has decided what is live.
func (m *member) List(ctx context.Context, prefix, from string) ([]bucket.Object, error) {
	if m.collecting == prefix {
		m.collecting = ""
		m.cluster.freeze(m, 1)
	}
	return m.Bucket.List(ctx, prefix, from)
}

// TestBucketSimulation is TestSimulation with instances that share a state in a bucket.
func TestBucketSimulation(t *testing.T) {
	runSeeds(t, 60, func(seed uint64) ([]string, error) {
		c := newCluster(seed, honest)
		err := c.run()
		return c.steps, err
	})
}

func TestBucketSimulationCatchesAMissingBoundaryCheck(t *testing.T) {
	for seed := range uint64(300) {
		c := newCluster(seed, noBoundaryCheck)
		if c.events.burst > 100 {
			continue
		}
		if err := c.run(); errors.Is(err, errLost) {
			if err := newCluster(seed, honest).run(); err != nil {
				t.Fatalf("seed %d fails with the check too: %v", seed, err)
			}
			t.Logf("seed %d: %v", seed, err)
			return
		}
	}
	t.Error("no seed lost an event")
}

func TestBucketSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(4) {
		first, second := newCluster(seed, honest), newCluster(seed, honest)
		if err := errors.Join(first.run(), second.run()); err != nil || !slices.Equal(first.steps, second.steps) {
			t.Errorf("seed %d went two ways, or failed: %v", seed, err)
		}
	}
}
