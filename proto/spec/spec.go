// Package spec describes a pipeline as plain data, with every default filled in. Package config makes it from YAML.
package spec

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Pipeline is one subscription and its table. State directories hold it as JSON, so its tags are a stored format.
type Pipeline struct {
	Name         string    `json:"name"`
	Subscription string    `json:"subscription"` // the full resource name
	Table        Table     `json:"table"`
	ID           []Path    `json:"id,omitempty"` // empty: the message id and the position in the message
	Time         Field     `json:"time"`         // an unnamed TIMESTAMP, or with TimeOfDay a DATE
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

	Schema        *Schema  `json:"schema,omitempty"`      // of messages whose topic has none
	Events        []string `json:"events,omitempty"`      // the keys that lead to an envelope's list
	TimeOfDay     *Field   `json:"time_of_day,omitempty"` // an unnamed TIME, added to Time
	Order         []Path   `json:"order,omitempty"`       // breaks ties of time
	Hash          *Hash    `json:"hash,omitempty"`
	DropReusedIDs bool     `json:"drop_reused_ids,omitempty"`

	Variables Variables `json:"-"`
}

// Schema is an Avro or Protobuf definition that the config names.
type Schema struct {
	File    string            `json:"file"`
	Message string            `json:"message,omitempty"`
	Files   map[string]string `json:"files"` // the text of File, and of the files that it imports, by name
}

// Hash lists the values to replace by their HMAC. A saved pipeline has no Key, and so cannot map events.
type Hash struct {
	Paths []Path `json:"paths"`
	Key   []byte `json:"-"`
	KeyID string `json:"key_id"` // tells keys apart without revealing them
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
	DeadSuffix     = "_dead"
	FlatSuffix     = "_flat"
	UnnestedSuffix = "_unnested"
	DailySuffix    = "_daily"
	SummarySuffix  = "_summary"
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

// Equal reports whether two paths are spelled alike.
func (p Path) Equal(q Path) bool { return p.Meta == q.Meta && slices.Equal(p.Keys, q.Keys) }

// Under reports whether p leads to the value at q or into it, ignoring case as look-ups do.
func (p Path) Under(q Path) bool {
	return p.Meta == q.Meta && len(p.Keys) >= len(q.Keys) && slices.EqualFunc(p.Keys[:len(q.Keys)], q.Keys, strings.EqualFold)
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
	Forever       bool          `json:"forever,omitempty"` // the config says never, rather than nothing
}

// Summary asks for a materialized view of the rollups by day and these key columns.
type Summary struct {
	By []string `json:"by"`
}
