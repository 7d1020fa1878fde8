package daemon

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"nestd/ingest/fault"
	"nestd/internal/config"
	"nestd/proto"
	"nestd/proto/spec"
)

// change is what a new config means for the pipelines of a group.
type change struct {
	group   *group
	config  *config.Config
	adopted map[*Runner]*proto.Layout
	closed  []*Runner        // removed, or to be opened anew
	opened  []*spec.Pipeline // added, or to be opened anew
}

// reconfigure puts all of a config in force, or none of it.
func reconfigure(ctx context.Context, g *group, cfg *config.Config) error {
	c, err := planChange(g, cfg)
	if err != nil {
		return err
	}
	if err := checkTables(ctx, c.adopted); err != nil {
		return err
	}
	return c.apply(ctx)
}

func planChange(g *group, cfg *config.Config) (c change, refusal error) {
	c = change{group: g, config: cfg, adopted: map[*Runner]*proto.Layout{}, opened: slices.Clone(cfg.Pipelines)}
	for _, r := range g.runners {
		p := find(cfg, r.name())
		if p == nil {
			c.closed = append(c.closed, r)
			if err := refuseRemoval(r.name(), r.Store()); err != nil {
				return c, err
			}
			continue
		}
		layout, reopen, err := r.Propose(p)
		switch {
		case err != nil:
			return c, inPipeline(p.Name, err)
		case reopen:
			c.closed = append(c.closed, r)
			continue
		case !reflect.DeepEqual(p, r.Layout().Pipeline):
			c.adopted[r] = layout
		}
		c.opened = slices.DeleteFunc(c.opened, func(other *spec.Pipeline) bool { return other == p })
	}
	return c, nil
}

// checkTables refuses a column that the table already has with another type, if BigQuery answers in time.
func checkTables(ctx context.Context, layouts map[*Runner]*proto.Layout) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return each(slices.Collect(maps.Keys(layouts)), func(r *Runner) error {
		_, err := r.Tables.Rows().Check(ctx, layouts[r])
		if _, mismatch := errors.AsType[fault.Mismatch](err); mismatch {
			return inPipeline(r.name(), err)
		}
		return nil
	})
}

func (c change) apply(ctx context.Context) error {
	g := c.group
	// Events may have arrived since the plan was made, so it is checked again once none can.
	_ = each(c.closed, func(r *Runner) error { r.Stop(); return nil })
	_, err := planChange(g, c.config)
	err = errors.Join(err, closeAll(c.closed))
	var opened []*Runner
	if err == nil {
		opened, err = g.openAll(ctx, c.config, c.opened, false)
	}
	if err != nil {
		c.undo(ctx)
		return err
	}
	for r, layout := range c.adopted {
		if err := r.Adopt(layout); err != nil { // only a broken store fails
			g.fail(inPipeline(r.name(), err))
		}
	}
	c.install(c.config, opened)
	return nil
}

// undo opens again, as they were, the pipelines that the change has closed.
func (c change) undo(ctx context.Context) {
	g := c.group
	var pipelines []*spec.Pipeline
	for _, r := range c.closed {
		pipelines = append(pipelines, r.Layout().Pipeline)
	}
	opened, err := g.openAll(ctx, g.config, pipelines, false)
	if err != nil {
		g.fail(err)
	}
	c.install(g.config, opened)
}

// install gives the group a config, and starts the opened pipelines in place of the closed ones.
func (c change) install(cfg *config.Config, opened []*Runner) {
	g := c.group
	runners := slices.DeleteFunc(slices.Concat(g.runners, opened), func(r *Runner) bool { return slices.Contains(c.closed, r) })
	position := func(r *Runner) int { return slices.Index(cfg.Pipelines, find(cfg, r.name())) }
	slices.SortFunc(runners, func(a, b *Runner) int { return position(a) - position(b) })
	for _, r := range runners {
		r.Store().SetBudget(budget(cfg, find(cfg, r.name())))
	}
	g.mu.Lock()
	g.config, g.runners = cfg, runners
	g.mu.Unlock()
	if err := g.pulls.Retain(cfg.Pipelines); err != nil {
		g.fail(err)
	}
	g.start(opened)
}
