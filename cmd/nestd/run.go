package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"nestd/internal/admin"
	"nestd/internal/daemon"
	"nestd/internal/gcp"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: "Run the daemon. It reloads the config when the file's content changes and on SIGHUP,\n" +
			"and stops within ten seconds of SIGTERM. The config's listen address serves a status page,\n" +
			"/metrics, /health and /ready.",
		Example: "  nestd run --config nestd.yaml",
		Args:    cobra.NoArgs,
	}
	o := daemon.Options{File: configFlag(cmd)}
	cmd.Flags().DurationVar(&o.Poll, "poll", time.Second, "how often to read the config file for changes; with 0, only on SIGHUP")
	showRefusalsFlag(cmd, &o.ShowRefusals)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.Poll < 0 {
			return errors.New("--poll takes a duration such as 30s, or 0")
		}
		o.Endpoints, o.Log = gcp.FromEnv(), newLog(cmd.ErrOrStderr())
		if err := run(cmd.Context(), o); err != nil {
			o.Log.Error(err.Error())
			return errLogged
		}
		return nil
	}
	return cmd
}

// run returns within ten seconds of ctx's end, even if a disk or the config file does not answer.
func run(ctx context.Context, o daemon.Options) error {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	o.Hangup = hangup
	loaded, done := make(chan struct{}), make(chan error, 1)
	go func() {
		var err error
		if o.Config, err = loadConfig(o.File); err == nil {
			close(loaded)
			err = serve(ctx, o)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case <-loaded:
	default:
		return nil // nothing has started
	}
	// Whatever was acked is safe at any moment, so a disk that does not answer is no reason to be killed.
	const stopWithin = 9700 * time.Millisecond
	select {
	case err := <-done:
		return err
	case <-time.After(stopWithin):
		o.Log.Warn("stopping without waiting any longer for the disk")
		return nil
	}
}

func serve(ctx context.Context, o daemon.Options) error {
	server, err := admin.Listen(ctx, o.Config.Listen, buildVersion(), o.Log)
	if err != nil {
		return err
	}
	defer server.Close()
	d, err := daemon.Open(ctx, o)
	if err != nil {
		return err
	}
	server.Watch(d.Status)
	return d.Run(ctx)
}
