package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	pb "cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"nestd/internal/local/rows"
)

// maxAppendBytes is the lower of the two limits that Google has given.
const maxAppendBytes = 10 << 20

// connection is one AppendRows call. Its requests inherit the stream and descriptor of earlier ones.
type connection struct {
	ctx    context.Context
	abort  context.CancelCauseFunc
	stream string
	writer *writerSchema
	told   *rows.Column // the table's schema as the client knows it
}

func (api *writeAPI) AppendRows(call pb.BigQueryWrite_AppendRowsServer) error {
	c := &connection{}
	c.ctx, c.abort = context.WithCancelCause(call.Context())
	defer c.abort(nil)
	defer api.attach(c)()

	requests := make(chan *pb.AppendRowsRequest)
	go c.receive(call, requests) // returning cancels the call, which ends this
	for {
		select {
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		case req, open := <-requests:
			if !open {
				return nil
			}
			response, err := api.serve(c, req)
			if err != nil {
				return err
			}
			if err := call.Send(response); err != nil {
				return err
			}
		}
	}
}

func (api *writeAPI) attach(c *connection) (detach func()) {
	defer api.db.lock()()
	api.connections[c] = struct{}{}
	api.totals.Connections++
	return func() {
		defer api.db.lock()()
		delete(api.connections, c)
	}
}

func (c *connection) receive(call pb.BigQueryWrite_AppendRowsServer, requests chan<- *pb.AppendRowsRequest) {
	for {
		req, err := call.Recv()
		if errors.Is(err, io.EOF) {
			close(requests)
			return
		}
		if err != nil {
			c.abort(err)
			return
		}
		select {
		case requests <- req:
		case <-c.ctx.Done():
			return
		}
	}
}

// serve answers one request, through the fault hook. An error ends the connection.
func (api *writeAPI) serve(c *connection, req *pb.AppendRowsRequest) (*pb.AppendRowsResponse, error) {
	unlock := api.db.lock()
	api.totals.Appends++
	hook := api.faults.current().onAppend
	unlock()
	if err := api.faults.admit("AppendRows", TablesUpdateData); err != nil {
		return nil, err
	}
	a, err := c.read(req)
	if err != nil {
		return nil, err
	}
	if err := api.checkRouting(c, a.Table); err != nil {
		return nil, err
	}
	var fault Fault
	if hook != nil {
		fault = hook(a.Append)
	}
	switch fault.Action {
	case Proceed:
		return api.answer(c, a), nil
	case Fail:
		return refusal(a, cmp.Or(fault.Err, status.Error(codes.Internal, "Internal error encountered."))), nil
	case CommitThenBreak:
		api.answer(c, a)
	case CommitLate:
		api.late.Go(func() {
			select {
			case <-fault.At:
				api.answer(c, a)
			case <-api.life.Done():
			}
		})
	case CommitSilently:
		api.answer(c, a)
		fallthrough
	case NeverAnswer:
		<-c.ctx.Done()
		return nil, context.Cause(c.ctx)
	}
	return nil, cmp.Or(fault.Err, status.Error(codes.Unavailable, "The connection was reset."))
}

// checkRouting fails a connection to a table outside the US that lacks the header which routes it there.
func (api *writeAPI) checkRouting(c *connection, table string) error {
	defer api.db.lock()()
	t := api.db.tables[table]
	if t != nil && t.definition.Location != location && len(metadata.ValueFromIncomingContext(c.ctx, "x-goog-request-params")) == 0 {
		return notFound("Table", table+" in location "+location)
	}
	return nil
}

func (c *connection) read(req *pb.AppendRowsRequest) (appendRequest, error) {
	if size := proto.Size(req); size > maxAppendBytes {
		return appendRequest{}, invalid(fmt.Sprintf("MessageSize is too large. Max allow: %d Actual: %d", maxAppendBytes, size))
	}
	c.stream = cmp.Or(req.WriteStream, c.stream)
	if descriptor := req.GetProtoRows().GetWriterSchema().GetProtoDescriptor(); descriptor != nil {
		// Google's helpers put every type directly under the row's. Nothing says that the service takes more.
		if slices.ContainsFunc(descriptor.NestedType, func(nested *descriptorpb.DescriptorProto) bool { return len(nested.NestedType) > 0 }) {
			return appendRequest{}, invalid("Invalid proto schema: types are nested more than one level deep.")
		}
		message, err := rows.Describe(descriptor)
		if err != nil {
			return appendRequest{}, invalid(err.Error())
		}
		c.writer = &writerSchema{message: message}
	}
	if c.stream == "" || c.writer == nil {
		return appendRequest{}, invalid("The first request of a connection must name the write stream and give a proto writer schema.")
	}
	a := appendRequest{writer: c.writer, rows: req.GetProtoRows().GetRows().GetSerializedRows()}
	a.Table, _ = parsePath(c.stream)
	a.Stream, a.Offset, a.Rows = c.stream, -1, len(a.rows)
	if req.Offset != nil {
		a.Offset = req.Offset.Value
		if a.Offset < 0 {
			return appendRequest{}, invalid("The offset is negative.")
		}
	}
	return a, nil
}

func (api *writeAPI) breakConnections(err error) {
	defer api.db.lock()()
	for c := range api.connections {
		c.abort(err)
	}
}
