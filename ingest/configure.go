package ingest

import (
	"encoding/json"
	"errors"
	"fmt"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// savedConfig is what a store needs for its events to be written. It is a stored format.
type savedConfig struct {
	Pipeline  *spec.Pipeline  `json:"pipeline"`
	Numbering proto.Numbering `json:"numbering"`
}

const configNote = "config"

// SavedLayout gives the layout that a store was last run with, or nil if it never was.
func SavedLayout(store *window.Store) (*proto.Layout, error) {
	text, err := store.Metadata(configNote)
	if text == nil {
		return nil, err
	}
	var saved savedConfig
	if err := json.Unmarshal(text, &saved); err != nil {
		return nil, fmt.Errorf("reading the config saved in the state: %w", err)
	}
	return proto.NewLayout(saved.Pipeline, saved.Numbering)
}

// HeldError refuses a change that the events still held could not follow.
type HeldError struct {
	Change string
	Held   int64
}

func (e *HeldError) Error() string {
	return fmt.Sprintf("%s while %d events are held; undo the change, or stop nestd and write them with `nestd drain` first", e.Change, e.Held)
}

// resume lays out a config so that it reads what the store holds. With nothing held, any config will do.
func (p *Pipeline) resume(cfg *spec.Pipeline) (*proto.Layout, error) {
	saved, err := SavedLayout(p.store)
	if err != nil {
		return nil, err
	} else if saved == nil {
		return proto.NewLayout(cfg, proto.Numbering{})
	}
	held := p.store.Stats().Held
	layout, regrouped, err := follow(saved, cfg, held)
	switch _, retyped := errors.AsType[*proto.RetypeError](err); {
	case held > 0 && retyped:
		return nil, fmt.Errorf("%w; or write the %d events held with `nestd drain` first", err, held)
	case held > 0 || err != nil && !retyped:
		return layout, err
	case retyped || regrouped:
		if err := p.store.Rows.ClearDedupeIndex(nil); err != nil {
			return nil, err
		}
		return proto.NewLayout(cfg, proto.Numbering{Version: saved.Numbering().Version})
	default:
		return proto.NewLayout(cfg, layout.Numbering().WithoutRetired())
	}
}

func follow(current *proto.Layout, cfg *spec.Pipeline, held int64) (next *proto.Layout, regrouped bool, err error) {
	if next, err = proto.NewLayout(cfg, current.Numbering()); err != nil {
		return nil, false, err
	}
	setting := current.Regrouping(next)
	if setting != "" && held > 0 {
		return nil, true, &HeldError{"cannot change " + setting, held}
	}
	return next, setting != "", nil
}

// Propose checks a new config. Its layout can be given to Adopt, unless the pipeline has to be opened anew for it.
func (p *Pipeline) Propose(cfg *spec.Pipeline) (layout *proto.Layout, reopen bool, err error) {
	layout, regrouped, err := follow(p.Layout(), cfg, p.store.Stats().Held)
	return layout, regrouped || cfg.Subscription != p.Layout().Pipeline.Subscription, err
}

// Adopt puts a proposed layout in force, for open windows too.
func (p *Pipeline) Adopt(layout *proto.Layout) error {
	if err := p.adopt(layout); err != nil {
		return err
	}
	for _, d := range []*destination{p.rows, p.letters} {
		d.noteChange()
		d.lanes[0].nudge()
	}
	return nil
}

// adopt saves the layout before any event is encoded with it.
func (p *Pipeline) adopt(layout *proto.Layout) error {
	signal(p.intake.wanted)
	p.intake.Lock()
	defer p.intake.Unlock()
	saved, err := json.Marshal(savedConfig{layout.Pipeline, layout.Numbering()})
	if err != nil {
		return err
	}
	if err := p.store.Configure(rules(layout), layout.NewFolder(), map[string][]byte{configNote: saved}); err != nil {
		return err
	}
	p.intake.encoder = layout.NewMapper()
	p.intake.encoder.Unmapped = &p.unmapped
	p.layout.Store(layout)
	return nil
}

func rules(layout *proto.Layout) window.Rules {
	w := layout.Pipeline.Window
	return window.Rules{
		Grace: w.Grace, Idle: w.Idle, MaxAge: w.MaxAge, MaxBytes: w.MaxBytes, MaxEvents: w.MaxEvents,
		Remember: w.Remember, DayEnd: layout.DayEnd,
	}
}
