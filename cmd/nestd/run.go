package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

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
	file := configFlag(cmd)
	var showRefusals bool
	showRefusalsFlag(cmd, &showRefusals)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log := newLog(cmd.ErrOrStderr())
		if err := run(cmd.Context(), file, showRefusals, log); err != nil {
			log.Error(err.Error())
			return errLogged
		}
		return nil
	}
	return cmd
}

func run(ctx context.Context, file *daemon.File, showRefusals bool, log *zap.Logger) error {
	hangup := make(chan os.Signal, 1)
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	cfg, err := loadConfig(file)
	if err != nil {
		return err
	}
	server, err := admin.Listen(ctx, cfg.Listen, buildVersion(), log)
	if err != nil {
		return err
	}
	defer server.Close()
	done := make(chan error, 1)
	go func() {
		d, err := daemon.Open(ctx, daemon.Options{Config: cfg, File: file, Hangup: hangup, Endpoints: gcp.FromEnv(), Log: log, ShowRefusals: showRefusals})
		if err == nil {
			server.Watch(d.Status)
			err = d.Run(ctx)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	// Whatever was acked is safe at any moment, so a disk that does not answer is no reason to be killed.
	const lastMoment = 9700 * time.Millisecond
	select {
	case err := <-done:
		return err
	case <-time.After(lastMoment):
		log.Warn("stopping without waiting any longer for the disk")
		return nil
	}
}
