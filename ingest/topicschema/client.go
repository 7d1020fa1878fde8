// Package topicschema finds the definitions that read the messages of a topic with a schema.
package topicschema

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	pubsub "cloud.google.com/go/pubsub/v2/apiv1"
	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/api/iterator"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
)

// Source lists the revisions of a topic's schema, newest first, or none if the topic has no schema.
// wanted is the revision that the caller is looking for.
type Source func(ctx context.Context, wanted string) ([]*pb.Schema, error)

// What Pub/Sub gives in place of the name of something that has been deleted.
const deletedTopic, deletedSchema, deletedRevision = "_deleted-topic_", "_deleted-schema_", "_deleted-schema-revision_"

const fetchTimeout = 30 * time.Second

// OfSubscription asks Pub/Sub for the schema of a subscription's topic. It connects anew for each call, as calls are rare.
func OfSubscription(endpoints gcp.Endpoints, name string) Source {
	return func(ctx context.Context, wanted string) ([]*pb.Schema, error) {
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		client, err := pubsub.NewSubscriptionAdminClient(ctx, endpoints.PubSubOptions()...)
		if err != nil {
			return nil, gcp.SignInError(err)
		}
		defer client.Close()
		subscription, err := client.GetSubscription(ctx, &pb.GetSubscriptionRequest{Subscription: name}, gcp.NoRetry)
		if err != nil {
			return nil, explain(name, err)
		}
		return OfTopic(endpoints, subscription.Topic)(ctx, wanted)
	}
}

// OfTopic asks Pub/Sub for a topic's schema. The schema's name comes from the topic, because a publisher can put any
// name on a message.
func OfTopic(endpoints gcp.Endpoints, name string) Source {
	return func(ctx context.Context, wanted string) ([]*pb.Schema, error) {
		if name == deletedTopic {
			return nil, nil
		}
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		client, err := pubsub.NewTopicAdminClient(ctx, endpoints.PubSubOptions()...)
		if err != nil {
			return nil, gcp.SignInError(err)
		}
		defer client.Close()
		topic, err := client.GetTopic(ctx, &pb.GetTopicRequest{Topic: name}, gcp.NoRetry)
		if err != nil {
			return nil, explain(name, err)
		}
		schema := topic.GetSchemaSettings().GetSchema()
		if schema == "" || schema == deletedSchema {
			return nil, nil
		}
		return listRevisions(ctx, endpoints, schema, wanted)
	}
}

var revisionID = regexp.MustCompile(`^[0-9A-Za-z]{1,32}$`)

func listRevisions(ctx context.Context, endpoints gcp.Endpoints, name, wanted string) (revisions []*pb.Schema, err error) {
	client, err := pubsub.NewSchemaClient(ctx, endpoints.PubSubOptions()...)
	if err != nil {
		return nil, gcp.SignInError(err)
	}
	defer client.Close()
	list := client.ListSchemaRevisions(ctx, &pb.ListSchemaRevisionsRequest{Name: name, View: pb.SchemaView_FULL}, gcp.NoRetry)
	for {
		revision, err := list.Next()
		if errors.Is(err, iterator.Done) {
			break
		}
		if err != nil {
			return nil, explain(name, err)
		}
		revisions = append(revisions, revision)
	}
	if !revisionID.MatchString(wanted) || slices.ContainsFunc(revisions, func(r *pb.Schema) bool { return r.RevisionId == wanted }) {
		return revisions, nil
	}
	// Nothing promises that a listing shows a revision at once.
	revision, err := client.GetSchema(ctx, &pb.GetSchemaRequest{Name: name + "@" + wanted, View: pb.SchemaView_FULL}, gcp.NoRetry)
	switch {
	case err == nil:
		return slices.Insert(revisions, 0, revision), nil
	case fault.Classify(err) == fault.Missing, fault.Classify(err) == fault.Invalid:
		return revisions, nil
	}
	return nil, explain(name, err)
}

func explain(resource string, err error) error {
	switch fault.Classify(err) {
	case fault.Denied:
		return fmt.Errorf("messages name a topic schema, and nestd may not read %s to fetch it; "+
			"grant its account roles/pubsub.viewer on the subscription, the topic and the schema: %w", resource, err)
	case fault.SignIn:
		return gcp.SignInError(err)
	default:
		return fmt.Errorf("fetching the topic's schema: %s: %w", resource, err)
	}
}
