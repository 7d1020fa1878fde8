package daemon

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"nestd/ingest/fault"
	"nestd/internal/config"
	"nestd/proto"
	"nestd/window/bucket"
)

// rotation takes a daemon whose state is in a bucket from role to role: it takes over, writes until it is displaced,
// stands by, and takes over again.
type rotation struct{ *Daemon }

func (r rotation) run(ctx context.Context) error {
	stores, err := r.bucket.Acquire(ctx, r.checker(ctx, r.config(), true))
	if err == nil {
		err = r.write(ctx, stores, true)
	}
	for errors.Is(err, bucket.ErrFenced) && ctx.Err() == nil {
		r.options.Log.Info("another instance has taken over the state; standing by", zap.String("state", r.bucket.URL))
		r.board.update(func() { r.board.role.Role, r.board.role.Writer, r.board.group = Standby, "", nil })
		if stores, err = r.standBy(ctx); err == nil {
			err = r.write(ctx, stores, false)
		}
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // stopping interrupted whatever failed
	}
	return err
}

// checker returns a check that opens a config's pipelines on a copy of the state, to find out whether they would start.
// For a new instance that has a writer to displace, it also asks the services.
func (r rotation) checker(ctx context.Context, cfg *config.Config, isNew bool) func(Stores) error {
	return func(stores Stores) error {
		if len(stores.Names()) == 0 {
			return nil
		}
		g, err := openGroup(ctx, &r.options, stores, cfg, false)
		if err != nil {
			return err
		}
		if isNew {
			err = checkServices(ctx, g.runners)
		}
		return errors.Join(err, g.close())
	}
}

// checkServices finds what would make the pipelines exit as soon as they start. An outage is not among that.
func checkServices(ctx context.Context, runners []*Runner) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return each(runners, func(r *Runner) error {
		err := r.subscription.Check(ctx)
		if err != nil && fault.Classify(err).Stops(1) {
			return inPipeline(r.name(), err)
		}
		return checkTables(ctx, map[*Runner]*proto.Layout{r: r.Layout()})
	})
}

// write runs the pipelines as the writer of a volume, and releases it.
func (r rotation) write(ctx context.Context, stores Stores, strict bool) error {
	g, err := openGroup(ctx, &r.options, stores, r.config(), strict)
	if err != nil {
		defer stores.Release()
		return stores.Explain(err)
	}
	r.options.Log.Info("this instance writes the state", zap.String("state", r.bucket.URL), zap.String("instance", Instance()))
	r.board.update(func() {
		r.board.role, r.board.group = BucketStatus{Role: Writer, Instance: Instance(), Writer: Instance()}, g
	})
	err = r.serve(ctx, g)
	g.release()
	r.logStopped()
	return err
}

// standBy returns once this instance is the writer again. It fails only when ctx ends.
func (r rotation) standBy(ctx context.Context) (Stores, error) {
	for {
		stores, err := r.resume(ctx)
		switch {
		case err == nil:
			return stores, nil
		case ctx.Err() != nil:
			return Stores{}, ctx.Err()
		case !errors.Is(err, bucket.ErrFenced) && err.Error() != r.board.role.Refusal:
			r.options.Log.Error("cannot take over, so this instance goes on standing by", zap.Error(err))
			r.board.update(func() { r.board.role.Refusal, r.board.role.Since = err.Error(), time.Now() })
		}
		select {
		case <-ctx.Done():
		case <-time.After(cmp.Or(r.options.Tuning.Heartbeat, 10*time.Second)): // waiting for silence fails at once if the log is damaged
		}
	}
}

// resume waits for the writer to fall silent, and takes over. It returns ErrFenced if another instance is quicker.
func (r rotation) resume(ctx context.Context) (Stores, error) {
	first := true
	silent, err := r.bucket.AwaitSilence(ctx, func(writer string) {
		r.board.update(func() {
			r.board.role.Writer = writer
			if !first { // the log has grown, so there is a writer and no need to take over
				r.board.role.Refusal, r.board.role.Since = "", time.Time{}
			}
		})
		first = false
	})
	if err != nil {
		return Stores{}, err
	}
	select {
	case change := <-r.changes:
		r.reload(change, func(cfg *config.Config) error {
			_, err := r.bucket.preview(ctx, r.checker(ctx, cfg, false))
			return err
		})
	default:
	}
	previewed, err := r.bucket.preview(ctx, r.checker(ctx, r.config(), false))
	if err != nil {
		return Stores{}, err
	} else if previewed.Slot != silent {
		return Stores{}, bucket.ErrFenced
	}
	volume, err := r.bucket.Resume(ctx, previewed)
	if err != nil {
		return Stores{}, err
	}
	return r.bucket.hold(ctx, volume), nil
}
