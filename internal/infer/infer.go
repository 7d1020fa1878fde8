// Package infer writes a config from sample events, and tries it on them with the real encoder.
package infer

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"nestd/internal/config"
	"nestd/internal/files"
	"nestd/proto/spec"
)

// Options are what the user has decided. Fields are named by their dotted paths.
type Options struct {
	Key       []string
	Time, ID  string
	DateOrder DateOrder
	Decimal   files.Mark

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

// design is a config in the making.
type design struct {
	Options
	pointIsDecimal   bool // so a comma in a number is for thousands
	sample           *sample
	root             *node
	columns          []*column // every column of an event, wherever it is stored
	nulls            []string
	time, id         *column // either may be nil
	key              []*column
	latest           []*column
	keyNote, keyHint string
	warnings         []string
}

// Config reads the sample and proposes a config for it.
func Config(reader *files.Reader, options Options) (*Result, error) {
	sample, err := takeSample(reader, options.Progress)
	if err != nil {
		return nil, err
	}
	defer sample.close()
	d := &design{Options: options, sample: sample, warnings: sample.warnings()}
	for _, step := range []func() error{d.survey, d.typeColumns, d.chooseTime, d.chooseLayout} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	text := d.render()
	loaded, err := config.Parse("the proposed config", text, nil)
	if err != nil {
		return nil, err
	}
	outcome, err := d.prove(loaded.Pipelines[0])
	if err != nil {
		return nil, err
	}
	d.warnOfNearMisses()
	return &Result{YAML: text, Choices: d.choices(), Warnings: d.warnings, Outcome: outcome}, nil
}

func (d *design) warn(text string) { d.warnings = append(d.warnings, text) }

func (d *design) choices() []string {
	time, id := string(spec.PublishTime), "none; each message counts as an event of its own"
	if d.time != nil {
		time = d.time.label()
	}
	if d.id != nil {
		id = d.id.label()
	}
	choices := []string{"time:   " + time, "id:     " + id, "key:    " + labels(d.key), "latest: " + labels(d.latest)}
	if d.keyHint != "" {
		choices = append(choices, d.keyHint)
	}
	return choices
}

func labels(columns []*column) string {
	const most = 8
	if len(columns) == 0 {
		return "none"
	}
	var names []string
	for _, c := range columns[:min(len(columns), most)] {
		names = append(names, c.label())
	}
	text := strings.Join(names, ", ")
	if len(columns) > most {
		text += fmt.Sprintf(" and %d more", len(columns)-most)
	}
	return text
}

// count writes a number of things, such as "1 event" or "1,250 events".
func count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return humanize.Comma(int64(n)) + " " + thing
}
