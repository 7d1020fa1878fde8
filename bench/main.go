// Command bench times a nestd binary from outside, on generated inputs and against the embedded services.
// Every case is given beside two of the same run: the taxi case, and Google's client receiving the same messages.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// bench is one run's binary and scratch folder.
type bench struct {
	nestd  string
	dir    string
	events int // of the taxi case
}

// cost is what a case took of nestd.
type cost struct {
	events, bytes int
	cpu           time.Duration
	peak          int64 // resident bytes
	remark        string
}

func (c cost) perEvent() float64 { return float64(c.cpu.Nanoseconds()) / float64(c.events) }

type benchCase struct {
	name string
	run  func(*bench) (cost, error)
}

func main() {
	var b bench
	flag.StringVar(&b.nestd, "nestd", "", "the `binary` to time; by default ./cmd/nestd is built")
	flag.IntVar(&b.events, "events", 1_000_000, "events in the taxi case; the others scale with it")
	only := flag.String("run", "", "run only the cases whose names match this `regexp`, the taxi case and the client")
	rounds := flag.Int("rounds", 1, "runs of each case, of which the median counts")
	flag.Parse()
	run := func() error { return b.runAll(*only, *rounds) }
	if flag.Arg(0) == receiveOnlyCommand {
		run = receiveOnly
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) runAll(only string, rounds int) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	root, err := os.MkdirTemp("", "nestd-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	b.dir = filepath.Join(root, "case")
	if b.nestd == "" {
		b.nestd = filepath.Join(root, "nestd")
		if out, err := exec.Command("go", "build", "-o", b.nestd, "nestd/cmd/nestd").CombinedOutput(); err != nil {
			return fmt.Errorf("building nestd: %w\n%s", err, out)
		}
	}
	fmt.Println("| Case | Events | Bytes each | CPU µs/event | × client | × taxi | Peak MiB | |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|---|")
	var client, taxi cost
	for i, c := range slices.Concat([]benchCase{{"Google's client, only receiving", officialClient}}, daemonCases, fileCases) {
		if i > 1 && !wanted.MatchString(c.name) {
			continue
		}
		got, err := b.median(c, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		if i == 0 {
			client = got
		}
		if i <= 1 {
			taxi = got
		}
		fmt.Printf("| %s | %d | %d | %.1f | %.2f | %.2f | %d | %s |\n", c.name, got.events, got.bytes/got.events,
			got.perEvent()/1000, got.perEvent()/client.perEvent(), got.perEvent()/taxi.perEvent(), got.peak>>20, got.remark)
	}
	return nil
}

func (b *bench) median(c benchCase, rounds int) (cost, error) {
	costs := make([]cost, max(rounds, 1))
	for i := range costs {
		err := os.Mkdir(b.dir, 0o700)
		if err == nil {
			costs[i], err = c.run(b)
		}
		if err = errors.Join(err, os.RemoveAll(b.dir)); err != nil {
			return cost{}, err
		}
	}
	slices.SortFunc(costs, func(a, b cost) int { return int(a.cpu - b.cpu) })
	return costs[len(costs)/2], nil
}
