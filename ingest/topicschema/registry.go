package topicschema

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/protobuf/proto"

	"nestd/proto/decode"
)

// A revision that Pub/Sub does not have is asked for again after missLife. On a topic without a schema a publisher can
// make up any number of them, so no more than maxMisses are asked for in that time.
const (
	missLife  = time.Minute
	maxMisses = 20
)

// Registry holds the revisions of one topic's schema, and fetches those that it lacks. It keeps revisions that Pub/Sub
// has deleted, because a backlog can outlive them. It is safe for concurrent use.
type Registry struct {
	source  Source
	catalog atomic.Pointer[catalog]
	unsaved atomic.Bool

	mu     sync.Mutex // held while the catalog is being replaced
	misses map[string]time.Time
}

// NewRegistry returns an empty Registry.
func NewRegistry(source Source) *Registry {
	r := &Registry{source: source, misses: map[string]time.Time{}}
	r.catalog.Store(&catalog{})
	return r
}

// Find implements decode.Revisions for messages that have been through Resolve.
func (r *Registry) Find(m *decode.Message) decode.Schema { return r.catalog.Load().find(m.Attributes) }

// Definition gives a revision as Pub/Sub gave it, or nil.
func (r *Registry) Definition(id string) *pb.Schema {
	if found := r.catalog.Load().byID[id]; found != nil {
		return found.Schema
	}
	return nil
}

// Resolve fetches the revisions that the messages name. An error is an outage: the messages must wait.
func (r *Registry) Resolve(ctx context.Context, messages []decode.Message) error {
	for i := range messages {
		attributes := messages[i].Attributes
		id := attributes[decode.SchemaRevisionAttribute]
		if id == "" || r.catalog.Load().byID[id] != nil || attributes[decode.DecodedAttribute] != "" {
			continue
		}
		if err := r.fetch(ctx, id); err != nil {
			return err
		}
	}
	return nil
}

func (r *Registry) fetch(ctx context.Context, id string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.misses, func(_ string, at time.Time) bool { return now.Sub(at) >= missLife })
	if _, missed := r.misses[id]; missed || len(r.misses) >= maxMisses || r.catalog.Load().byID[id] != nil {
		return nil
	}
	listing, err := r.source(ctx, id)
	if err != nil {
		return err
	}
	next, grown := r.catalog.Load().with(listing)
	r.catalog.Store(next)
	if grown {
		r.unsaved.Store(true)
	}
	if next.byID[id] == nil {
		r.misses[id] = now
	}
	return nil
}

// Unsaved gives all the definitions, for Load, if one has been fetched since the last call. Otherwise it gives nil.
// They are a stored format: a ListSchemaRevisionsResponse.
func (r *Registry) Unsaved() []byte {
	if !r.unsaved.Swap(false) {
		return nil
	}
	var all pb.ListSchemaRevisionsResponse
	for _, known := range r.catalog.Load().revisions {
		all.Schemas = append(all.Schemas, known.Schema)
	}
	saved, _ := proto.Marshal(&all) // they were unmarshaled, so they are valid
	return saved
}

// Load adds the definitions that Unsaved gave.
func (r *Registry) Load(saved []byte) error {
	var all pb.ListSchemaRevisionsResponse
	if err := proto.Unmarshal(saved, &all); err != nil {
		return fmt.Errorf("reading the saved schema definitions: %w", err)
	}
	r.Add(all.Schemas...)
	return nil
}

// Add makes definitions known without fetching them.
func (r *Registry) Add(definitions ...*pb.Schema) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next, _ := r.catalog.Load().with(definitions)
	r.catalog.Store(next)
}
