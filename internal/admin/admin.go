// Package admin serves a daemon's probes, metrics and status page, and logs its status. It only reads, and never sees an event's values.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"

	"nestd/internal/daemon"
)

// Server answers from the moment it listens, so that a daemon that is opening a large state is seen to be alive.
type Server struct {
	version  string
	listener net.Listener
	http     *http.Server
	source   atomic.Pointer[func() daemon.Status]
	history  history

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Listen serves on a config's listen address until Close. Until Watch, it says that the daemon is starting.
func Listen(ctx context.Context, address, version string, log *zap.Logger) (*Server, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use, perhaps by another nestd; stop that program, or set listen in the config to a free address (port 0 picks one)", address)
	} else if err != nil {
		return nil, fmt.Errorf("%w; set listen in the config to an address of this machine, such as 127.0.0.1:8080", err)
	}
	s := &Server{version: version, listener: listener}
	s.http = &http.Server{
		Handler: s.routes(), ErrorLog: zap.NewStdLog(log), MaxHeaderBytes: 64 << 10,
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.running.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("the status page, metrics and probes are no longer served", zap.Error(err))
		}
	})
	s.running.Go(func() { s.history.keep(ctx, s.status) })
	s.running.Go(func() { logStatus(ctx, log, s.status) })
	log.Info("serving the status page, /metrics, /health and /ready", zap.Stringer("address", listener.Addr()), zap.String("url", s.URL()))
	return s, nil
}

// Watch makes the server report on a daemon. Pass its Status method.
func (s *Server) Watch(status func() daemon.Status) {
	s.source.Store(&status)
	s.history.record(time.Now(), status())
}

// URL is the status page's, as a browser on this machine reaches it.
func (s *Server) URL() string {
	address := s.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d/", address.Port)
	}
	return "http://" + address.String() + "/"
}

// Close does not wait for clients: nothing that they ask for is worth delaying a stop.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close()
	s.running.Wait()
}

// status has no Config while the daemon is starting.
func (s *Server) status() daemon.Status {
	if source := s.source.Load(); source != nil {
		return (*source)()
	}
	return daemon.Status{}
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", s.page)
	mux.HandleFunc("GET /health", s.health)
	mux.HandleFunc("GET /ready", s.ready)
	mux.Handle("GET /metrics", s.metrics())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", securityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
