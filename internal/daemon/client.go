package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/control"
	"nestd/internal/gcp"
	"nestd/window"
	"nestd/window/bucket"
)

// Client has a state's daemon carry out requests, and carries them out itself if that is stopped.
type Client struct {
	State     string
	Pipeline  string // "" for all
	Timeout   time.Duration
	Endpoints gcp.Endpoints
	Log       *zap.Logger
}

// Flush writes the windows that are open now.
func (c Client) Flush(ctx context.Context) ([]control.Flushed, error) {
	reply, err := c.ask(ctx, control.Request{Flush: true})
	if !errors.Is(err, control.ErrNoDaemon) {
		return reply.Flushed, err
	}
	ctx, cancel := withRequestTimeout(ctx, c.Timeout)
	defer cancel()
	drained, err := Drain{State: c.State, Pipeline: c.Pipeline, Endpoints: c.Endpoints, Log: c.Log}.Run(ctx)
	for _, d := range drained {
		reply.Flushed = append(reply.Flushed, control.Flushed{Pipeline: d.Pipeline, Table: d.Table, Totals: d.Totals})
	}
	return reply.Flushed, err
}

// ErrNoStore says that a state has nothing of the pipeline.
var ErrNoStore = errors.New("the state has no such pipeline")

// Forget erases entities from the pipeline's store. Whatever else it had of them is then in its tables.
func (c Client) Forget(ctx context.Context, forget *control.Forget) (window.Holdings, error) {
	reply, err := c.ask(ctx, control.Request{Forget: forget})
	if !errors.Is(err, control.ErrNoDaemon) {
		return reply.Erased, err
	}
	ctx, cancel := withRequestTimeout(ctx, c.Timeout)
	defer cancel()
	var erased window.Holdings
	check := func(stores Stores) error {
		if !slices.Contains(stores.Names(), c.Pipeline) {
			return ErrNoStore
		}
		return nil
	}
	err = withStores(ctx, c.Endpoints, c.State, c.Log, check, func(stores Stores) (err error) {
		erased, err = c.forgetStopped(ctx, stores, forget)
		return err
	})
	return erased, err
}

// forgetStopped runs the pipeline without its subscription, since batches and dead letters that it left must be written first.
func (c Client) forgetStopped(ctx context.Context, stores Stores, forget *control.Forget) (window.Holdings, error) {
	store, err := window.Open(stores.Options(c.Pipeline, c.Log))
	if err != nil {
		return window.Holdings{}, err
	}
	layout, err := ingest.SavedLayout(store)
	if layout == nil {
		return window.Holdings{}, errors.Join(err, store.Close())
	}
	if forget.DryRun || control.Subject(layout.Pipeline) != forget.Subject {
		counted, err := erase(ctx, store, layout, forget)
		return counted, errors.Join(err, store.Close())
	}
	r, err := Connect(ctx, c.Endpoints, ingest.Options{Config: layout.Pipeline, Store: store, Strict: true, Log: c.Log}, layout.Pipeline.Table)
	if err != nil {
		return window.Holdings{}, err
	}
	ctx, failed := context.WithCancelCause(ctx)
	defer failed(nil)
	r.Start(failed)
	erased, err := erase(ctx, store, r.Layout(), forget)
	return erased, errors.Join(err, r.Close())
}

// ask returns control.ErrNoDaemon if the request has no daemon to go to.
func (c Client) ask(ctx context.Context, request control.Request) (reply control.Reply, _ error) {
	request.Pipeline, request.Timeout = c.Pipeline, c.Timeout
	text, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	// The daemon knows better why it is late, so it gets time to say.
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout+time.Minute, errors.New("the running nestd does not answer"))
	defer cancel()
	text, err = c.send(ctx, text)
	if errors.Is(err, control.ErrNoDaemon) {
		c.Log.Info("no running nestd has the state, so this command opens it", zap.String("state", c.State))
	}
	if err != nil {
		return reply, err
	}
	if err := json.Unmarshal(text, &reply); err != nil {
		return reply, fmt.Errorf("reading the running nestd's reply: %w", err)
	}
	if reply.Error != "" {
		return control.Reply{}, errors.New(reply.Error)
	}
	return reply, nil
}

func (c Client) send(ctx context.Context, request []byte) (reply []byte, _ error) {
	if !bucket.IsURL(c.State) {
		if _, err := os.ReadDir(c.State); errors.Is(err, os.ErrPermission) {
			return nil, fmt.Errorf("%w; run this as the user that runs nestd", err)
		}
		return control.MailboxIn(c.State).Ask(ctx, request)
	}
	connection, err := ConnectBucket(ctx, c.Endpoints, c.State, c.Log)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	reply, err = connection.Ask(ctx, request)
	if errors.Is(err, bucket.ErrNoWriter) {
		err = control.ErrNoDaemon
	}
	return reply, err
}
