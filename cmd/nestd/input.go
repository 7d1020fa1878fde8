package main

import (
	"io"

	"github.com/spf13/cobra"

	"nestd/internal/files"
	"nestd/proto"
	"nestd/proto/spec"
)

// inputFlags settle what a file leaves open, for the commands that read files under a config.
type inputFlags struct {
	decimal      files.Mark
	parquetTimes files.Clock
}

func addInputFlags(cmd *cobra.Command) *inputFlags {
	f := &inputFlags{}
	cmd.Flags().Var(&f.decimal, "decimal", decimalUsage)
	cmd.Flags().Var(&f.parquetTimes, "parquet-times", "whether a Parquet file's times without a zone are in UTC or in the config's timezone")
	return f
}

const decimalUsage = "the decimal mark of a CSV file's numeric columns, if their numbers leave it open, as 1,234 does"

// options says how to read the files for a pipeline. It may add decimal marks to the pipeline's columns.
func (f *inputFlags) options(p *spec.Pipeline, paths []string, stdin io.Reader, stderr io.Writer) (files.Options, error) {
	options := files.Options{Stdin: stdin, Stderr: stderr, Pipeline: p, ParquetTimes: f.parquetTimes}
	err := files.DeclareMarks(p, paths, &options, f.decimal)
	return options, err
}

// prepare is options for a pipeline that has been laid out. It gives the layout that has the decimal marks.
func (f *inputFlags) prepare(layout *proto.Layout, paths []string, stdin io.Reader, stderr io.Writer) (*proto.Layout, files.Options, error) {
	options, err := f.options(layout.Pipeline, paths, stdin, stderr)
	if err != nil {
		return nil, options, err
	}
	layout, err = proto.NewLayout(layout.Pipeline, proto.Numbering{})
	return layout, options, err
}
