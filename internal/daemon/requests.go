package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"nestd/internal/control"
	"nestd/proto"
	"nestd/window"
)

// answerRequests starts answering `nestd flush` and `nestd forget`. A daemon that cannot is still of use, so that is only logged.
func (g *group) answerRequests() (stop func()) {
	if g.stores.Volume != nil {
		g.stores.Volume.Serve(g.answer)
	} else if g.stores.State != "" {
		stop, err := control.MailboxIn(g.stores.State).Serve(g.answer)
		if err == nil {
			return stop
		}
		g.options.Log.Warn("`nestd flush` and `nestd forget` cannot reach this daemon", zap.Error(err))
	}
	return func() {}
}

func (g *group) answer(ctx context.Context, text []byte) []byte {
	var request control.Request
	var reply control.Reply
	err := json.Unmarshal(text, &request)
	if err == nil {
		reply, err = g.carryOut(ctx, request)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	text, _ = json.Marshal(reply) // text and numbers cannot fail
	return text
}

func (g *group) carryOut(ctx context.Context, request control.Request) (reply control.Reply, _ error) {
	ctx, cancel := withRequestTimeout(ctx, request.Timeout)
	defer cancel()
	_, runners := g.current()
	if request.Pipeline != "" {
		runners = slices.DeleteFunc(slices.Clone(runners), func(r *Runner) bool { return r.name() != request.Pipeline })
	}
	switch {
	case len(runners) == 0:
		return reply, fmt.Errorf("the running nestd has no pipeline %s", request.Pipeline)
	case request.Flush:
		reply.Flushed = make([]control.Flushed, len(runners))
		err := each(runners, func(r *Runner) error {
			return r.use(ctx, func(ctx context.Context) (err error) {
				reply.Flushed[slices.Index(runners, r)], err = flush(ctx, r)
				return err
			})
		})
		return reply, err
	case request.Forget != nil && len(runners) == 1:
		r := runners[0]
		err := r.use(ctx, func(ctx context.Context) (err error) {
			reply.Erased, err = erase(ctx, r.Store(), r.Layout(), request.Forget)
			return err
		})
		if err == nil && !request.Forget.DryRun {
			g.options.Log.Info("erased entities on request", zap.String("pipeline", r.name()), zap.Int64("events", reply.Erased.Events))
		}
		return reply, err
	default:
		return reply, errors.New("the running nestd does not know this request; use the same release for both")
	}
}

func withRequestTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("not done after %v; see what nestd's status page or log reports, or raise --timeout", timeout))
}

func flush(ctx context.Context, r *Runner) (control.Flushed, error) {
	before := r.Store().Stats().Totals
	err := r.Flush(ctx)
	after := r.Store().Stats().Totals
	return control.Flushed{Pipeline: r.name(), Table: r.Layout().Pipeline.Table, Totals: window.Totals{
		Written: after.Written - before.Written, Duplicates: after.Duplicates - before.Duplicates,
		Dead: after.Dead - before.Dead, Rows: after.Rows - before.Rows,
	}}, err
}

// erase carries out a Forget on a store that has this layout. Unless it is a dry run, the store's pipeline must be running.
func erase(ctx context.Context, store *window.Store, layout *proto.Layout, forget *control.Forget) (window.Holdings, error) {
	if subject := control.Subject(layout.Pipeline); subject != forget.Subject {
		return window.Holdings{}, fmt.Errorf("the state is for %s, and this config for %s; give the config that nestd runs with", subject, forget.Subject)
	}
	keys := make([][]byte, len(forget.Entities))
	for i, entity := range forget.Entities {
		var err error
		if keys[i], err = layout.EntityKey(entity); err != nil {
			return window.Holdings{}, err
		}
	}
	entities := func(day int32) [][]byte {
		ofDay := make([][]byte, len(keys))
		for i, key := range keys {
			ofDay[i] = layout.AppendWindowKey(nil, key, day)
		}
		return ofDay
	}
	if forget.DryRun {
		return store.Count(entities)
	}
	erased, err := store.Erase(ctx, entities)
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return erased, err
}
