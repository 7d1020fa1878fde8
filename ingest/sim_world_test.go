package ingest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"nestd/internal/config"
	"nestd/proto/spec"
	"nestd/window"
)

type sabotage int

const (
	honest sabotage = iota
	ackBeforeSync
	changeSealedBatch
	reusePosition
	noBoundaryCheck
)

const simBudget = 1 << 30

// simulation is one pipeline and the world around it. It has one goroutine and one source of chance.
type simulation struct {
	*rand.Rand
	ctx      context.Context
	sabotage sabotage
	steps    []string

	// What the seed is about.
	stateless   bool
	faultRate   float64
	crashes     bool
	jumps       bool
	squeezes    bool
	disasters   bool // faults after which events may repeat
	batchBytes  int
	longestRest time.Duration // between sweeps

	elapsed time.Duration // true time
	skew    time.Duration // of nestd's clock
	config  simConfig
	events  *eventSource
	pubsub  *fakeSubscription
	rows    *fakeTable
	letters *fakeTable
	rules   ruleCheck

	*instance // the one that is acting
	disk      *vfs.MemFS
	snapshot  *vfs.MemFS
	depth     int  // of meanwhile
	calm      bool // no faults for now

	mayRepeat bool
}

func newSimulation(seed uint64, sabotage sabotage) *simulation {
	s := &simulation{Rand: rand.New(rand.NewPCG(seed, 0)), ctx: context.Background(), sabotage: sabotage, disk: vfs.NewCrashableMem()}
	s.stateless, s.faultRate = s.chance(0.25), pick(s, 0, 0.05, 0.2, 0.4)
	s.jumps, s.squeezes, s.disasters = s.chance(0.3), s.chance(0.25), s.chance(0.2)
	s.crashes = s.chance(0.8) && (!s.stateless || s.disasters)
	s.instance = &instance{storeOptions: s.localStore, storeFailed: must}
	s.longestRest = 5 * time.Second
	s.events = newEventSource(s)
	s.batchBytes = pick(s, 1, 300, 4000, 0)
	if s.events.burst > 100 {
		s.batchBytes = pick(s, 20_000, 0, 0)
	}
	s.pubsub = &fakeSubscription{simulation: s, deliveries: map[string]*fakeMessage{}}
	s.rows, s.letters = newFakeTable(s), newFakeTable(s)
	s.config.window = s.drawWindow()
	return s
}

func (s *simulation) chance(p float64) bool { return s.Float64() < p }
func (s *simulation) faulty() bool          { return !s.calm && s.chance(s.faultRate) }

func pick[T int | int64 | float64 | string | time.Duration](s *simulation, choices ...T) T {
	return choices[s.IntN(len(choices))]
}

var simEpoch = time.Date(2026, time.March, 7, 23, 0, 0, 0, time.UTC) // the night before Chicago's clocks change

func (s *simulation) trueTime() time.Time { return simEpoch.Add(s.elapsed) }
func (s *simulation) now() time.Time      { return s.trueTime().Add(s.skew) }

func (s *simulation) logStep(step string) {
	s.steps = append(s.steps, s.now().Format("01-02 15:04:05 ")+step)
}

// must ends the run if err is not nil.
func must(err error) {
	if err != nil {
		panic(failure{err})
	}
}

type failure struct{ error }

// guard turns a failure or a panic into an error.
func guard(run func() error) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = r.error
		default:
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return run()
}

func (s *simulation) run() error {
	err := guard(func() error {
		s.start()
		for range s.events.actions {
			s.act()
			if s.dead {
				s.restart()
			}
			must(balance(s.pipeline.store.Stats().Totals))
		}
		s.settle()
		return s.compare()
	})
	if s.pipeline != nil {
		err = errors.Join(err, s.pipeline.Close())
	}
	return err
}

func (s *simulation) act() {
	switch n := s.IntN(100); {
	case n < 66:
		s.work()
	case n < 82:
		s.advance(pick(s, time.Second, 20*time.Second, 2*time.Minute, 11*time.Minute, time.Hour, 7*time.Hour))
	case n < 85:
		s.runWriters()
	case n < 86:
		s.settle()
	case n < 89:
		s.reload()
	case n < 93 && s.crashes:
		s.stop()
	case n < 95 && s.jumps:
		s.jump()
	case n < 97 && s.squeezes:
		s.squeeze(!s.squeezed)
	case n < 99 && s.disasters:
		s.disaster()
	default:
		s.rows.finalizeOne()
	}
}

// work is one thing that the daemon's goroutines or the services do by themselves. It also runs in mid-append.
func (s *simulation) work() {
	switch n := s.IntN(100); {
	case n < 20:
		s.events.publish()
		if s.chance(0.5) {
			s.receive(4 * s.events.burst)
		}
	case n < 45:
		s.receive(1 + s.IntN(2*s.events.burst))
	case n < 57 && len(s.unacked) > 0:
		s.acknowledge(s.IntN(len(s.unacked)))
	case n < 62:
		s.rows.commitLate()
		s.letters.commitLate()
	case n < 65 && !s.dead: // the operating system writes back by itself
		s.survives(s.pipeline.store.Sync())
	case n < 90:
		s.step(s.pipeline.rows.writers[s.IntN(4)])
	default:
		s.step(s.pipeline.deadLetters.writers[s.IntN(2)])
	}
}

// meanwhile lets the rest of the world go on in the middle of something, such as an append.
func (s *simulation) meanwhile() {
	busy := 0.2
	if s.events.burst > 100 { // such a run has few appends
		busy = 0.5
	}
	s.depth++
	defer func() { s.depth-- }()
	for !s.calm && !s.dead && s.depth < 3 && s.chance(busy) {
		switch {
		case s.crashes && s.chance(0.05):
			s.cutPower()
		case s.disasters && !s.stateless && s.chance(0.05):
			s.takeSnapshot()
		default:
			s.work()
		}
	}
}

func (s *simulation) localStore() window.Options {
	options := window.Options{Budget: simBudget, Memory: 1 << 20, BatchBytes: s.batchBytes}
	if !s.stateless {
		options.Dir, options.FS = "/state/pipeline", s.disk
	}
	return options
}

func (s *simulation) takeSnapshot() {
	s.logStep("snapshot")
	s.snapshot = s.disk.CrashClone(vfs.CrashCloneCfg{})
}

// cutPower keeps what was synced. The pipeline's code runs on to the end of its step, to no effect.
func (s *simulation) cutPower() {
	if !s.dead {
		s.logStep("power cut")
		s.disk, s.dead = s.disk.CrashClone(vfs.CrashCloneCfg{}), true
	}
}

func (s *simulation) stop() {
	if s.chance(0.6) {
		s.cutPower()
		return
	}
	s.logStep("stop")
	if s.stateless {
		s.rules.suspend()
		s.pipeline.closeAll.Store(true)
		s.runWriters()
		_ = s.pubsub.Extend(s.ctx, s.pipeline.source.leases.unacked(), 0) // else they return when their leases end
	}
	s.dead = true
}

func (s *simulation) restart() {
	s.checkResends()
	closing := s.pipeline
	s.pipeline = nil
	must(closing.Close())
	s.mayRepeat = s.mayRepeat || s.stateless
	s.pubsub.disconnect()
	s.elapsed += pick(s, 0, 5*time.Second, 20*time.Minute)
	if s.chance(0.5) {
		s.redraw()
	}
	s.start()
}

func (s *simulation) checkResends() {
	if s.pipeline.Status().Resent > 0 && !s.mayRepeat {
		must(errors.New("a batch was sent again on a new stream, though its own could tell what had landed"))
	}
}

func (s *simulation) reload() {
	s.redraw()
	s.logStep(fmt.Sprintf("reload: %+v", s.config))
	layout, reopen, err := s.pipeline.Propose(s.config.parse())
	must(err)
	if reopen {
		must(errors.New("a reload of windows and columns asks to reopen the pipeline"))
	}
	s.survives(s.pipeline.Adopt(layout))
}

func (s *simulation) redraw() {
	s.config.window = s.drawWindow()
	s.config.noteColumn = s.config.noteColumn || s.chance(0.3)
	s.config.notesArray = s.config.notesArray || s.chance(0.2)
}

func (s *simulation) drawWindow() spec.Window {
	w := spec.Window{
		Grace: pick(s, time.Minute, 15*time.Minute, 2*time.Hour), Idle: pick(s, 0, 0, 30*time.Second, 10*time.Minute, 3*time.Hour),
		MaxAge: pick(s, 5*time.Minute, 4*time.Hour, 26*time.Hour, 26*time.Hour), MaxBytes: pick(s, 1<<10, 8<<10, 4<<20, 4<<20),
		MaxEvents: pick(s, 0, 0, 0, 1, 3, 100),
	}
	if s.stateless {
		w.MaxAge = min(w.MaxAge, config.MaxStatelessAge)
	}
	return w
}

func (s *simulation) advance(d time.Duration) {
	if s.stateless {
		d = min(d, time.Hour)
	}
	s.logStep("wait " + d.String())
	for end := s.elapsed + d; s.elapsed < end; {
		if !s.stateless || len(s.pipeline.source.leases.held) == 0 {
			s.elapsed = end
			break
		}
		s.elapsed = min(end, s.elapsed+10*time.Second)
		s.pipeline.source.leases.renew(s.ctx)
	}
	if !s.squeezed { // a store that short of space forgets ids early
		_, err := s.pipeline.store.Advance(d)
		s.survives(err)
	}
}

func (s *simulation) jump() {
	s.rules.observe(s)
	by := pick(s, 40*time.Second, 10*time.Minute, 30*time.Hour, 400*24*time.Hour) * pick[time.Duration](s, 1, -1)
	if s.skew != 0 && s.chance(0.6) {
		by = -s.skew
	}
	s.skew += by
	s.pubsub.leasesMayLapse = true
	s.logStep("the clock jumps " + by.String())
	s.rules.observe(s)
}

func (s *simulation) squeeze(on bool) {
	budget := int64(simBudget)
	s.squeezed = on
	if on {
		budget = pick[int64](s, 200, 1000)
		s.rules.suspend()
	}
	s.logStep(fmt.Sprint("budget ", budget))
	s.pipeline.store.SetBudget(budget)
}

func (s *simulation) disaster() {
	s.mayRepeat = true
	table := []*fakeTable{s.rows, s.letters}[s.IntN(2)]
	switch n := s.IntN(4); {
	case n == 0:
		s.logStep("streams expire")
		table.expireStreams()
	case n == 1:
		s.logStep("a table is recreated")
		table.recreate()
	case s.stateless:
	case s.snapshot == nil:
		s.takeSnapshot()
	default:
		s.logStep("the disk is lost, the snapshot restored, and the subscription sought back")
		s.disk, s.snapshot, s.dead = s.snapshot, nil, true
		s.pubsub.seekBack()
	}
}
