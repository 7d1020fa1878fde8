package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/proto"
)

// configFlag adds --config to a command.
func configFlag(cmd *cobra.Command) *daemon.File {
	file := &daemon.File{}
	cmd.Flags().StringVarP(&file.Path, "config", "c", os.Getenv("NESTD_CONFIG"), "the config `file`; NESTD_CONFIG is the default")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml") // the flag exists
	return file
}

// pipelineFlag adds --pipeline to a command.
func pipelineFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("pipeline", "p", "", "only the pipeline of this `name`")
}

// showRefusalsFlag adds --show-refusals to a command.
func showRefusalsFlag(cmd *cobra.Command, show *bool) {
	cmd.Flags().BoolVar(show, "show-refusals", false, "show BigQuery's reason when it refuses an append without blaming a row; the reason may quote an event")
}

func loadConfig(file *daemon.File) (*config.Config, error) {
	if file.Path == "" {
		return nil, errors.New("no config; give --config FILE, or write one from sample events with `nestd init`")
	}
	return file.Load()
}

// loadLayouts gives the layout of the pipeline named, or of all if none is.
func loadLayouts(file *daemon.File, pipeline string) (*config.Config, []*proto.Layout, error) {
	cfg, err := loadConfig(file)
	if err != nil {
		return nil, nil, err
	}
	layouts, err := daemon.Layouts(cfg)
	if err != nil || pipeline == "" {
		return cfg, layouts, err
	}
	layouts = slices.DeleteFunc(layouts, func(l *proto.Layout) bool { return l.Pipeline.Name != pipeline })
	if len(layouts) == 0 {
		return nil, nil, fmt.Errorf("%s has no pipeline %s; it has %s", file.Path, pipeline, pipelineNames(cfg))
	}
	return cfg, layouts, nil
}

// loadLayout is loadLayouts for a command that works on one pipeline.
func loadLayout(file *daemon.File, pipeline string) (*config.Config, *proto.Layout, error) {
	cfg, layouts, err := loadLayouts(file, pipeline)
	if err != nil {
		return nil, nil, err
	} else if len(layouts) > 1 {
		return nil, nil, fmt.Errorf("%s has several pipelines; choose one of %s with --pipeline", file.Path, pipelineNames(cfg))
	}
	return cfg, layouts[0], nil
}

func pipelineNames(cfg *config.Config) string {
	var names []string
	for _, p := range cfg.Pipelines {
		names = append(names, p.Name)
	}
	return strings.Join(names, ", ")
}
