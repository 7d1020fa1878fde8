package dev

import (
	"slices"
	"strings"
	"sync"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/internal/config"
	"nestd/internal/local/broker"
	"nestd/proto/spec"
)

// topics gives each subscription a topic of the same name.
type topics struct {
	broker *broker.Broker

	mu            sync.Mutex
	subscriptions map[string]*broker.Subscription
}

func topicOf(subscription string) string {
	return strings.Replace(subscription, "/subscriptions/", "/topics/", 1)
}

func (t *topics) add(subscription string) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.subscriptions[subscription] != nil {
		return nil
	}
	t.broker.ReserveTopic(topicOf(subscription))
	if t.subscriptions == nil {
		t.subscriptions = map[string]*broker.Subscription{}
	}
	t.subscriptions[subscription], err = t.broker.CreateSubscription(&pubsubpb.Subscription{Name: subscription, Topic: topicOf(subscription)})
	return err
}

// drained reports whether the config's pipelines have stored every message.
func (t *topics) drained(cfg *config.Config) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !slices.ContainsFunc(cfg.Pipelines, func(p *spec.Pipeline) bool {
		s := t.subscriptions[p.Subscription]
		return s != nil && s.Stats().Unacked > 0
	})
}
