// Package dbt describes the tables and views of pipelines as a dbt sources file.
package dbt

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

type file struct {
	Version int       `yaml:"version"`
	Sources []*source `yaml:"sources"`
}

// source is a dataset.
type source struct {
	Name     string  `yaml:"name"`
	Database string  `yaml:"database"`
	Schema   string  `yaml:"schema"`
	Tables   []table `yaml:"tables"`
}

type table struct {
	Name        text      `yaml:"name"`
	Description text      `yaml:"description"`
	Config      *settings `yaml:"config,omitempty"`
	Columns     []column  `yaml:"columns,omitempty"`
}

type settings struct {
	LoadedAt  string    `yaml:"loaded_at_field"`
	Freshness freshness `yaml:"freshness"`
}

type freshness struct {
	WarnAfter  age  `yaml:"warn_after,flow"`
	ErrorAfter age  `yaml:"error_after,flow"`
	Filter     text `yaml:"filter"`
}

type age struct {
	Count  int    `yaml:"count"`
	Period string `yaml:"period"`
}

type column struct {
	Name        text   `yaml:"name"`
	Type        string `yaml:"data_type"`
	Description text   `yaml:"description,omitempty"`
}

// text may come from a user. dbt renders the file's values with Jinja, which must leave it as it is.
type text string

var jinjaOpening = regexp.MustCompile(`\{[{%#]+`)

func (t text) MarshalYAML() (any, error) {
	return jinjaOpening.ReplaceAllString(string(t), `{{ '$0' }}`), nil
}

// WriteSources writes a source for each dataset, with its pipelines' tables, views and dead letters.
func WriteSources(w io.Writer, layouts []*proto.Layout) error {
	f := file{Version: 2}
	for _, l := range layouts {
		tables, err := tablesOf(l)
		if err != nil {
			return err
		}
		s := f.source(l.Pipeline.Table)
		s.Tables = append(s.Tables, tables...)
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	if err := encoder.Encode(f); err != nil {
		return err
	}
	return encoder.Close()
}

var notInName = regexp.MustCompile(`\W`)

// source finds or adds the source of a table's dataset. Its name starts with the project if the dataset's is taken.
func (f *file) source(t spec.Table) *source {
	name := t.Dataset
	for _, s := range f.Sources {
		if s.Database == t.Project && s.Schema == t.Dataset {
			return s
		}
		if s.Name == t.Dataset {
			name = notInName.ReplaceAllString(t.Project, "_") + "_" + t.Dataset
		}
	}
	added := &source{Name: name, Database: t.Project, Schema: t.Dataset}
	f.Sources = append(f.Sources, added)
	return added
}

func tablesOf(l *proto.Layout) ([]table, error) {
	name := l.Pipeline.Table
	views, err := sql.Views(l, sql.Existing{})
	if err != nil {
		return nil, err
	}
	tables := []table{{
		Name:        text(name.Name),
		Description: text("The events of pipeline " + l.Pipeline.Name + ", nested by entity and day. Until compaction, an entity's day may be in several rows."),
		Config:      &settings{proto.WrittenColumn, freshnessOf(l)},
		Columns:     columnsOf(l, nil, l.Row),
	}}
	for _, view := range views {
		tables = append(tables, table{Name: text(view.Table.Name), Description: text(view.Description)})
	}
	return append(tables, table{
		Name:        text(name.With(spec.DeadSuffix).Name),
		Description: text("The events that " + name.Name + " could not take, each with the reason. Filter on " + proto.DeadTime.Name + "."),
	}), nil
}

// freshnessOf warns an hour after the longest time that a window holds an event, and fails at twice that.
func freshnessOf(l *proto.Layout) freshness {
	const day = 24 * time.Hour
	warn := l.Pipeline.Window.MaxAge + time.Hour
	minutes := func(d time.Duration) age { return age{int(d / time.Minute), "minute"} }
	// A row that was written lately holds events of a day that is older by up to the window, and by the time zone.
	return freshness{minutes(warn), minutes(2 * warn), text(sql.LastDays(l, int(3*warn/day)+2))}
}

func columnsOf(l *proto.Layout, path proto.ColumnPath, parent *proto.Column) (columns []column) {
	for _, c := range parent.Fields {
		inner := append(slices.Clip(path), c)
		description := c.Description
		if description == "" {
			description = describe(l, c)
		}
		columns = append(columns, column{text(inner.String()), c.TypeName(), text(description)})
		columns = append(columns, columnsOf(l, inner, c)...)
	}
	return columns
}

var ownColumns = map[string]string{
	proto.WrittenColumn: "When nestd sealed or compacted the row.",
	proto.ExtraColumn:   "The event's fields that no column took.",
	proto.ExtrasColumn:  "The leftover fields of events that joined no array.",
	proto.IDColumn:      "A hash of the event's id.",
	proto.TimeColumn:    "The time of the event, or of a group's first event.",
	proto.EndColumn:     "The time of the session's last event.",
}

// describe says what the config tells of a column that has no description.
func describe(l *proto.Layout, c *proto.Column) string {
	for _, level := range l.Levels() {
		for _, r := range level.Rollups {
			if r.Column == c {
				return "Rollup: " + string(r.Op) + " of " + r.Of.String() + "."
			}
		}
	}
	switch {
	case c == l.Day:
		return "The day of the row's events, in " + l.Pipeline.Zone + ". Filter on it."
	case ownColumns[c.Name] != "":
		return ownColumns[c.Name]
	case c.IsOwn():
		return "nestd uses it to merge rows."
	case c.Field == nil:
		return ""
	case c.Field.Expr != "":
		return "Computed: " + c.Field.Expr
	case len(c.Field.From) > 0 && !strings.EqualFold(c.Field.From[0].String(), c.Name):
		return "The field " + c.Field.From[0].String() + "."
	default:
		return ""
	}
}
