// Package control is what `nestd flush` and `nestd forget` say to a running daemon. They reach it through its state,
// so whoever may write the state may ask, and nobody else.
package control

import (
	"fmt"
	"strings"
	"time"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// Request asks for one of Flush and Forget.
type Request struct {
	Pipeline string        `json:"pipeline"` // "" flushes all
	Timeout  time.Duration `json:"timeout"`
	Flush    bool          `json:"flush,omitempty"`
	Forget   *Forget       `json:"forget,omitempty"`
}

// Forget asks to erase entities from one pipeline's store.
type Forget struct {
	// Subject is that of the asker's config. The store's must be the same, or the entities would not be found.
	Subject  string         `json:"subject"`
	Entities []proto.Entity `json:"entities"`
	DryRun   bool           `json:"dry_run"`
}

// Subject describes what gives an entity's values their meaning: the table, the key's columns, the time zone and the hash key.
func Subject(p *spec.Pipeline) string {
	var columns []string
	for _, f := range p.Key {
		columns = append(columns, strings.ToLower(f.Name)+" "+f.Type.String())
	}
	subject := fmt.Sprintf("table %s, key (%s), timezone %s", p.Table, strings.Join(columns, ", "), p.Zone)
	if p.Hash != nil {
		subject += ", hash key " + p.Hash.KeyID
	}
	return subject
}

// Reply is what became of a request.
type Reply struct {
	Error   string          `json:"error,omitempty"`
	Flushed []Flushed       `json:"flushed,omitempty"`
	Erased  window.Holdings `json:"erased"`
}

// Flushed is how much one pipeline's totals rose during a flush.
type Flushed struct {
	Pipeline string        `json:"pipeline"`
	Table    spec.Table    `json:"table"`
	Totals   window.Totals `json:"totals"`
}
