package topicschema

import (
	"slices"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/proto/decode"
)

// maxRevisions bounds a catalog. Pub/Sub keeps 20 revisions of a schema.
const maxRevisions = 60

// catalog is every revision that has been seen. It does not change once made.
type catalog struct {
	revisions []*revision // newest first
	listed    int         // how many of the first ones Pub/Sub still had when it was last asked
	byID      map[string]*revision
}

// with gives a catalog that starts with Pub/Sub's latest listing, and reports whether that had anything new.
func (c *catalog) with(listing []*pb.Schema) (_ *catalog, grown bool) {
	next := &catalog{byID: map[string]*revision{}}
	add := func(r *revision) {
		if next.byID[r.RevisionId] == nil && len(next.revisions) < maxRevisions {
			next.byID[r.RevisionId], next.revisions = r, append(next.revisions, r)
		}
	}
	for _, s := range listing {
		r := c.byID[s.RevisionId]
		if r == nil {
			r, grown = newRevision(s), true
		}
		add(r)
	}
	next.listed = len(next.revisions)
	for _, r := range c.revisions {
		add(r)
	}
	return next, grown
}

// find gives what reads a message, or nil.
func (c *catalog) find(attributes map[string]string) decode.Schema {
	id := attributes[decode.SchemaRevisionAttribute]
	if r := c.byID[id]; r != nil {
		return r.reader()
	}
	// The revision is deleted. Another of the same schema will do, except for binary Avro.
	name, deleted := attributes[decode.SchemaNameAttribute], c.revisions[c.listed:]
	if name == deletedSchema && len(deleted) > 0 {
		name = deleted[0].schemaName()
	}
	newest := slices.IndexFunc(c.revisions, func(r *revision) bool { return r.schemaName() == name })
	switch {
	case newest < 0:
		return nil
	case c.revisions[newest].Type != pb.Schema_AVRO || attributes[decode.SchemaEncodingAttribute] == "JSON":
		return c.revisions[newest].reader()
	case id != deletedRevision: // it is none of those that were saved
		return nil
	}
	var saved candidates
	for _, r := range deleted {
		if r.schemaName() == name && r.reader() != nil {
			saved = append(saved, r.reader())
		}
	}
	if saved == nil {
		return nil
	}
	return saved
}
