package daemon

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"go.uber.org/zap"

	"nestd/ingest/fault"
	"nestd/internal/config"
	"nestd/proto"
	"nestd/proto/spec"
)

// follow reloads the config file if it has changed, or regardless.
func (d *Daemon) follow(ctx context.Context, regardless bool) {
	if d.options.File == nil || !regardless && !d.options.File.changed() {
		return
	}
	cfg, err := d.options.File.Load()
	if err == nil {
		err = d.apply(ctx, cfg)
	}
	outcome := Reload{At: time.Now()}
	if err != nil {
		outcome.Refusal = err.Error()
		d.options.Log.Error("the new config is refused, and the old one stays in force", zap.String("error", outcome.Refusal))
	} else {
		d.options.Log.Info("the new config is in force")
	}
	d.update(func() { d.reload = outcome })
}

// change is what a new config means for the running pipelines.
type change struct {
	adopted map[*Runner]*proto.Layout
	closed  []*Runner        // removed, or to be opened anew
	opened  []*spec.Pipeline // added, or to be opened anew
}

// apply puts all of a config in force, or none of it.
func (d *Daemon) apply(ctx context.Context, cfg *config.Config) error {
	if cfg.State != d.config.State || cfg.Listen != d.config.Listen {
		return errors.New("state and listen change only at a restart; undo that change, or restart nestd")
	}
	c, err := d.plan(cfg)
	if err != nil {
		return err
	}
	if err := checkTables(ctx, c.adopted); err != nil {
		return err
	}

	// Events may have arrived since the plan was made, so it is checked again once none can.
	_ = each(c.closed, func(u *Runner) error { u.Stop(); return nil })
	_, err = d.plan(cfg)
	err = errors.Join(err, closeUnits(c.closed))
	var opened []*Runner
	if err == nil {
		opened, err = d.openUnits(ctx, cfg, c.opened, false)
	}
	if err != nil {
		d.restore(ctx, c.closed)
		return err
	}
	for u, layout := range c.adopted {
		if err := u.Adopt(layout); err != nil { // only a broken store fails
			d.fail(inPipeline(u.name(), err))
		}
	}
	d.replace(cfg, c.closed, opened)
	return nil
}

func (d *Daemon) plan(cfg *config.Config) (c change, refusal error) {
	c.adopted = map[*Runner]*proto.Layout{}
	c.opened = slices.Clone(cfg.Pipelines)
	for _, u := range d.units {
		p := find(cfg, u.name())
		if p == nil {
			c.closed = append(c.closed, u)
			if err := refuseRemoval(u.name(), u.Store()); err != nil {
				return c, err
			}
			continue
		}
		layout, reopen, err := u.Propose(p)
		switch {
		case err != nil:
			return c, inPipeline(p.Name, err)
		case reopen:
			c.closed = append(c.closed, u)
			continue
		case !reflect.DeepEqual(p, u.Layout().Pipeline):
			c.adopted[u] = layout
		}
		c.opened = slices.DeleteFunc(c.opened, func(other *spec.Pipeline) bool { return other == p })
	}
	return c, nil
}

// checkTables refuses a new column that the table already has with another type, if BigQuery answers in time.
func checkTables(ctx context.Context, adopted map[*Runner]*proto.Layout) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return each(slices.Collect(maps.Keys(adopted)), func(u *Runner) error {
		_, err := u.Tables.Rows().Check(ctx, adopted[u])
		if _, mismatch := errors.AsType[fault.Mismatch](err); mismatch {
			return inPipeline(u.name(), err)
		}
		return nil
	})
}

// restore opens again, as they were, the pipelines that a refused change had closed.
func (d *Daemon) restore(ctx context.Context, closed []*Runner) {
	var pipelines []*spec.Pipeline
	for _, u := range closed {
		pipelines = append(pipelines, u.Layout().Pipeline)
	}
	opened, err := d.openUnits(ctx, d.config, pipelines, false)
	if err != nil {
		d.fail(err)
	}
	d.replace(d.config, closed, opened)
}

func (d *Daemon) replace(cfg *config.Config, closed, opened []*Runner) {
	units := slices.DeleteFunc(slices.Concat(d.units, opened), func(u *Runner) bool { return slices.Contains(closed, u) })
	position := func(u *Runner) int { return slices.Index(cfg.Pipelines, find(cfg, u.name())) }
	slices.SortFunc(units, func(a, b *Runner) int { return position(a) - position(b) })
	for _, u := range units {
		u.Store().SetBudget(budget(cfg, find(cfg, u.name())))
	}
	d.update(func() { d.config, d.units = cfg, units })
	if err := d.pulls.Retain(cfg.Pipelines); err != nil {
		d.fail(err)
	}
	d.start(opened)
}
