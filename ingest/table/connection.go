package table

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"time"

	storage "cloud.google.com/go/bigquery/storage/apiv1"
	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/proto"
)

// connection is an open AppendRows call, with one append in flight at a time. It uses the generated client
// because managedwriter cannot send the routing header that Google asks for, and retries opening for ever.
type connection struct {
	call     storagepb.BigQueryWrite_AppendRowsClient
	close    context.CancelFunc
	stream   string
	shape    *proto.Column
	lastUsed time.Time // zero before the first append
}

// maxIdle is well before BigQuery closes an idle connection, which would leave the next append's fate unknown.
const maxIdle = 5 * time.Minute

// connect opens a connection that outlives ctx.
func connect(ctx context.Context, client *storage.BigQueryWriteClient, stream string, shape *proto.Column) (*connection, error) {
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	call, err := client.AppendRows(gcp.Route(life, "write_stream", stream), gcp.NoRetry)
	if err != nil {
		cancel()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return &connection{call: call, close: cancel, stream: stream, shape: shape}, nil
}

// suits reports whether c, which may be nil, can take the next append.
func (c *connection) suits(shape *proto.Column) bool {
	return c != nil && c.shape == shape && time.Since(c.lastUsed) < maxIdle
}

// append sends rows and waits for the answer. If ctx ends first, it closes the connection.
func (c *connection) append(ctx context.Context, offset int64, rows [][]byte) error {
	data := &storagepb.AppendRowsRequest_ProtoData{Rows: &storagepb.ProtoRows{SerializedRows: rows}}
	request := &storagepb.AppendRowsRequest{WriteStream: c.stream, Rows: &storagepb.AppendRowsRequest_ProtoRows{ProtoRows: data}}
	if offset >= 0 {
		request.Offset = wrapperspb.Int64(offset)
	}
	if c.lastUsed.IsZero() {
		request.TraceId, data.WriterSchema = "nestd", &storagepb.ProtoSchema{ProtoDescriptor: c.shape.Descriptor()}
	}
	c.lastUsed = time.Now()

	defer context.AfterFunc(ctx, c.close)()
	if err := c.call.Send(request); err != nil && !errors.Is(err, io.EOF) { // after EOF, Recv gives the cause
		return cmp.Or(ctx.Err(), err)
	}
	response, err := c.call.Recv()
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	rejected := fault.RowErrors{}
	for _, row := range response.RowErrors {
		if row.Index >= 0 && row.Index < int64(len(rows)) {
			rejected[int(row.Index)] = cmp.Or(row.Message, row.Code.String())
		}
	}
	if len(rejected) > 0 {
		return rejected
	}
	return status.ErrorProto(response.GetError())
}

// aboutTheSchema matches the start of the Write API's messages about a descriptor or a request's size.
// They name columns and types, and never values.
var aboutTheSchema = regexp.MustCompile(`(?i)^(the proto field mismatched with|invalid proto schema|input schema has more fields|` +
	`failed to parse input descriptor|(required )?field \S+ is (required|missing)|messagesize is too large)`)

// hideRows turns an invalid request's error into a fault.Refusal, unless it is about the schema or the stream.
func hideRows(err error, show bool) error {
	if fault.Classify(err) != fault.Invalid {
		return err
	}
	text := status.Convert(err).Message()
	if aboutTheSchema.MatchString(text) || fault.StorageCode(err) != storagepb.StorageError_STORAGE_ERROR_CODE_UNSPECIFIED {
		return err
	}
	return &fault.Refusal{Reason: text, Shown: show}
}
