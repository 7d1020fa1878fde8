package selftest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/window/bucket"
)

// resource is something to create, and later to remove. Both calls can be repeated.
type resource struct {
	name           string
	role           string // that allows both calls
	removeByHand   string
	create, remove func(context.Context) error
}

var labels = map[string]string{"created-by": "nestd-selftest"}

func (b *sandbox) topicResource() resource {
	return resource{
		name: "topic " + b.topic(), role: "roles/pubsub.editor", removeByHand: "gcloud pubsub topics delete " + b.topic(),
		create: func(ctx context.Context) error {
			_, err := b.topics.CreateTopic(ctx, &pubsubpb.Topic{Name: b.topic(), Labels: labels}, gcp.NoRetry)
			return err
		},
		remove: func(ctx context.Context) error {
			return b.topics.DeleteTopic(ctx, &pubsubpb.DeleteTopicRequest{Topic: b.topic()}, gcp.NoRetry)
		},
	}
}

func (b *sandbox) subscriptionResource() resource {
	name := b.subscription()
	return resource{
		name: "subscription " + name, role: "roles/pubsub.editor", removeByHand: "gcloud pubsub subscriptions delete " + name,
		create: func(ctx context.Context) error {
			_, err := b.subscriptions.CreateSubscription(ctx, &pubsubpb.Subscription{
				Name: name, Topic: b.topic(), Labels: labels, MessageRetentionDuration: durationpb.New(time.Hour),
				ExpirationPolicy: &pubsubpb.ExpirationPolicy{Ttl: durationpb.New(24 * time.Hour)}, // in case this process is killed
			}, gcp.NoRetry)
			return err
		},
		remove: func(ctx context.Context) error {
			return b.subscriptions.DeleteSubscription(ctx, &pubsubpb.DeleteSubscriptionRequest{Subscription: name}, gcp.NoRetry)
		},
	}
}

// datasetResource has default expiries, which a check expects nestd's tables not to keep.
func (b *sandbox) datasetResource() resource {
	const week = 7 * 24 * time.Hour
	id := b.Project + ":" + b.name
	return resource{
		name: "dataset " + id, role: "roles/bigquery.user", removeByHand: "bq rm --recursive --force --dataset " + id,
		create: func(ctx context.Context) error {
			created, err := b.rest.Datasets.Insert(b.Project, &bq.Dataset{
				DatasetReference: &bq.DatasetReference{ProjectId: b.Project, DatasetId: b.name}, Location: b.Location, Labels: labels,
				DefaultTableExpirationMs: week.Milliseconds(), DefaultPartitionExpirationMs: week.Milliseconds(),
			}).Context(ctx).Do()
			if err == nil {
				b.jobs.Location = created.Location
			}
			return err
		},
		remove: func(ctx context.Context) error {
			return b.rest.Datasets.Delete(b.Project, b.name).DeleteContents(true).Context(ctx).Do()
		},
	}
}

func (b *sandbox) stateResource() resource {
	if b.objects == nil {
		b.state = filepath.Join(os.TempDir(), b.name)
		return resource{
			name: "directory " + b.state, removeByHand: "rm -r " + b.state,
			create: func(context.Context) error { return localError(os.Mkdir(b.state, 0o700)) },
			remove: func(context.Context) error { return localError(os.RemoveAll(b.state)) },
		}
	}
	b.state = b.prefix.String() + "/state"
	return resource{
		name: "prefix " + b.prefix.String(), role: "roles/storage.objectUser on the bucket, which must exist",
		removeByHand: "gcloud storage rm --recursive " + b.prefix.String(),
		create: func(ctx context.Context) error { // a prefix needs no creating, so this only tries the access
			_, err := b.objects.List(ctx, "", "")
			return bucketError(err)
		},
		remove: func(ctx context.Context) error {
			objects, err := b.objects.List(ctx, "", "")
			for _, object := range objects {
				if err := b.objects.Delete(ctx, object.Name, 0); err != nil && !errors.Is(err, bucket.ErrNotFound) {
					return bucketError(err)
				}
			}
			return bucketError(err)
		},
	}
}

// localError keeps a failure of the disk from being retried as an outage.
func localError(err error) error {
	if err == nil {
		return nil
	}
	return fault.As(fault.Invalid, err)
}

// bucketError gives the bucket's lasting errors their kinds.
func bucketError(err error) error {
	switch {
	case errors.Is(err, bucket.ErrRefused):
		return fault.As(fault.Denied, err)
	case errors.Is(err, bucket.ErrConflict), errors.Is(err, bucket.ErrNotFound):
		return fault.As(fault.Invalid, err)
	default:
		return err
	}
}
