package bucket

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// client repeats each call to the bucket until its outcome is certain or its context ends.
type client struct {
	objects Objects
	url     string
	backoff func(failures int) time.Duration
	outage  *outage
	// persistent also repeats refused calls. A running writer waits for its access to return; a starting one gives up.
	persistent bool
}

// call gives each attempt more time than the last, so that a slow link finishes in the end.
func (c client) call(ctx context.Context, bytes int64, attempt func(context.Context) error) error {
	const leastTime, bytesPerSecond, mostFactor = 10 * time.Second, 2 << 20, 30
	timeout := leastTime + time.Duration(bytes/bytesPerSecond)*time.Second
	trouble := &Trouble{Since: time.Now()}
	defer c.outage.end(trouble)
	for failures := 1; ctx.Err() == nil; failures++ {
		limited, cancel := context.WithTimeout(ctx, timeout*time.Duration(min(failures, mostFactor)))
		err := attempt(limited)
		cancel()
		if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) || errors.Is(err, ErrRefused) && !c.persistent {
			return err
		}
		c.outage.track(trouble, err)
		sleep(ctx, c.backoff(failures))
	}
	return context.Cause(ctx)
}

// put may fail with ErrConflict because of its own earlier attempt.
func (c client) put(ctx context.Context, name string, generation int64, content ...[]byte) error {
	return c.call(ctx, totalSize(content), func(ctx context.Context) error { return c.objects.Put(ctx, name, generation, content) })
}

func (c client) get(ctx context.Context, name string, offset, length int64) (content []byte, generation int64, err error) {
	err = c.call(ctx, max(length, 0), func(ctx context.Context) (err error) {
		content, generation, err = c.objects.Get(ctx, name, offset, length)
		return err
	})
	return content, generation, err
}

// getExactly reads a range that the state refers to, so a missing or short object is damage.
func (c client) getExactly(ctx context.Context, name string, offset, length int64) ([]byte, error) {
	content, _, err := c.get(ctx, name, offset, length)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil, c.damaged(name, "is missing")
	case err == nil && int64(len(content)) != length:
		return nil, c.damaged(name, "is cut short")
	}
	return content, err
}

func (c client) list(ctx context.Context, prefix, from string) (objects []Object, err error) {
	err = c.call(ctx, 0, func(ctx context.Context) (err error) {
		objects, err = c.objects.List(ctx, prefix, from)
		return err
	})
	return objects, err
}

func (c client) delete(ctx context.Context, name string, generation int64) error {
	err := c.call(ctx, 0, func(ctx context.Context) error { return c.objects.Delete(ctx, name, generation) })
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrConflict) { // that generation is gone
		return nil
	}
	return err
}

func (c client) damaged(object, problem string) error {
	return &DamagedError{c.url, fmt.Sprintf("%s/%s", c.url, object), problem}
}

// Trouble is a call to the bucket that keeps failing.
type Trouble struct {
	Since time.Time
	Err   error // of its last attempt
}

// outage is the set of calls that have failed and are being repeated.
type outage struct {
	mu    sync.Mutex
	calls map[*Trouble]struct{}
}

func (o *outage) track(call *Trouble, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	call.Err = err
	o.calls[call] = struct{}{}
}

func (o *outage) end(call *Trouble) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.calls, call)
}

func (o *outage) oldest() (oldest Trouble) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for call := range o.calls {
		if oldest.Err == nil || call.Since.Before(oldest.Since) {
			oldest = *call
		}
	}
	return oldest
}

// sleep reports whether ctx is still alive afterwards.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
