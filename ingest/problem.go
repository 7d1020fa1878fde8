package ingest

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

// Problem is something that keeps failing, and that the pipeline keeps trying.
type Problem struct {
	Activity string
	Message  string
	Since    time.Time
}

// problems logs each problem when it starts, once a minute while it lasts, and when it ends.
type problems struct {
	log *zap.Logger

	mu      sync.Mutex
	current map[string]*loggedProblem
}

type loggedProblem struct {
	Problem
	logged time.Time
}

// record sets or clears the problem of an activity, unless ctx has ended, which explains any failure.
func (ps *problems) record(ctx context.Context, activity string, err error) {
	if err == nil {
		ps.clear(activity)
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.current == nil {
		ps.current = map[string]*loggedProblem{}
	}
	p := ps.current[activity]
	if p == nil {
		p = &loggedProblem{Problem: Problem{Activity: activity, Since: time.Now()}}
		ps.current[activity] = p
	}
	p.Message = err.Error()
	if time.Since(p.logged) >= time.Minute {
		p.logged = time.Now()
		ps.log.Warn("trouble "+activity, zap.String("error", p.Message))
	}
}

func (ps *problems) clear(activity string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if p := ps.current[activity]; p != nil {
		ps.log.Info("no more trouble "+activity, zap.Duration("after", time.Since(p.Since).Round(time.Millisecond)))
		delete(ps.current, activity)
	}
}

func (ps *problems) list() (list []Problem) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.current {
		list = append(list, p.Problem)
	}
	slices.SortFunc(list, func(a, b Problem) int { return cmp.Compare(a.Activity, b.Activity) })
	return list
}
