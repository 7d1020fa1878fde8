package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"nestd/examples"
	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/dev"
	"nestd/internal/files"
	"nestd/internal/infer"
	"nestd/proto/spec"
)

type devFlags struct {
	file     *daemon.File
	pipeline *string
	out      string
	serve    bool
	input    *inputFlags
}

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev [flags] [FILE...]",
		Short: "Try nestd on this machine, with no account",
		Long: "Dev runs the daemon on an embedded Pub/Sub and BigQuery, and lands the rows as Parquet.\n" +
			"It nests the files' events, or generated taxi trips if there are no files, and shows what that saves.\n" +
			"The output replaces that of an earlier run for the same table.",
		Example: "  nestd dev\n  nestd dev --config nestd.yaml events.jsonl.gz\n  nestd dev --config nestd.yaml --serve",
	}
	f := devFlags{file: configFlag(cmd), pipeline: pipelineFlag(cmd), input: addInputFlags(cmd)}
	cmd.Flags().StringVarP(&f.out, "out", "o", "nestd-out", "the `folder` for the Parquet files")
	cmd.Flags().BoolVar(&f.serve, "serve", false, "keep the topics open to producers, until Ctrl-C")
	cmd.RunE = f.run
	return cmd
}

func (f *devFlags) run(cmd *cobra.Command, paths []string) (err error) {
	o := dev.Options{Out: f.out, Report: cmd.OutOrStdout()}
	if f.out == "" {
		return errors.New("--out is empty; give a folder")
	}
	if o.Config, err = f.config(cmd, paths); err != nil {
		return err
	}
	switch {
	case len(paths) > 0:
		options, err := f.input.options(o.Config.Pipelines[0], paths, interruptibleStdin(cmd, paths), cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		if o.Events, err = files.Open(paths, options); err != nil {
			return err
		}
	case !f.serve:
		o.Events = dev.Trips()
		fmt.Fprint(o.Report, "Nesting a day of generated taxi trips, since no file was given.\n\n")
	}
	if !f.serve {
		return dev.Replay(cmd.Context(), o)
	}
	hangup := make(chan os.Signal, 1)
	server := dev.Server{Options: o, Hangup: hangup, Log: newLog(cmd.ErrOrStderr()), Version: buildVersion()}
	if f.file.Path != "" {
		server.File = f.file
	} else {
		o.Config.Pipelines[0].Window.Idle = 5 * time.Second // there is no file to say so in
	}
	signal.Notify(hangup, syscall.SIGHUP)
	defer signal.Stop(hangup)
	return server.Serve(cmd.Context())
}

// config is the file's, or else the one that `nestd init` proposes, or else the taxi example.
func (f *devFlags) config(cmd *cobra.Command, paths []string) (*config.Config, error) {
	switch {
	case f.file.Path == "" && *f.pipeline != "":
		return nil, errors.New("--pipeline needs --config")
	case f.file.Path == "" && len(paths) == 0:
		return config.Parse("examples/taxi.yaml", examples.Taxi, nil)
	case f.file.Path == "":
		return f.propose(cmd, paths)
	}
	f.file.Env = func(name string) (string, bool) {
		if name == "K_SERVICE" || name == "CLOUD_RUN_WORKER_POOL" { // they forbid a state directory, and dev uses its own
			return "", false
		}
		return os.LookupEnv(name)
	}
	var cfg *config.Config
	var err error
	if f.serve && len(paths) == 0 {
		cfg, _, err = loadLayouts(f.file, *f.pipeline)
	} else {
		cfg, _, err = loadLayout(f.file, *f.pipeline)
	}
	if err == nil && *f.pipeline != "" {
		f.file.Adjust = func(cfg *config.Config) {
			cfg.Pipelines = slices.DeleteFunc(cfg.Pipelines, func(p *spec.Pipeline) bool { return p.Name != *f.pipeline })
		}
		f.file.Adjust(cfg)
	}
	return cfg, err
}

func (f *devFlags) propose(cmd *cobra.Command, paths []string) (*config.Config, error) {
	const fix = "write a config with `nestd init FILE > nestd.yaml`, and give it with --config"
	for _, path := range paths {
		if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() && !info.IsDir() {
			return nil, fmt.Errorf("a pipe cannot be read both to propose a config and to use it; %s", fix)
		}
	}
	reader, err := files.Open(paths, files.Options{})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	result, err := infer.Config(cmd.Context(), reader, infer.Options{KeyOptional: true, Decimal: f.input.decimal, Now: time.Now(), Progress: cmd.ErrOrStderr()})
	if err != nil {
		return nil, fmt.Errorf("no config was given, and none can be proposed: %w\nWith the flags it names, %s", err, fix)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "No --config, so this is the one that `nestd init` proposes:\n  %s\n\n",
		strings.Join(slices.Concat(result.Choices, result.Warnings), "\n  "))
	return config.Parse("the proposed config", result.YAML, nil)
}
