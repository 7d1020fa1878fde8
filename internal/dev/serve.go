package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/admin"
	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/local/broker"
)

// Server is Options for a session that stays open to producers.
type Server struct {
	Options
	// File, if set, is what Config was read from. It is reloaded as by `nestd run`.
	File    *daemon.File
	Hangup  <-chan os.Signal
	Log     *zap.Logger
	Version string
}

// emulatorAddr is where Google's own emulator listens, and so where producers often look already.
const emulatorAddr = "127.0.0.1:8085"

// Serve runs under the config's own window rules until ctx ends, and then writes everything.
func (o Server) Serve(ctx context.Context) (err error) {
	s, err := open(o.Options, emulatorAddr, broker.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.close()) }()
	if o.File != nil {
		before := o.File.Adjust
		o.File.Adjust = func(cfg *config.Config) {
			if before != nil {
				before(cfg)
			}
			s.adjust(cfg)
		}
	}
	if err := s.start(daemon.Options{File: o.File, Hangup: o.Hangup, Poll: 500 * time.Millisecond, Log: o.Log}); err != nil {
		return err
	}
	page, err := o.listen(ctx)
	if err != nil {
		return err
	}
	defer page.Close()
	page.Watch(s.daemon.Status)
	serving, stop := s.watching(ctx)
	defer stop()
	if _, err := s.publish(serving); err != nil {
		return err
	}
	if err := s.invite(page.URL()); err != nil {
		return err
	}
	for pause(serving, 500*time.Millisecond) == nil {
		if err := s.output.replace(s.output.findings.tableNames()...); err != nil {
			return err
		}
	}
	if err := s.finish(s.life); err != nil {
		return err
	}
	if err := s.output.replace(s.output.findings.tableNames()...); err != nil {
		return err
	}
	fmt.Fprintln(s.Report)
	return s.report()
}

// listen keeps to loopback, whatever the config says, and takes the config's port if that is free.
func (o Server) listen(ctx context.Context) (*admin.Server, error) {
	_, port, _ := net.SplitHostPort(o.Config.Listen) // the config is valid
	if page, err := admin.Listen(ctx, "127.0.0.1:"+port, o.Version, o.Log); err == nil {
		return page, nil
	}
	return admin.Listen(ctx, "127.0.0.1:0", o.Version, o.Log)
}

// invite says how to publish, and when to expect rows.
func (s *session) invite(page string) error {
	layouts, err := daemon.Layouts(s.Config)
	if err != nil {
		return err
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Pub/Sub is open. For Google's client libraries:\n  export PUBSUB_EMULATOR_HOST=%s\n", s.cloud.GRPCAddr)
	for _, layout := range layouts {
		p, now := layout.Pipeline, time.Now()
		topic := topicOf(p.Subscription)
		fmt.Fprintf(&out, "\nTopic %s goes to %s. To publish an event:\n  %s\nFor it, %s.\n", topic, filepath.Join(s.Out, p.Table.Name),
			newSample(layout, now).curl(s.cloud.RESTURL+"/v1/"+topic+":publish"), daemon.FirstRow(layout, ingest.Status{}, now))
		if p.Window.Idle == 0 && p.Window.MaxAge > time.Minute {
			fmt.Fprintln(&out, "To see rows sooner, add `window: {idle: 5s}` to the pipeline; the config is reloaded when you save it.")
		}
	}
	fmt.Fprintf(&out, "\nThe status page is at %s\nCtrl-C writes everything and stops.\n", page)
	_, err = io.WriteString(s.Report, out.String())
	return err
}
