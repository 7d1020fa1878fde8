package ingest

import (
	"context"
	"sync"
	"time"

	"nestd/proto"
	"nestd/proto/decode"
	"nestd/window"
)

// Subscription is where messages come from. Package fault classifies its errors.
type Subscription interface {
	// Check returns an error if the subscription cannot be used.
	Check(ctx context.Context) error
	// Receive sends deliveries until ctx ends or something fails that reconnecting did not cure.
	// Their messages are leased for Lease.
	Receive(ctx context.Context, deliveries chan<- *Delivery) error
	// Waiting says why an open Receive cannot deliver now, or is nil. It never blocks.
	Waiting() error
	Ack(ctx context.Context, ackIDs []string) error
	// Extend makes leases end this long from now. Zero gives the messages back.
	// A *fault.Partial names the messages for which it failed.
	Extend(ctx context.Context, ackIDs []string, lease time.Duration) error
}

// Schemas are the topic schemas that a subscription's messages name. It is safe for concurrent use.
type Schemas interface {
	decode.Revisions
	// Resolve fetches the definitions that the messages need. An error is an outage, and no fault of the messages.
	Resolve(ctx context.Context, messages []proto.Message) error
	// Unsaved gives all the definitions if some were fetched since its last call, and else nil.
	Unsaved() []byte
	// Load takes what Unsaved gave.
	Load(definitions []byte) error
}

const schemaMetadata = "schemas"

// loadSchemas gives back the definitions that the store has saved.
func loadSchemas(store *window.Store, schemas Schemas) error {
	definitions, err := store.Metadata(schemaMetadata)
	if definitions == nil || schemas == nil {
		return err
	}
	return schemas.Load(definitions)
}

// Lease is how long a message is nestd's before Pub/Sub delivers it again, unless that is extended.
const Lease = time.Minute

// Delivery is messages that came together. A pipeline only reads them.
type Delivery struct {
	Messages []proto.Message
	AckIDs   []string // one for each message
	// Release, if set, gives back the memory of Messages. AckIDs stay valid.
	Release func()
}

// source is the stages that take a subscription's messages into the store, and ack them.
type source struct {
	leases    *leases
	puller    *puller
	mappers   *mapperPool
	gatherer  *gatherer
	committer *committer
	acker     *acker
}

func newSource(c *core, it *intake) *source {
	s := &source{leases: newLeases(c)}
	storeFull := newSignal()
	s.mappers = newMapperPool(c, s.leases)
	s.puller = &puller{core: c, mappers: s.mappers, storeFull: storeFull}
	s.gatherer = newGatherer(c, s.leases)
	s.acker = newAcker(c, s.leases)
	s.committer = &committer{core: c, intake: it, storeFull: storeFull}
	return s
}

// run pulls until the stage pulling ends, and returns once what was pulled is committed, or the stage committing ends.
// The acks may then still be on their way, as tasks of the group acks.
func (s *source) run(stages *stages, acks *sync.WaitGroup) {
	var running sync.WaitGroup
	running.Go(func() { s.mappers.run(stages.committing) })
	running.Go(func() { s.gatherer.run(s.mappers.inOrder) })
	running.Go(func() {
		for c := range s.gatherer.gathered {
			stored, err := s.committer.commit(stages.committing, c)
			stages.check(err)
			s.gatherer.free <- c
			if len(stored.leases) > 0 {
				// The next messages are mapped and committed while the store and Pub/Sub answer for these.
				patience := s.acker.admit(stored)
				acks.Go(func() { stages.check(s.acker.acknowledge(stages.acking, stages.pulling, stored, patience)) })
			}
		}
	})
	stages.check(s.puller.run(stages.pulling))
	s.mappers.close()
	running.Wait()
}
