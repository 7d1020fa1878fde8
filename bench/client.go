package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"cloud.google.com/go/pubsub/v2"

	"nestd/internal/gcp"
)

// receiveOnlyCommand makes this program the yardstick instead of the benchmark.
const receiveOnlyCommand = "receive-only"

// receiveOnly acks each message through Google's client, and does nothing else, until SIGTERM.
func receiveOnly() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	client, err := pubsub.NewClient(ctx, "bench", gcp.FromEnv().PubSubOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	subscriber := client.Subscriber("events0")
	subscriber.ReceiveSettings.MaxOutstandingMessages = 50_000
	return subscriber.Receive(ctx, func(_ context.Context, m *pubsub.Message) { m.Ack() })
}

// officialClient times receiveOnly on the taxi case's messages.
func officialClient(b *bench) (cost, error) {
	self, err := os.Executable()
	if err != nil {
		return cost{}, err
	}
	s, err := b.stage(taxi(b.events), 1)
	if err != nil {
		return cost{}, err
	}
	defer s.close()
	s.launch(self, receiveOnlyCommand)
	s.publish(0)
	s.stop()
	return s.cost, s.err
}
