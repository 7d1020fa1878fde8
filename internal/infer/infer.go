// Package infer writes a config from sample events or a schema, and tries it on the sample with the daemon's own code.
package infer

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"

	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/internal/files"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// none, as a flag's value, turns off what init would otherwise choose.
const none = "none"

// Options are what the user has decided. Fields are named by their dotted paths.
type Options struct {
	Key                 []string
	Time, TimeOfDay, ID string
	Events              string
	TimeFormat          string
	Zone                string
	DateOrder           DateOrder
	Decimal             files.Mark
	Schema              *Schema

	// KeyOptional accepts a sample in which no field names an entity.
	KeyOptional bool
	// AskOrder settles the order of a field's dates when nothing else does. It may be nil.
	AskOrder func(field, example string) (DateOrder, error)
	Now      time.Time
	Progress io.Writer // takes a progress bar, if it is a terminal
}

// Result is a config and what it made of the sample.
type Result struct {
	YAML     []byte
	Choices  []string // lines that say what was chosen
	Warnings []string
	Outcome
}

// warnings collects what the user should check.
type warnings []string

func (w *warnings) add(format string, args ...any) { *w = append(*w, fmt.Sprintf(format, args...)) }

// Config proposes a config for the sample, and tries it. With a schema, reader may be nil.
func Config(ctx context.Context, reader *files.Reader, options Options) (*Result, error) {
	d, err := options.dialect()
	if err != nil {
		return nil, err
	}
	events, err := takeSample(ctx, reader, options.Progress, options.Schema.decoder())
	if err != nil {
		return nil, err
	}
	defer events.spool.Discard()
	var w warnings
	p, err := propose(ctx, events, &options, d, reader != nil, &w)
	if err != nil {
		return nil, err
	}
	result := &Result{YAML: p.render(), Choices: p.choices()}
	cfg, err := config.Parse("the proposed config", result.YAML, nil)
	if err != nil {
		return nil, err
	}
	layouts, err := daemon.Layouts(cfg) // as `nestd check` does
	if err != nil {
		return nil, err
	}
	if reader != nil {
		result.Outcome, err = try(ctx, layouts[0], events, p, &w)
	}
	result.Warnings = w
	return result, err
}

func (o *Options) dialect() (*dialect, error) {
	if o.Zone == "" {
		o.Zone = "UTC"
	}
	zone, err := (&spec.Pipeline{Zone: o.Zone}).Location()
	if err != nil {
		return nil, fmt.Errorf("--timezone: %w", err)
	}
	if err := (value.Spec{Type: value.Timestamp, Format: o.TimeFormat}).Check(); err != nil {
		return nil, fmt.Errorf("--time-format: %w", err)
	}
	return &dialect{zone, o.TimeFormat}, nil
}

// count writes a number of things, such as "1 event" or "1,250 events".
func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(int64(n)) + " " + thing
}
