package subscription

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2/apierror"
	"golang.org/x/sync/errgroup"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
)

func (c *client) ack(ctx context.Context, ackIDs []string) error {
	c.unacked.Add(-int64(len(ackIDs)))
	if c.holding.Load() == nil { // with state: none, messages are acked in any order
		c.receipts.acked(ackIDs)
	}
	return c.explain(inRequests(ctx, ackIDs, func(ctx context.Context, ids []string) error {
		return c.api.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: c.name, AckIds: ids}, gcp.NoRetry)
	}))
}

// extend makes leases end this long from now. Zero gives the messages back.
func (c *client) extend(ctx context.Context, ackIDs []string, lease time.Duration) error {
	if lease == 0 {
		c.unacked.Add(-int64(len(ackIDs)))
	}
	return c.explain(inRequests(ctx, ackIDs, func(ctx context.Context, ids []string) error {
		request := &pubsubpb.ModifyAckDeadlineRequest{Subscription: c.name, AckIds: ids, AckDeadlineSeconds: int32(lease / time.Second)}
		return c.api.ModifyAckDeadline(ctx, request, gcp.NoRetry)
	}))
}

// request is one call that acks messages or extends their leases.
type request func(ctx context.Context, ackIDs []string) error

// inRequests sends ids in requests within Pub/Sub's 512 KB, and retries each by itself. Its error is a *fault.Partial.
func inRequests(ctx context.Context, ackIDs []string, send request) error {
	const maxBytes, perID, parallel = 500_000, 3, 16
	var (
		group   errgroup.Group
		mu      sync.Mutex
		partial fault.Partial
	)
	group.SetLimit(parallel)
	for len(ackIDs) > 0 {
		n := 1
		for size := len(ackIDs[0]); n < len(ackIDs) && size+len(ackIDs[n])+perID <= maxBytes; n++ {
			size += len(ackIDs[n]) + perID
		}
		some := ackIDs[:n]
		ackIDs = ackIDs[n:]
		group.Go(func() error {
			failed, err := retryRequest(ctx, some, send)
			mu.Lock()
			defer mu.Unlock()
			partial.AckIDs = append(partial.AckIDs, failed...)
			return err
		})
	}
	partial.Err = group.Wait()
	if partial.Err == nil {
		return nil
	}
	return &partial
}

// retryRequest retries for a third of the shortest lease, and returns the ids that still fail.
func retryRequest(ctx context.Context, ackIDs []string, send request) (failed []string, err error) {
	const total, perAttempt = 20 * time.Second, 8 * time.Second
	ctx, cancel := context.WithTimeout(ctx, total)
	defer cancel()
	err = fault.Retry(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, perAttempt)
		defer cancel()
		err := send(ctx, ackIDs)
		again, listed := temporaryFailures(err, ackIDs)
		if !listed {
			return err
		}
		ackIDs = again
		if len(again) == 0 {
			return nil
		}
		return fault.As(fault.Transient, err)
	})
	if err == nil {
		return nil, nil
	}
	return ackIDs, err
}

// temporaryFailures reads the results that an exactly-once subscription gives for single ids, if err lists any.
// An id that failed permanently has expired: its message comes again, under a new one.
func temporaryFailures(err error, ackIDs []string) (again []string, listed bool) {
	details, ok := apierror.FromError(err)
	if !ok {
		return nil, false
	}
	results := details.Metadata()
	again = slices.DeleteFunc(slices.Clone(ackIDs), func(id string) bool { return !strings.HasPrefix(results[id], "TRANSIENT_") })
	return again, slices.ContainsFunc(ackIDs, func(id string) bool { return results[id] != "" })
}
