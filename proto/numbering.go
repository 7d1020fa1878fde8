package proto

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/spec"
)

// Numbering records the field numbers that events were encoded with. A state directory keeps it, so that
// held bytes mean the same after columns are added, moved or removed. The zero Numbering is that of no events.
type Numbering struct {
	Version int       `json:"version"` // rises whenever events would encode differently
	Mapping uint64    `json:"mapping"` // a hash of the config that decides how they encode
	Columns []*Column `json:"columns"`
	// Mappings are those of the last versions, for the events and fingerprints that they left behind.
	Mappings []Mapping `json:"mappings,omitempty"`
}

// Numbering is what a later NewLayout needs to read the events that this layout encodes.
func (l *Layout) Numbering() Numbering {
	return Numbering{Version: l.version, Mapping: l.mapping, Columns: l.Row.Fields, Mappings: l.mappings}
}

// mappingOf gives the settings that decide how an event is encoded.
func mappingOf(p *spec.Pipeline) *spec.Pipeline {
	return &spec.Pipeline{
		ID: p.ID, Time: p.Time, Key: p.Key, Latest: p.Latest, Arrays: p.Arrays, Ignore: p.Ignore, Nulls: p.Nulls,
		TimeOfDay: p.TimeOfDay, Order: p.Order, Hash: p.Hash,
	}
}

// mappingHash is a stored format. A setting that is not used must add nothing to it.
func mappingHash(p *spec.Pipeline) uint64 {
	mapping, _ := json.Marshal(mappingOf(p)) // plain data cannot fail
	return xxh3.Hash(mapping)
}

// WithoutRetired forgets the columns that the config no longer has. That is safe only while no event is held.
func (n Numbering) WithoutRetired() Numbering {
	n.Columns = withoutRetired(n.Columns)
	return n
}

func withoutRetired(columns []*Column) (kept []*Column) {
	for _, c := range columns {
		if !c.Retired {
			live := *c
			live.Fields = withoutRetired(c.Fields)
			kept = append(kept, &live)
		}
	}
	return kept
}

// RetypeError says that a config gives a column another type than it had.
type RetypeError struct{ Column, From, To string }

func (e *RetypeError) Error() string {
	return fmt.Sprintf("column %s was %s and cannot become %s; keep its type, or add a column under a new name", e.Column, e.From, e.To)
}

func (c *Column) pathOf(child *Column) string {
	if c.path == "" {
		return child.Name
	}
	return c.path + "." + child.Name
}

// number gives c's fields the numbers that they had in before, and new ones to the others.
func (c *Column) number(before []*Column, version int) error {
	current := make(map[string]*Column, len(c.Fields))
	for _, f := range c.Fields {
		current[strings.ToLower(f.Name)] = f
	}
	var highest protowire.Number
	earlier := map[*Column][]*Column{}
	for _, old := range before {
		f := current[strings.ToLower(old.Name)]
		if f == nil {
			f = c.add(&Column{Name: old.Name, Type: old.Type, Repeated: old.Repeated, Retired: true})
		}
		if f.TypeName() != old.TypeName() {
			return &RetypeError{c.pathOf(f), old.TypeName(), f.TypeName()}
		}
		f.Number, f.Since, earlier[f] = old.Number, old.Since, old.Fields
		highest = max(highest, old.Number)
	}
	for _, f := range c.Fields {
		if f.Number == 0 {
			highest++
			f.Number, f.Since = highest, version
		}
	}
	c.byNumber = make([]*Column, highest+1)
	for _, f := range c.Fields {
		f.setNumber(f.Number)
		c.byNumber[f.Number], f.path = f, c.pathOf(f)
		if err := f.number(earlier[f], version); err != nil {
			return err
		}
	}
	return nil
}
