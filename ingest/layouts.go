package ingest

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

// savedConfig is what a store needs for its events to be written. It is a stored format.
type savedConfig struct {
	Pipeline  *spec.Pipeline  `json:"pipeline"`
	Numbering proto.Numbering `json:"numbering"`
}

const configMetadata = "config"

// SavedLayout gives the layout that a store was last run with, or nil if it never was.
func SavedLayout(store *window.Store) (*proto.Layout, error) {
	text, err := store.Metadata(configMetadata)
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

// layouts keeps the layout in force, and sees to it that each new one can read what the store holds.
type layouts struct {
	store   *window.Store
	batch   bool // Options.Batch
	inForce atomic.Pointer[proto.Layout]
}

func (ls *layouts) current() *proto.Layout { return ls.inForce.Load() }

// resume puts the first config in force. With nothing held, any config will do.
func (ls *layouts) resume(cfg *spec.Pipeline) error {
	saved, err := SavedLayout(ls.store)
	if err != nil {
		return err
	}
	var layout *proto.Layout
	switch held := ls.store.Stats().Held; {
	case saved == nil:
		layout, err = proto.NewLayout(cfg, proto.Numbering{})
	case held == 0:
		layout, err = ls.succeed(saved, cfg)
	default:
		layout, _, err = follow(saved, cfg, held)
		if _, retyped := errors.AsType[*proto.RetypeError](err); retyped {
			err = fmt.Errorf("%w; or write the %d events held with `nestd drain` first", err, held)
		}
	}
	if err != nil {
		return err
	}
	return ls.adopt(layout)
}

// succeed lays out a config for a store that holds no event. It forgets the written ids if they no longer apply.
func (ls *layouts) succeed(saved *proto.Layout, cfg *spec.Pipeline) (*proto.Layout, error) {
	next, err := proto.NewLayout(cfg, saved.Numbering())
	_, retyped := errors.AsType[*proto.RetypeError](err)
	switch {
	case err != nil && !retyped:
		return nil, err
	case !retyped && saved.KeepsIDs(next):
		return proto.NewLayout(cfg, next.Numbering().WithoutRetired())
	}
	if err := ls.store.Rows.ClearDedupeIndex(nil); err != nil {
		return nil, err
	}
	return proto.NewLayout(cfg, proto.Numbering{Version: saved.Numbering().Version, Mappings: saved.Numbering().Mappings})
}

// follow lays out a config so that it reads the events of the current one. regrouped says that it would put them
// in other windows or arrays, which is an error while any are held.
func follow(current *proto.Layout, cfg *spec.Pipeline, held int64) (next *proto.Layout, regrouped bool, err error) {
	next, err = proto.NewLayout(cfg, current.Numbering())
	if err != nil {
		return nil, false, err
	}
	setting := current.Regrouping(next)
	if setting != "" && held > 0 {
		return nil, true, &HeldError{"cannot change " + setting, held}
	}
	return next, setting != "", nil
}

func (ls *layouts) propose(cfg *spec.Pipeline) (layout *proto.Layout, reopen bool, err error) {
	current := ls.current()
	layout, regrouped, err := follow(current, cfg, ls.store.Stats().Held)
	return layout, regrouped || cfg.Subscription != current.Pipeline.Subscription, err
}

// adopt saves the layout before any event is mapped with it. Events of earlier layouts may still arrive, and stay readable.
func (ls *layouts) adopt(layout *proto.Layout) error {
	saved, err := json.Marshal(savedConfig{layout.Pipeline, layout.Numbering()})
	if err != nil {
		return err
	}
	r := rules(layout)
	r.Batch = ls.batch
	if err := ls.store.Configure(r, layout.NewComparer(), map[string][]byte{configMetadata: saved}); err != nil {
		return err
	}
	ls.inForce.Store(layout)
	return nil
}

func rules(layout *proto.Layout) window.Rules {
	w := layout.Pipeline.Window
	return window.Rules{
		Grace: w.Grace, Idle: w.Idle, MaxAge: w.MaxAge, MaxBytes: w.MaxBytes, MaxEvents: w.MaxEvents,
		Remember: w.Remember, DayEnd: layout.DayEnd,
	}
}
