package fault

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/googleapis/gax-go/v2"
)

// Backoff is how long to wait after this many failures in a row. It doubles, with jitter.
// The first transient failure costs no wait, because that is how an idle connection shows that it was closed.
func (k Kind) Backoff(failures int) time.Duration {
	first, longest := 100*time.Millisecond, 10*time.Second
	switch {
	case k == Transient && failures == 1:
		return 0
	case k == Quota:
		first, longest = time.Second, time.Minute
	case k == Invalid || k == Refused: // each retry may cost a new stream, of which a project gets 10,000 an hour
		longest = 2 * time.Minute
	}
	wait := min(first<<min(failures-1, 16), longest)
	return wait/2 + rand.N(wait/2)
}

// Retrier paces a loop that keeps trying. Its zero value has seen no failure.
type Retrier struct{ failures int }

// Wait counts err as one more failure in a row, and sleeps for its backoff. It returns false once ctx has ended.
func (r *Retrier) Wait(ctx context.Context, err error) bool {
	r.failures++
	return gax.Sleep(ctx, Classify(err).Backoff(r.failures)) == nil && ctx.Err() == nil
}

// Failures is the number of calls to Wait since the last Reset.
func (r *Retrier) Failures() int { return r.failures }

// Reset records a success.
func (r *Retrier) Reset() { r.failures = 0 }

// Retry's limits. Ten attempts outlast about half a minute of outage.
const (
	maxAttempts    = 10
	attemptTimeout = time.Minute
)

// Retry repeats a call while its failures are temporary, up to ten times, and returns its last error.
func Retry(ctx context.Context, call func(context.Context) error) error {
	var retrier Retrier
	for {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := call(attempt)
		cancel()
		if err == nil || !Classify(err).Temporary() || retrier.Failures() == maxAttempts-1 || !retrier.Wait(ctx, err) {
			return err
		}
	}
}

// RetryValue is Retry for a call that has a result.
func RetryValue[T any](ctx context.Context, call func(context.Context) (T, error)) (result T, err error) {
	err = Retry(ctx, func(ctx context.Context) (err error) {
		result, err = call(ctx)
		return err
	})
	return result, err
}
