package live

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cloud.google.com/go/iam/apiv1/iampb"
	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/ingest/fault"
	"nestd/ingest/subscription"
	"nestd/internal/daemon"
	"nestd/internal/gcp"
	"nestd/proto/spec"
	"nestd/window/bucket"
)

const (
	day          = 24 * time.Hour
	maxRetention = 31 * day
)

func (c Checker) subscription(ctx context.Context, p *spec.Pipeline) {
	if c.failed(c.startupCheck(ctx, p)) {
		return
	}
	client, err := pubsub.NewSubscriptionAdminClient(ctx, c.Endpoints.PubSubOptions()...)
	if c.failed(gcp.SignInError(err)) {
		return
	}
	defer client.Close()

	grant := "gcloud pubsub subscriptions add-iam-policy-binding " + p.Subscription + " --member serviceAccount:ACCOUNT --role "
	settings, err := client.GetSubscription(ctx, &pubsubpb.GetSubscriptionRequest{Subscription: p.Subscription})
	switch {
	case err == nil:
		c.ok("subscription " + p.Subscription + " is a pull subscription that nestd can use")
		c.settings(settings, p)
	case fault.Classify(err) == fault.Denied:
		c.warn("may not read the settings of "+p.Subscription+", so its type, ordering and retention are unchecked", grant+"roles/pubsub.viewer")
	default:
		c.fail(fmt.Sprintf("cannot read subscription %s: %v", p.Subscription, err), tryAgain)
	}

	const consume = "pubsub.subscriptions.consume"
	granted, err := client.TestIamPermissions(ctx, &iampb.TestIamPermissionsRequest{Resource: p.Subscription, Permissions: []string{consume}})
	switch {
	case err != nil && fault.Classify(err) != fault.Denied:
		c.warn(fmt.Sprintf("Pub/Sub does not say whether %s is granted: %v", consume, err), "if it is not, "+grant+"roles/pubsub.subscriber")
	case slices.Contains(granted.GetPermissions(), consume):
		c.ok(consume + " is granted")
	default:
		c.fail(consume+" is missing", grant+"roles/pubsub.subscriber")
	}
}

// startupCheck makes the check with which the daemon starts.
func (c Checker) startupCheck(ctx context.Context, p *spec.Pipeline) error {
	pool := &subscription.Pool{Endpoints: c.Endpoints}
	defer pool.Close()
	member, err := pool.Join(ctx, p.Name, p.Subscription, daemon.Holding(c.Config, p))
	if err != nil {
		return err
	}
	err = member.Check(ctx)
	if err != nil && fault.Classify(err) == fault.Transient {
		return fmt.Errorf("%w; %s", err, tryAgain)
	}
	return err
}

func (c Checker) settings(s *pubsubpb.Subscription, p *spec.Pipeline) {
	update := "gcloud pubsub subscriptions update " + p.Subscription
	if s.Detached || s.Topic == "_deleted-topic_" {
		c.fail("it has lost its topic, and gets no more messages", "delete it, then: gcloud pubsub subscriptions create "+p.Subscription+" --topic TOPIC")
	}
	c.retention(s, p.Window.MaxAge, update)
	switch policy := s.ExpirationPolicy; {
	case policy == nil:
		c.warn("Pub/Sub deletes it, with its backlog, after 31d without a reader", update+" --expiration-period never")
	case policy.Ttl.AsDuration() > 0:
		c.warn("Pub/Sub deletes it, with its backlog, after "+formatDuration(policy.Ttl.AsDuration())+" without a reader", update+" --expiration-period never")
	default:
		c.ok("it never expires")
	}
	if s.DeadLetterPolicy != nil {
		c.warn("it has a dead-letter policy, to which restarts and outages look like bad messages; nestd keeps its own dead letters",
			update+" --clear-dead-letter-policy")
	}
	if s.EnableExactlyOnceDelivery {
		c.warn("exactly-once delivery is on, which limits throughput and is not needed: nestd drops repeats itself",
			update+" --no-enable-exactly-once-delivery")
	}
}

// retention has to outlast a window: until then, Pub/Sub's copy is the only one that survives nestd's memory or disk.
// A bucket needs no copy of what has been acked.
func (c Checker) retention(s *pubsubpb.Subscription, maxAge time.Duration, update string) {
	what, kept := "unacked messages", s.MessageRetentionDuration.AsDuration()
	fix := update + " --message-retention-duration " + formatDuration(min(max(7*day, kept, maxAge.Truncate(day)+2*day), maxRetention))
	harm := "so a message could expire before it is written"
	if !c.Config.Stateless() && !bucket.IsURL(c.Config.State) {
		what, harm, fix = "acked messages", "so the events on a lost disk could not be read again", fix+" --retain-acked-messages"
		if !s.RetainAckedMessages {
			kept = 0
		}
	}
	if maxAge >= maxRetention {
		fix = "set window.max_age below " + formatDuration(maxRetention) + ", the longest that Pub/Sub retains a message"
	}
	kept = max(kept, s.TopicMessageRetentionDuration.AsDuration())
	switch {
	case kept > maxAge:
		c.ok(fmt.Sprintf("%s are retained for %s, longer than max_age (%s)", what, formatDuration(kept), formatDuration(maxAge)))
	case kept == 0:
		c.fail(what+" are not retained, "+harm, fix)
	default:
		c.fail(fmt.Sprintf("%s are retained for %s, no longer than max_age (%s), %s", what, formatDuration(kept), formatDuration(maxAge), harm), fix)
	}
}

// formatDuration uses the largest unit that is exact, as gcloud and the config both take it.
func formatDuration(d time.Duration) string {
	switch {
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	default:
		return d.String()
	}
}
