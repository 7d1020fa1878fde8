package admin

import (
	"fmt"
	"net/http"
	"strings"

	"nestd/internal/daemon"
)

// state is a daemon's condition in a word.
type state string

const (
	starting state = "starting"
	running  state = "running"
	waiting  state = "waiting" // for a service or for room; a restart would not help
	standby  state = "standby" // another instance writes the state
	stopping state = "stopping"
	stuck    state = "stuck"
)

// assess gives the state, and a line for each pipeline that explains it.
func assess(s daemon.Status) (state, []string) {
	var overrun, troubles []string
	for _, p := range s.Pipelines {
		if p.Stuck {
			overrun = append(overrun, p.Config.Name+": work has overrun every deadline")
		}
		for _, problem := range p.Problems {
			troubles = append(troubles, p.Config.Name+": trouble "+problem.Activity)
		}
		if p.Paused {
			troubles = append(troubles, p.Config.Name+": not pulling until there is room")
		}
	}
	var role daemon.Role
	if b := s.Bucket; b != nil {
		role = b.Role
		if b.Outage != "" {
			troubles = append(troubles, "trouble reaching the bucket")
		}
		if b.Refusal != "" {
			troubles = append(troubles, "cannot take over from a silent writer")
		}
	}
	switch {
	case s.Config == nil, role == daemon.TakingOver && troubles == nil:
		return starting, nil
	case overrun != nil:
		return stuck, overrun
	case s.Stopping:
		return stopping, nil
	case troubles != nil:
		return waiting, troubles
	case role == daemon.Standby:
		return standby, nil
	default:
		return running, nil
	}
}

// health fails only for what a restart may cure.
func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	now, why := assess(s.status())
	answer(w, now != stuck, now, why)
}

// ready passes while waiting, or an outage would hold up the rollout that might end it.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	now, why := assess(s.status())
	answer(w, now == running || now == waiting || now == standby, now, why)
}

func answer(w http.ResponseWriter, pass bool, now state, why []string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if !pass {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, strings.Join(append([]string{string(now)}, why...), "\n"))
}
