package proto

import (
	"slices"

	"nestd/proto/spec"
)

// maxMappings is how many versions of a config are remembered. A repeat of an event that is older than all of them
// is still found if columns were only added since; otherwise it is a dead letter.
const maxMappings = 16

// Mapping is how one version of a config encoded events. This is a stored format.
type Mapping struct {
	Version  int            `json:"version"`
	Pipeline *spec.Pipeline `json:"pipeline"` // only what decides the encoding
	Columns  []*Column      `json:"columns"`
}

// withMapping adds a version's mapping to the earlier ones.
func withMapping(earlier []Mapping, p *spec.Pipeline, version int, columns []*Column) []Mapping {
	pipeline := mappingOf(p)
	pipeline.Zone, pipeline.Day = p.Zone, p.Day
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(m Mapping) bool { return m.Version == version })
	return append(earlier[max(0, len(earlier)+1-maxMappings):], Mapping{version, pipeline, columns})
}

// history lays out earlier versions of a config again, when they are first needed.
type history struct {
	current *Layout
	layouts map[int]*Layout
}

// at returns nil for a version that is not remembered.
func (h *history) at(version int) *Layout {
	if layout, known := h.layouts[version]; known {
		return layout
	}
	i := slices.IndexFunc(h.current.mappings, func(m Mapping) bool { return m.Version == version })
	if i < 0 {
		return nil
	}
	m := h.current.mappings[i]
	layout, err := NewLayout(m.Pipeline, Numbering{Version: version, Mapping: mappingHash(m.Pipeline), Columns: m.Columns, Mappings: []Mapping{m}})
	if err != nil { // it was laid out once, so only another release or a lost time zone can refuse it
		layout = nil
	}
	h.layouts[version] = layout
	return layout
}
