// Package dev runs the daemon against an embedded Pub/Sub and BigQuery, and lands its rows as Parquet.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/files"
	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/broker"
	"nestd/internal/local/warehouse"
	"nestd/proto"
)

// Options say what to run, and where its output goes.
type Options struct {
	Config *config.Config
	// Events, if set, are published to the first pipeline.
	Events files.Source
	Out    string
	Report io.Writer
}

// forever is longer than any run, and short enough to add to a time.
const forever = 100 * 365 * 24 * time.Hour

// Replay nests the events as one backlog. The result depends on no clock: time rules close no window,
// no lease ends, and one stream keeps the messages in order. If it fails, earlier output stays as it was.
func Replay(ctx context.Context, o Options) (err error) {
	p := o.Config.Pipelines[0]
	p.Window.Grace, p.Window.MaxAge, p.Window.Remember, p.Window.Idle = forever, forever, forever, 0
	s, err := open(o, "", broker.Options{LeaseScale: float64(forever / time.Hour)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	ctx, stop := s.watching(ctx)
	defer stop()
	if err := s.start(daemon.Options{Log: zap.NewNop(), Tuning: daemon.Tuning{MaxStreams: 1, Silence: forever}}); err != nil {
		return err
	}
	records, err := s.publish(ctx)
	if err != nil {
		return err
	}
	if records == 0 {
		return errors.New("the files hold no events")
	}
	if err := s.finish(ctx); err != nil {
		return err
	}
	if err := s.output.replace(p.Table.Name); err != nil {
		return err
	}
	if err := s.report(); err != nil {
		return err
	}
	if totals := s.daemon.Status().Pipelines[0].Totals; totals.Written == 0 && totals.Dead > 0 {
		return errors.New("no event could be nested; correct the config, or write one from the events with `nestd init`")
	}
	return nil
}

// session is the embedded services, a daemon on them, and their temporary files.
type session struct {
	Options
	temp     string
	output   *output
	cloud    *local.Cloud
	topics   topics
	places   *places
	coverage coverages

	daemon  *daemon.Daemon
	life    context.Context // the daemon's; its cause is the first failure of anything
	fail    context.CancelCauseFunc
	stopped chan struct{}
}

func open(o Options, addr string, pubsub broker.Options) (_ *session, err error) {
	s := &session{Options: o}
	s.life, s.fail = context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(err, s.close())
		}
	}()
	if s.output, err = openOutput(o.Out, o.Config.Pipelines, s.fail); err != nil {
		return nil, err
	}
	if s.temp, err = os.MkdirTemp("", "nestd-dev-"); err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a folder that can hold the events", err)
	}
	if s.places, err = newPlaces(s.temp); err != nil {
		return nil, err
	}
	pubsub.MaxBacklogBytes, pubsub.AnyName = 4<<20, true
	services := local.Options{Addr: addr, PubSub: pubsub, BigQuery: warehouse.Options{AnyDate: true, Sink: s.output}}
	s.cloud, err = local.Start(services)
	if err != nil && addr != "" {
		services.Addr = "" // the usual port is taken
		s.cloud, err = local.Start(services)
	}
	if err != nil {
		return nil, err
	}
	s.topics.broker = s.cloud.PubSub
	s.adjust(o.Config)
	return s, nil
}

// adjust moves a config's state to the temporary folder, and gives its pipelines their subscriptions.
func (s *session) adjust(cfg *config.Config) {
	const unlimited = 1 << 60 // a budget would close windows early
	cfg.State = filepath.Join(s.temp, "state")
	for _, p := range cfg.Pipelines {
		p.Budget = unlimited
		if err := s.topics.add(p.Subscription); err != nil {
			s.fail(err)
		}
	}
}

func (s *session) start(o daemon.Options) (err error) {
	o.Config = s.Config
	o.Endpoints = gcp.Endpoints{PubSub: s.cloud.GRPCAddr, BigQuery: s.cloud.RESTURL, Storage: s.cloud.GRPCAddr}
	o.Days = func(*proto.Layout, time.Time) proto.Days { return proto.AllDays }
	o.Coverage = s.coverage.of
	if s.daemon, err = daemon.Open(s.life, o); err != nil {
		return err
	}
	s.stopped = make(chan struct{})
	go func() {
		defer close(s.stopped)
		watched := make(chan struct{})
		go func() { defer close(watched); s.watch() }()
		s.fail(s.daemon.Run(s.life))
		<-watched
	}()
	return nil
}

// watch fails the session if the disk is nearly full or a problem lasts. A daemon would wait for an operator instead.
func (s *session) watch() {
	const patience = time.Minute
	for pause(s.life, 200*time.Millisecond) == nil {
		for _, p := range s.daemon.Status().Pipelines {
			if p.DiskLow {
				s.fail(fmt.Errorf("the disk of %s is nearly full; free some space, or set TMPDIR to a folder that can hold the events", filepath.Dir(s.temp)))
			}
			for _, problem := range p.Problems {
				if time.Since(problem.Since) > patience {
					s.fail(fmt.Errorf("%s: %s", problem.Activity, problem.Message))
				}
			}
		}
	}
}

// watching gives a context that also ends when the session fails.
func (s *session) watching(ctx context.Context) (context.Context, func() bool) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })
}

// publish sends the options' events to the first pipeline, and counts their records.
func (s *session) publish(ctx context.Context) (records int64, _ error) {
	if s.Events == nil {
		return 0, nil
	}
	first := s.Config.Pipelines[0]
	p := &publisher{broker: s.cloud.PubSub, topic: topicOf(first.Subscription), pipeline: s.daemon.Pipeline(first.Name), places: s.places, now: time.Now()}
	if err := p.run(ctx, s.Events); err != nil {
		return 0, err
	}
	return p.records, nil
}

func (s *session) report() error {
	return reporter{s.output, s.places, &s.coverage}.print(s.Report, s.daemon.Status().Pipelines)
}

// finish closes the topics, and writes all that was published to them.
func (s *session) finish(ctx context.Context) error {
	s.cloud.PubSub.StopPublishing()
	for !s.topics.drained(s.daemon.Status().Config) {
		if err := pause(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	return s.daemon.Flush(ctx)
}

func (s *session) close() (err error) {
	s.fail(nil)
	if s.stopped != nil {
		<-s.stopped
	}
	if s.cloud != nil {
		s.cloud.Close()
	}
	if s.places != nil {
		err = s.places.file.Close()
	}
	if s.output != nil {
		err = errors.Join(err, s.output.close())
	}
	return errors.Join(err, os.RemoveAll(s.temp))
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx)
}
