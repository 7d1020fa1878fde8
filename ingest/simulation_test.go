package ingest

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the simulation's first seed")
	seeds     = flag.Uint64("seeds", 0, "how many seeds each simulation runs, if not its usual number")
	trace     = flag.Bool("steps", false, "print each step of a seed that fails")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestSimulation runs whole pipelines in virtual time, through faults of every part, and compares the tables
// with what the events should add up to. For more: go test ./ingest -run 'Simulation$' -seeds 10000
func TestSimulation(t *testing.T) {
	runSeeds(t, 300, func(seed uint64) ([]string, error) {
		s := newSimulation(seed, honest)
		err := s.run()
		return s.steps, err
	})
}

func runSeeds(t *testing.T, usual uint64, run func(seed uint64) (steps []string, _ error)) {
	name := t.Name()
	workers, count := uint64(runtime.GOMAXPROCS(0)), cmp.Or(*seeds, usual)
	if testing.Short() {
		count /= 15
	}
	for worker := range workers {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + worker; seed < *firstSeed+count; seed += workers {
				if steps, err := run(seed); err != nil {
					if *trace {
						t.Log(strings.Join(steps, "\n"))
					}
					t.Errorf("seed %d: %v\nreplay: go test ./ingest -run '%s$' -seed %d -seeds 1 -steps", seed, err, name, seed)
				}
			}
		})
	}
}

func TestSeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		first, second := newSimulation(seed, honest), newSimulation(seed, honest)
		if err := errors.Join(first.run(), second.run()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if strings.Join(first.steps, "\n") != strings.Join(second.steps, "\n") {
			t.Errorf("seed %d went two ways", seed)
		}
	}
}

func TestSimulationCatchesSabotage(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage
		want error
	}{
		"ack before the sync":               {ackBeforeSync, errLost},
		"a sealed batch changes":            {changeSealedBatch, errLost},
		"a rejected position is used again": {reusePosition, errPositionReused},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(300) {
				s := newSimulation(seed, c.sabotage)
				if s.stateless || !s.crashes || s.faultRate == 0 || s.events.burst > 100 {
					continue
				}
				if err := s.run(); errors.Is(err, c.want) {
					if err := newSimulation(seed, honest).run(); err != nil {
						t.Fatalf("seed %d fails without sabotage too: %v", seed, err)
					}
					t.Logf("seed %d: %v", seed, err)
					return
				}
			}
			t.Errorf("no seed ended with %q", c.want)
		})
	}
}
