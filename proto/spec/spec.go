// Package spec describes a pipeline as plain data, with every default filled in. Package config makes it from YAML.
package spec

import (
	"fmt"
	"strings"
	"time"

	"nestd/proto/value"
)

// Pipeline is one subscription and its table. State directories hold it as JSON, so its tags are a stored format.
type Pipeline struct {
	Name         string    `json:"name"`
	Subscription string    `json:"subscription"` // the full resource name
	Table        Table     `json:"table"`
	ID           []Path    `json:"id,omitempty"` // empty: the message id and the position in the message
	Time         Field     `json:"time"`         // an unnamed TIMESTAMP
	Zone         string    `json:"zone"`         // an IANA name
	Day          string    `json:"day"`
	Key          []*Field  `json:"key"`
	Latest       []*Field  `json:"latest,omitempty"`
	Arrays       []*Array  `json:"arrays,omitempty"`
	Rollups      []Rollup  `json:"rollups,omitempty"`
	Ignore       []Path    `json:"ignore,omitempty"`
	Skip         Match     `json:"skip,omitempty"`
	Nulls        []string  `json:"nulls,omitempty"`
	Window       Window    `json:"window"`
	ClusterBy    []string  `json:"cluster_by,omitempty"`
	Partition    Partition `json:"partition"`
	Summary      *Summary  `json:"summary,omitempty"`
	Budget       int64     `json:"budget,omitempty"` // bytes; 0: a share of the disk or of memory
}

// Location loads the pipeline's time zone.
func (p *Pipeline) Location() (*time.Location, error) {
	zone, err := time.LoadLocation(p.Zone)
	// Local and the lower-case files of a zoneinfo folder, such as localtime, differ from machine to machine.
	if err != nil || p.Zone == "Local" || p.Zone == strings.ToLower(p.Zone) {
		return nil, fmt.Errorf("%.80q is not a time zone; use UTC or an IANA name, with its capitals, such as America/Chicago", p.Zone)
	}
	return zone, nil
}

// Table names a BigQuery table.
type Table struct {
	Project string `json:"project"`
	Dataset string `json:"dataset"`
	Name    string `json:"name"`
}

// Suffixes of the tables and views that go with a pipeline's table.
const (
	DeadSuffix    = "_dead"
	FlatSuffix    = "_flat"
	DailySuffix   = "_daily"
	SummarySuffix = "_summary"
)

func (t Table) String() string { return t.Project + "." + t.Dataset + "." + t.Name }

// With names the table's companion that has this suffix.
func (t Table) With(suffix string) Table {
	t.Name += suffix
	return t
}

// Path leads to a value: through an event's keys, or, if Meta is set, to something of its message.
type Path struct {
	Meta Meta     `json:"meta,omitempty"`
	Keys []string `json:"keys,omitempty"` // for Attribute, the attribute's name alone
}

// Meta is a part of a message other than its data.
type Meta string

// The parts of a message that a path can name.
const (
	MessageID   Meta = "@message_id"
	PublishTime Meta = "@publish_time"
	Attribute   Meta = "@attributes"
)

func (p Path) String() string {
	if p.Meta == "" {
		return strings.Join(p.Keys, ".")
	}
	return strings.Join(append([]string{string(p.Meta)}, p.Keys...), ".")
}

// Field is a column. It is one of:
//   - a scalar, or with Repeated an ARRAY of scalars: Type is set, and From defaults to the name;
//   - a STRUCT that groups fields of the enclosing object: Fields is set and From is empty;
//   - a STRUCT with From set: its fields' paths start at that object, or with Repeated at each object of that list.
type Field struct {
	Name     string     `json:"name,omitempty"`
	Type     value.Type `json:"type,omitempty"`
	Repeated bool       `json:"repeated,omitempty"`
	From     []Path     `json:"from,omitempty"` // from, then each of also
	Format   string     `json:"format,omitempty"`
	Unit     string     `json:"unit,omitempty"`
	Required bool       `json:"required,omitempty"`
	Fields   []*Field   `json:"fields,omitempty"`
}

// Array is a repeated STRUCT column with an element for each event that matches When.
type Array struct {
	Name   string   `json:"name"`
	When   Match    `json:"when,omitempty"`
	Fields []*Field `json:"fields"`
}

// Match holds if all of its conditions do. Conditions are sorted by path and their values sorted,
// so equal matches are deeply equal.
type Match []Condition

// Condition compares a value's text with each of Values; AnyValue matches whatever is not NULL.
type Condition struct {
	Path   Path     `json:"path"`
	Values []string `json:"values"`
}

// AnyValue stands in a Condition for every value but NULL.
const AnyValue = "*"

// Rollup is a top-level total over a row's elements.
type Rollup struct {
	Name string   `json:"name"`
	Op   Op       `json:"op"`
	Of   []string `json:"of"` // column names, from an array down
}

// Op is what a Rollup computes.
type Op string

// Count counts an array's elements or a column's non-NULL values. The others are NULL when there is no value.
const (
	Count Op = "count"
	Sum   Op = "sum"
	Min   Op = "min"
	Max   Op = "max"
)

// Window says when windows close. A zero Idle or MaxEvents is off.
type Window struct {
	Grace     time.Duration `json:"grace"`
	Idle      time.Duration `json:"idle,omitempty"`
	MaxAge    time.Duration `json:"max_age"`
	MaxBytes  int           `json:"max_bytes"`
	MaxEvents int           `json:"max_events,omitempty"`
	Remember  time.Duration `json:"remember"`
}

// Partition holds the table's partition options. A zero Expire is never.
type Partition struct {
	RequireFilter bool          `json:"require_filter"`
	Expire        time.Duration `json:"expire,omitempty"`
}

// Summary asks for a materialized view of the rollups by day and these key columns.
type Summary struct {
	By []string `json:"by"`
}
