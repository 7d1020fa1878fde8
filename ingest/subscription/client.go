// Package subscription reads Pub/Sub subscriptions through StreamingPull, a whole response at a time,
// and lets several pipelines share one.
package subscription

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/google/uuid"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
)

// Options tune the streams. A zero field has its default.
type Options struct {
	// Silence is how long a stream may send nothing, not even an answer to a ping, before it is replaced.
	Silence time.Duration
	// Parting bounds each step of ending a pull after Pool.Hurry: reading the messages in flight, and giving them back.
	Parting time.Duration
	// MaxStreams bounds the streams open at once; busy subscriptions share it. With one, messages come in the order that they were sent.
	MaxStreams int
}

// client makes Pub/Sub's calls for one subscription.
type client struct {
	Options
	api  *pubsub.SubscriptionAdminClient
	name string
	id   string // lets Pub/Sub tell that several streams are one subscriber's

	demand  *demand
	hurry   <-chan struct{}         // closed once the process is stopping
	holding atomic.Pointer[Holding] // nil unless messages stay unacked while their windows are open
	unacked atomic.Int64            // messages delivered and not yet acked or given back

	receipts receipts
}

// newClient connects lazily.
func newClient(ctx context.Context, endpoints gcp.Endpoints, name string, o Options, shared *demand, hurry <-chan struct{}) (*client, error) {
	ctx = context.WithoutCancel(ctx) // credentials keep it, to refresh their tokens
	api, err := pubsub.NewSubscriptionAdminClient(ctx, endpoints.PubSubOptions()...)
	if err != nil {
		return nil, gcp.SignInError(err)
	}
	o.Silence, o.Parting, o.MaxStreams = cmp.Or(o.Silence, 45*time.Second), cmp.Or(o.Parting, time.Second), cmp.Or(o.MaxStreams, 24)
	return &client{Options: o, demand: shared, hurry: hurry, api: api, name: name, id: uuid.NewString()}, nil
}

// limitParting calls giveUp if a step of ending a pull takes too long, and returns once done is closed or it has.
// A message in flight has no receipt, so one that is not read and given back returns only after ten minutes.
// A step therefore gets half a minute, unless the process is stopping.
func (c *client) limitParting(done <-chan struct{}, giveUp func()) {
	limit, hurry := time.After(30*time.Second), c.hurry
	for {
		select {
		case <-done:
			return
		case <-hurry:
			limit, hurry = time.After(c.Parting), nil
		case <-limit:
			giveUp()
			return
		}
	}
}

// check returns an error if the subscription's settings do not suit nestd.
// An account that may not read them passes, because the first response tells the same.
func (c *client) check(ctx context.Context) error {
	settings, err := c.api.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: c.name}, gcp.NoRetry)
	switch {
	case err != nil && fault.Classify(err) == fault.Denied:
		return nil
	case err != nil:
		return c.explain(err)
	case settings.GetPushConfig().GetPushEndpoint() != "" || settings.GetBigqueryConfig().GetTable() != "" || settings.GetCloudStorageConfig().GetBucket() != "":
		return c.explain(fault.Mismatch("it delivers elsewhere; give nestd a pull subscription of its own"))
	}
	return c.explain(c.holding.Load().check(properties{ordered: settings.EnableMessageOrdering, exactlyOnce: settings.EnableExactlyOnceDelivery}))
}

// explain adds the subscription's name and the fix to an error, which may be nil.
func (c *client) explain(err error) error {
	if err == nil {
		return nil
	}
	switch fault.Classify(err) {
	case fault.Missing:
		return fmt.Errorf("subscription %s does not exist; correct its name, or create it with "+
			"`gcloud pubsub subscriptions create %s --topic TOPIC`: %w", c.name, c.name, err)
	case fault.Denied:
		return fmt.Errorf("may not read subscription %s; grant nestd's account roles/pubsub.subscriber on it: %w", c.name, err)
	case fault.SignIn:
		return gcp.SignInError(err)
	case fault.Unsupported:
		return fmt.Errorf("subscription %s: %s: %w", c.name, gcp.WrongEndpoint, err)
	default:
		return fmt.Errorf("subscription %s: %w", c.name, err)
	}
}
