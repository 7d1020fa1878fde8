package warehouse

import (
	"context"
	"fmt"
	"regexp"
	"sync"

	pb "cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

var streamPath = regexp.MustCompile(`^(projects/([^/]+)/datasets/([^/]+)/tables/([^/]+))(?:(?:/streams)?/([^/]+))?$`)

const defaultStream = "_default"

// writeAPI serves the Storage Write API, with COMMITTED, PENDING and default streams. A PENDING one cannot be committed.
type writeAPI struct {
	pb.UnimplementedBigQueryWriteServer
	db     *catalog
	faults *injector
	life   context.Context
	late   sync.WaitGroup // appends that are yet to commit

	// The catalog's lock guards these.
	connections map[*connection]struct{}
	totals      Stats
}

// writeStream is a stream's position and state.
type writeStream struct {
	name      string
	created   *timestamppb.Timestamp
	isDefault bool
	pending   bool // its rows are checked and counted, and never committed
	finalized bool
	end       int64 // the next offset
}

// parsePath splits the resource name of a table or a stream; what it cannot read is empty.
func parsePath(path string) (table, streamID string) {
	m := streamPath.FindStringSubmatch(path)
	if m == nil {
		return "", ""
	}
	return m[2] + "." + m[3] + "." + m[4], m[5]
}

func storageError(code codes.Code, detail pb.StorageError_StorageErrorCode, entity, message string) error {
	st, err := status.New(code, message+" Entity: "+entity).WithDetails(&pb.StorageError{Code: detail, Entity: entity, ErrorMessage: message})
	if err != nil {
		return err
	}
	return st.Err()
}

// writable finds a table as the Write API sees it. The caller holds the lock.
func (api *writeAPI) writable(name, entity string) (*table, error) {
	t := api.db.tables[name]
	switch {
	case t == nil || api.db.opts.Now().Before(t.visibleAt):
		return nil, storageError(codes.NotFound, pb.StorageError_TABLE_NOT_FOUND, entity, "Requested entity was not found.")
	case t.definition.Type != "TABLE":
		return nil, invalid("Cannot write to " + name + ", which is a view.")
	}
	return t, nil
}

// stream finds a stream and its table. The caller holds the lock.
func (api *writeAPI) stream(name string) (*writeStream, *table, error) {
	tableName, id := parsePath(name)
	if id == "" {
		return nil, nil, invalid(fmt.Sprintf("Invalid stream name %q.", name))
	}
	t, err := api.writable(tableName, name)
	if err != nil {
		return nil, nil, err
	}
	if id == defaultStream && t.streams[name] == nil {
		t.streams[name] = &writeStream{name: name, isDefault: true, created: timestamppb.New(api.db.opts.Now())}
	}
	s := t.streams[name]
	if s == nil {
		return nil, nil, storageError(codes.NotFound, pb.StorageError_STREAM_NOT_FOUND, name, "Stream is not found.")
	}
	return s, t, nil
}

// describe shows the newest schema, even one that appends cannot use yet, as the service may.
func (s *writeStream) describe(t *table, view pb.WriteStreamView) *pb.WriteStream {
	d := &pb.WriteStream{
		Name: s.name, Type: pb.WriteStream_COMMITTED, WriteMode: pb.WriteStream_INSERT,
		CreateTime: s.created, CommitTime: s.created, Location: t.definition.Location,
	}
	if s.pending {
		d.Type, d.CommitTime = pb.WriteStream_PENDING, nil
	}
	if view == pb.WriteStreamView_FULL {
		d.TableSchema = &pb.TableSchema{Fields: t.schema.Fields}
	}
	return d
}

func (api *writeAPI) CreateWriteStream(_ context.Context, req *pb.CreateWriteStreamRequest) (*pb.WriteStream, error) {
	if err := api.faults.admit("CreateWriteStream", TablesUpdateData); err != nil {
		return nil, err
	}
	name, id := parsePath(req.Parent)
	if name == "" || id != "" {
		return nil, invalid(fmt.Sprintf("Invalid table name %q.", req.Parent))
	}
	kind := req.WriteStream.GetType()
	if kind != pb.WriteStream_COMMITTED && kind != pb.WriteStream_PENDING {
		return nil, status.Error(codes.Unimplemented, "The embedded BigQuery creates COMMITTED and PENDING streams only.")
	}
	defer api.db.lock()()
	t, err := api.writable(name, req.Parent)
	if status.Code(err) == codes.NotFound {
		return nil, denied(TablesUpdateData) // the service's answer for a table that is missing or new
	}
	if err != nil {
		return nil, err
	}
	s := &writeStream{name: req.Parent + "/streams/" + api.db.unique(), pending: kind == pb.WriteStream_PENDING, created: timestamppb.New(api.db.opts.Now())}
	t.streams[s.name] = s
	api.totals.StreamsCreated++
	return s.describe(t, pb.WriteStreamView_FULL), nil
}

func (api *writeAPI) GetWriteStream(_ context.Context, req *pb.GetWriteStreamRequest) (*pb.WriteStream, error) {
	if err := api.faults.admit("GetWriteStream", TablesGet); err != nil {
		return nil, err
	}
	defer api.db.lock()()
	s, t, err := api.stream(req.Name)
	if err != nil {
		return nil, err
	}
	return s.describe(t, req.View), nil
}

func (api *writeAPI) FinalizeWriteStream(_ context.Context, req *pb.FinalizeWriteStreamRequest) (*pb.FinalizeWriteStreamResponse, error) {
	if err := api.faults.admit("FinalizeWriteStream", TablesUpdateData); err != nil {
		return nil, err
	}
	defer api.db.lock()()
	s, _, err := api.stream(req.Name)
	if err != nil {
		return nil, err
	}
	if s.isDefault {
		return nil, storageError(codes.InvalidArgument, pb.StorageError_INVALID_STREAM_TYPE, s.name, "The default stream cannot be finalized.")
	}
	s.finalized = true
	return &pb.FinalizeWriteStreamResponse{RowCount: s.end}, nil
}
