package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var given = flag.String("nestd", "", "the `binary` for the tests that run one; by default it is built")

var build = sync.OnceValues(func() (string, error) {
	if *given != "" {
		return *given, nil
	}
	path := filepath.Join(scratch, "nestd")
	if out, err := exec.Command("go", "build", "-pgo=off", "-ldflags=-s -w", "-o", path, "nestd/cmd/nestd").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building nestd: %w\n%s", err, out)
	}
	return path, nil
})

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// process is the built binary, running in the config's folder.
type process struct {
	*exec.Cmd
	w              *world
	stdout, stderr transcript
}

// command is pointed at the world's services, and has nothing else of the test's environment.
func (w *world) command(args ...string) *process {
	w.Helper()
	path, err := build()
	w.must(err)
	p := &process{Cmd: exec.CommandContext(w.Context(), path, args...), w: w}
	p.Dir, p.Env, p.Stdout, p.Stderr = filepath.Dir(w.config), append(w.cloud.Env(), "TMPDIR="+w.TempDir()), &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.w.Helper()
	p.w.must(p.Start())
	p.w.Cleanup(func() {
		_ = p.Wait()
		if p.w.Failed() {
			p.w.Logf("%s printed:\n%s%s", p.Args[1], &p.stdout, &p.stderr)
		}
	})
	return p
}

func (p *process) exitCode() int {
	_ = p.Wait() // the code tells
	return p.ProcessState.ExitCode()
}

func (p *process) wantExit(code int) *process {
	p.w.Helper()
	if got := p.exitCode(); got != code {
		p.w.Fatalf("the exit code is %d, want %d", got, code)
	}
	return p
}

func (p *process) signal(signal os.Signal) *process {
	p.w.Helper()
	p.w.must(p.Process.Signal(signal))
	return p
}

// severities checks that each line has Cloud Logging's fields.
func (p *process) severities() (all []string) {
	p.w.Helper()
	for line := range strings.Lines(p.stderr.String()) {
		var entry struct {
			Severity, Message string
			Time              time.Time
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Message == "" || entry.Time.IsZero() {
			p.w.Errorf("not a structured log line: %s", line)
		}
		all = append(all, entry.Severity)
	}
	return all
}

func TestTheBinaryReloadsOnHangupAndExitsCleanlyOnTerm(t *testing.T) {
	inBothModes(t, func(w *world) {
		w.writeConfig(usual(held))
		p := w.command("run", "--config", w.config).start()
		w.publish(events(0, 10, 2)...)
		w.await("the deliveries", func() bool { return w.sub.Stats().Undelivered == 0 })
		p.signal(syscall.SIGHUP)
		w.await("the reload", func() bool { return strings.Contains(p.stderr.String(), "the new config is in force") })
		w.publish("a dead letter, behind the events")
		w.await("the dead letter", func() bool { return len(w.letters()) > 0 })
		p.signal(syscall.SIGTERM).wantExit(0)
		if w.state != "none" {
			w.wantRows(0)
			w.command("drain", "--config", w.config).start().wantExit(0)
		}
		w.wantNumbers(upTo(10))
		if got := p.severities(); got[0] != "INFO" {
			w.Errorf("severities are %q", got)
		}
	})
}

func TestTheBinaryLogsWhyItCannotStart(t *testing.T) {
	w := newWorld(t)
	w.sub.Delete()
	w.writeConfig(usual(held))
	p := w.command("run", "--config", w.config).start().wantExit(1)
	if got := p.severities(); got[len(got)-1] != "ERROR" {
		t.Errorf("severities are %q", got)
	}
	w.wantText(p.stderr.String(), "does not exist")
}

func TestKillsLoseAndRepeatNothing(t *testing.T) {
	w := newWorld(t)
	w.writeConfig(usual("{max_age: 50ms, max_events: 7}"))
	sent := 0
	for range 4 {
		p, before := w.command("run", "--config", w.config).start(), w.bq.Stats().Appends
		w.await("some appends", func() bool {
			w.publish(events(sent, sent+20, 9)...)
			sent += 20
			return w.bq.Stats().Appends > before+2
		})
		p.signal(syscall.SIGKILL).exitCode()
		w.await("its streams to end", func() bool { return w.sub.Stats().OpenStreams == 0 })
		w.sub.ExpireLeases()
	}
	w.start(usual(quick)).settle(sent)
	w.wantOnce(sent)
}
