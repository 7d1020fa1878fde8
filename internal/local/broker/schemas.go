package broker

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// The service's limits on a schema.
const maxDefinitionBytes, maxRevisions = 300 << 10, 20

var schemaName = regexp.MustCompile(`^projects/[^/]+/schemas/[A-Za-z][\w.~+%-]{2,254}$`)

// Schemas is the schema service. Unlike Pub/Sub's, it does not check that a new revision is compatible with the last.
type Schemas struct {
	pb.UnimplementedSchemaServiceServer

	mu        sync.Mutex
	revisions map[string][]*revision // by schema, newest first
	refusal   error
	reads     int
}

// Refuse makes each call that reads a schema fail with err, until it is called with nil.
func (s *Schemas) Refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
}

// Reads counts the calls that read a schema, refused ones included.
func (s *Schemas) Reads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads
}

// CreateSchema adds a schema with one revision.
func (s *Schemas) CreateSchema(_ context.Context, req *pb.CreateSchemaRequest) (*pb.Schema, error) {
	name := req.Parent + "/schemas/" + req.SchemaId
	if !schemaName.MatchString(name) {
		return nil, invalidName(name)
	}
	r, err := newRevision(name, req.Schema)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revisions[name] != nil {
		return nil, alreadyExists(name)
	}
	if s.revisions == nil {
		s.revisions = map[string][]*revision{}
	}
	s.revisions[name] = []*revision{r}
	return r.Schema, nil
}

// CommitSchema adds a revision.
func (s *Schemas) CommitSchema(_ context.Context, req *pb.CommitSchemaRequest) (*pb.Schema, error) {
	r, err := newRevision(req.Name, req.Schema)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch earlier := s.revisions[req.Name]; {
	case earlier == nil:
		return nil, notFound(req.Name)
	case earlier[0].Type != r.Type:
		return nil, invalid("A revision must have the type of its schema.")
	case len(earlier) == maxRevisions:
		return nil, status.Errorf(codes.ResourceExhausted, "A schema may have at most %d revisions.", maxRevisions)
	}
	s.revisions[req.Name] = append([]*revision{r}, s.revisions[req.Name]...)
	return r.Schema, nil
}

func newRevision(name string, given *pb.Schema) (*revision, error) {
	if size := len(given.GetDefinition()); size > maxDefinitionBytes {
		return nil, tooLarge("definition_size", size, maxDefinitionBytes)
	}
	fits, err := newValidator(given)
	if err != nil {
		return nil, invalid("Invalid schema definition: " + err.Error())
	}
	s := proto.CloneOf(given)
	s.Name, s.RevisionId, s.RevisionCreateTime = name, fmt.Sprintf("%08x", rand.Uint32()), timestamppb.Now()
	return &revision{s, fits}, nil
}

// ValidateSchema checks a definition.
func (s *Schemas) ValidateSchema(_ context.Context, req *pb.ValidateSchemaRequest) (*pb.ValidateSchemaResponse, error) {
	_, err := newRevision("", req.Schema)
	return &pb.ValidateSchemaResponse{}, err
}

// find gives a schema's revisions, and the index of the one that NAME@REVISION names, or of the newest.
// The caller holds the lock.
func (s *Schemas) find(name string) (all []*revision, index int, err error) {
	schema, id, _ := strings.Cut(name, "@")
	all = s.revisions[schema]
	index = slices.IndexFunc(all, func(r *revision) bool { return id == "" || r.RevisionId == id })
	if index < 0 {
		return nil, 0, notFound(name)
	}
	return all, index, nil
}

// read is find for a call that reads a schema.
func (s *Schemas) read(name string) (all []*revision, index int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reads++
	if s.refusal != nil {
		return nil, 0, s.refusal
	}
	return s.find(name)
}

func (r *revision) view(full bool) *pb.Schema {
	if full {
		return r.Schema
	}
	return &pb.Schema{Name: r.Name, Type: r.Type, RevisionId: r.RevisionId, RevisionCreateTime: r.RevisionCreateTime}
}

// GetSchema gives one revision, with its definition unless the view is BASIC.
func (s *Schemas) GetSchema(_ context.Context, req *pb.GetSchemaRequest) (*pb.Schema, error) {
	all, i, err := s.read(req.Name)
	if err != nil {
		return nil, err
	}
	return all[i].view(req.View != pb.SchemaView_BASIC), nil
}

// ListSchemaRevisions gives all revisions in one page, with their definitions only if the view is FULL.
func (s *Schemas) ListSchemaRevisions(_ context.Context, req *pb.ListSchemaRevisionsRequest) (*pb.ListSchemaRevisionsResponse, error) {
	all, _, err := s.read(req.Name)
	list := &pb.ListSchemaRevisionsResponse{}
	for _, r := range all {
		list.Schemas = append(list.Schemas, r.view(req.View == pb.SchemaView_FULL))
	}
	return list, err
}

// DeleteSchemaRevision removes the revision NAME@REVISION, unless it is the only one.
func (s *Schemas) DeleteSchemaRevision(_ context.Context, req *pb.DeleteSchemaRevisionRequest) (*pb.Schema, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, i, err := s.find(req.Name)
	switch {
	case err != nil:
		return nil, err
	case !strings.Contains(req.Name, "@"):
		return nil, invalidName(req.Name)
	case len(all) == 1:
		return nil, status.Error(codes.FailedPrecondition, "A schema's only revision cannot be deleted.")
	}
	s.revisions[all[i].Name] = slices.Concat(all[:i], all[i+1:])
	return all[i].Schema, nil
}

// DeleteSchema removes a schema. Its topics then refuse every message.
func (s *Schemas) DeleteSchema(_ context.Context, req *pb.DeleteSchemaRequest) (*emptypb.Empty, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.revisions[req.Name] == nil {
		return nil, notFound(req.Name)
	}
	delete(s.revisions, req.Name)
	return &emptypb.Empty{}, nil
}

// allowed gives the revisions that a topic takes, newest first.
func (s *Schemas) allowed(settings *pb.SchemaSettings) ([]*revision, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, newest, err := s.find(settings.Schema + "@" + settings.LastRevisionId)
	if err != nil {
		return nil, err
	}
	oldest := slices.IndexFunc(all, func(r *revision) bool { return r.RevisionId == settings.FirstRevisionId })
	if oldest < 0 {
		return all[newest:], nil
	}
	return all[newest:max(oldest+1, newest)], nil
}
