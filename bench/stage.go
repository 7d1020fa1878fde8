package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/internal/local"
	"nestd/internal/local/broker"
	"nestd/internal/local/warehouse"
)

// stage is one case's services and nestd process. After its first error, its steps do nothing.
type stage struct {
	*bench
	workload      workload
	cloud         *local.Cloud
	subscriptions []*broker.Subscription
	listen, state string
	env           []string
	process       *exec.Cmd
	output        bytes.Buffer
	cost          cost
	err           error
}

func topic(pipeline int) string { return fmt.Sprintf("projects/bench/topics/topic%d", pipeline) }

func (b *bench) stage(w workload, pipelines int) (*stage, error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &stage{bench: b, workload: w, listen: port.Addr().String(), state: filepath.Join(b.dir, "state"), err: port.Close()}
	s.cloud, err = local.Start(local.Options{PubSub: broker.Options{MaxBacklogBytes: 64 << 20}, BigQuery: warehouse.Options{CountOnly: w.sink == nil, Sink: w.sink}})
	if err != nil {
		return nil, err
	}
	for name, text := range w.files {
		s.err = errors.Join(s.err, os.WriteFile(s.path(name), []byte(text), 0o600))
	}
	for i := range pipelines {
		s.err = errors.Join(s.err, s.cloud.PubSub.CreateTopic(&pb.Topic{Name: topic(i)}))
		subscription, err := s.cloud.PubSub.CreateSubscription(&pb.Subscription{Name: fmt.Sprintf("projects/bench/subscriptions/events%d", i), Topic: topic(i)})
		s.subscriptions, s.err = append(s.subscriptions, subscription), errors.Join(s.err, err)
	}
	return s, nil
}

func (s *stage) close() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_ = s.process.Wait()
	}
	s.cloud.Close()
}

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

func (s *stage) configure(window string) {
	text := fmt.Sprintf("project: bench\nstate: %q\nlisten: %s\npipelines:\n", s.state, s.listen)
	for i := range s.subscriptions {
		pipeline := fmt.Sprintf("subscription: events%d\ntable: bench.table%d\nwindow: {%s}\n%s", i, i, window, s.workload.pipeline)
		text += fmt.Sprintf("  p%d:\n    %s\n", i, strings.ReplaceAll(pipeline, "\n", "\n    "))
	}
	s.err = errors.Join(s.err, os.WriteFile(s.path("nestd.yaml"), []byte(text), 0o600))
}

// useState replaces the state directory, unless state is "".
func (s *stage) useState(state string) { s.state = cmp.Or(state, s.state) }

func (s *stage) launch(program string, args ...string) {
	if s.err != nil {
		return
	}
	process := exec.Command(program, args...)
	process.Env = slices.Concat(os.Environ(), s.cloud.Env(), s.env, []string{"XDG_CACHE_HOME=" + s.dir})
	process.Stdout, process.Stderr = &s.output, &s.output
	s.err = process.Start()
	if s.err == nil {
		s.process = process
	}
}

// wait adds what the process took to the cost.
func (s *stage) wait() {
	if s.process == nil {
		return
	}
	done := make(chan error)
	go func() { done <- s.process.Wait() }()
	for {
		// The exit status's own peak would include this process's memory at the fork.
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Process.Pid))
		var kib int64
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(peak, &kib)
		s.cost.peak = max(s.cost.peak, kib<<10)
		select {
		case <-time.After(5 * time.Millisecond):
		case err := <-done:
			if err != nil {
				s.err = errors.Join(s.err, fmt.Errorf("%w\n%s", err, &s.output))
			}
			s.cost.cpu += s.process.ProcessState.UserTime() + s.process.ProcessState.SystemTime()
			s.process = nil
			return
		}
	}
}

// start runs the daemon, until it answers.
func (s *stage) start(window string) {
	s.configure(window)
	s.launch(s.nestd, "run", "--config", s.path("nestd.yaml"))
	s.until("the daemon is ready", 10*time.Millisecond, func() bool {
		response, err := http.Get("http://" + s.listen + "/ready")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func (s *stage) stop() {
	if s.process != nil {
		s.err = errors.Join(s.err, s.process.Process.Signal(syscall.SIGTERM))
		s.wait()
	}
}

func (s *stage) until(what string, poll time.Duration, done func() bool) {
	for deadline := time.Now().Add(10 * time.Minute); s.err == nil && !done(); time.Sleep(poll) {
		if time.Now().After(deadline) {
			s.err = errors.New("time ran out before " + what)
			s.stop()
		}
	}
}

// publish gives every pipeline the workload, evenly over a span, and unless the state is none waits until it is acked.
func (s *stage) publish(span time.Duration) {
	const batch = 100
	began, total := time.Now(), s.workload.events
	for from := 0; from < total && s.err == nil; from += batch {
		time.Sleep(time.Until(began.Add(span / time.Duration(total) * time.Duration(from))))
		for pipeline := range s.subscriptions {
			var messages []*pb.PubsubMessage
			to := min(from+batch, total)
			for _, data := range s.workload.messages(from, to) {
				messages = append(messages, &pb.PubsubMessage{Data: data})
				s.cost.bytes += len(data)
			}
			s.cost.events += to - from
			s.err = errors.Join(s.err, s.cloud.PubSub.Publish(context.Background(), topic(pipeline), messages...))
		}
	}
	for _, subscription := range s.subscriptions {
		s.until("every message is acked", 10*time.Millisecond, func() bool { return s.state == "none" || subscription.Stats().Unacked == 0 })
	}
}

// finish waits until nothing is held, checks where the events went, and stops the daemon.
func (s *stage) finish() {
	s.until("every event is written", time.Second, func() bool { return s.metric("nestd_events_held") == 0 })
	written, dead, n := int(s.metric("nestd_events_written_total")), int(s.metric("nestd_events_dead_total")), len(s.subscriptions)
	if s.err == nil && (written != n*s.workload.written || dead != n*s.workload.dead) {
		s.err = fmt.Errorf("%d events were written and %d are dead; want %d and %d", written, dead, n*s.workload.written, n*s.workload.dead)
	}
	s.cost.remark = fmt.Sprintf("%.0f rows", s.metric("nestd_rows_written_total"))
	s.stop()
}

// metric sums a metric over its labels.
func (s *stage) metric(name string) (sum float64) {
	response, err := http.Get("http://" + s.listen + "/metrics")
	if err != nil {
		s.err = errors.Join(s.err, err)
		return 0
	}
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ") {
			value, _ := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			sum += value
		}
	}
	return sum
}
