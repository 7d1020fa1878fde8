package ingest

import (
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
	seeds     = flag.Uint64("seeds", 300, "how many seeds the simulation runs")
	trace     = flag.Bool("steps", false, "print each step of a seed that fails")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestSimulation runs whole pipelines in virtual time, through faults of every part, and compares the tables
// with what the events should add up to. For more: go test ./ingest -run 'Simulation$' -seeds 10000
func TestSimulation(t *testing.T) {
	workers, count := uint64(runtime.GOMAXPROCS(0)), *seeds
	if testing.Short() {
		count /= 15
	}
	for worker := range workers {
		t.Run(fmt.Sprint(worker), func(t *testing.T) {
			t.Parallel()
			for seed := *firstSeed + worker; seed < *firstSeed+count; seed += workers {
				s := newSimulation(seed, honest)
				if err := s.run(); err != nil {
					if *trace {
						t.Log(strings.Join(s.steps, "\n"))
					}
					t.Errorf("seed %d: %v\nreplay: go test ./ingest -run 'Simulation$' -seed %d -seeds 1 -steps", seed, err, seed)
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
