package warehouse

import (
	"errors"
	"fmt"
	"time"

	pb "cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"nestd/internal/local/rows"
)

type appendRequest struct {
	Append
	writer *writerSchema
	rows   [][]byte
}

// writerSchema is a connection's descriptor, and its layout in the schema that it last met.
type writerSchema struct {
	message protoreflect.MessageDescriptor
	layout  *rows.Layout
}

func (s *writerSchema) bind(schema *rows.Column, stream string) (*rows.Layout, error) {
	if s.layout != nil && s.layout.Schema == schema {
		return s.layout, nil
	}
	var err error
	s.layout, err = rows.Bind(s.message, schema)
	if extra, ok := errors.AsType[*rows.ExtraFieldsError](err); ok {
		return nil, storageError(codes.InvalidArgument, pb.StorageError_SCHEMA_MISMATCH_EXTRA_FIELDS, stream, extra.Error())
	}
	if err != nil {
		return nil, invalid(err.Error())
	}
	return s.layout, nil
}

func refusal(a appendRequest, err error) *pb.AppendRowsResponse {
	return &pb.AppendRowsResponse{WriteStream: a.Stream, Response: &pb.AppendRowsResponse_Error{Error: status.Convert(err).Proto()}}
}

// answer commits all of an append or none. Rows are checked outside the lock, so the stream is looked at twice.
func (api *writeAPI) answer(c *connection, a appendRequest) *pb.AppendRowsResponse {
	unlock := api.db.lock()
	_, t, err := api.target(a)
	if err != nil {
		unlock()
		return refusal(a, err)
	}
	definition, schema, faults := t.definition, t.writerSchema(api.db.opts.Now()), api.faults.current()
	unlock()

	layout, err := a.writer.bind(schema, a.Stream)
	if err != nil {
		return refusal(a, err)
	}
	good, rowErrors := api.check(a, layout, definition, faults)
	if len(rowErrors) > 0 && faults.noRowErrors {
		return refusal(a, invalid(rowErrors[0].Message))
	}
	if len(rowErrors) > 0 {
		response := refusal(a, invalid("Errors found while processing rows. Please refer to the row_errors field for details. The list may not be complete because of the size limitations. Entity: "+a.Stream))
		response.RowErrors = rowErrors
		return response
	}

	defer api.db.lock()()
	s, t, err := api.target(a)
	if err == nil && !s.pending {
		err = api.db.commit(t, good)
	}
	if err != nil {
		return refusal(a, err)
	}
	result := &pb.AppendRowsResponse_AppendResult{}
	if !s.isDefault {
		result.Offset = wrapperspb.Int64(s.end)
	}
	s.end += int64(len(a.rows))
	response := &pb.AppendRowsResponse{WriteStream: a.Stream, Response: &pb.AppendRowsResponse_AppendResult_{AppendResult: result}}
	if c.told != nil && c.told != schema {
		response.UpdatedSchema = &pb.TableSchema{Fields: schema.Fields}
	}
	c.told = schema
	return response
}

// target finds where an append goes, if it may. Only its position counts, never its contents.
func (api *writeAPI) target(a appendRequest) (*writeStream, *table, error) {
	s, t, err := api.stream(a.Stream)
	if err != nil {
		return nil, nil, err
	}
	misplaced := func(code codes.Code, detail pb.StorageError_StorageErrorCode, where string) error {
		return storageError(code, detail, s.name, fmt.Sprintf("The offset is %s stream, expected offset %d, received %d", where, s.end, a.Offset))
	}
	switch {
	case s.finalized:
		err = storageError(codes.InvalidArgument, pb.StorageError_STREAM_FINALIZED, s.name, "Stream has been finalized and cannot be appended.")
	case len(a.rows) == 0:
		err = invalid("Rows must be specified.")
	case a.Offset < 0:
	case s.isDefault:
		err = invalid("The default stream takes no offsets.")
	case a.Offset < s.end:
		err = misplaced(codes.AlreadyExists, pb.StorageError_OFFSET_ALREADY_EXISTS, "within")
	case a.Offset > s.end:
		err = misplaced(codes.OutOfRange, pb.StorageError_OFFSET_OUT_OF_RANGE, "beyond")
	}
	return s, t, err
}

func (api *writeAPI) check(a appendRequest, layout *rows.Layout, definition *bq.Table, faults faults) (checked, []*pb.RowError) {
	if api.db.opts.CountOnly {
		return checked{size: TableStats{Rows: int64(len(a.rows))}}, nil
	}
	good := checked{layout: layout, rows: make([][]byte, 0, len(a.rows))}
	var rowErrors []*pb.RowError
	var row rows.Value
	bounds := api.partitionBounds(definition, layout.Schema)
	for i, data := range a.rows {
		expired := false
		err := layout.Decode(data, &row)
		if err == nil {
			expired, err = bounds.check(&row)
		}
		if err == nil && faults.reject != nil && faults.reject(a.Table, row.JSON(layout.Schema)) {
			err = errors.New("the row has an invalid value")
		}
		if err != nil {
			rowErrors = append(rowErrors, &pb.RowError{Index: int64(i), Code: pb.RowError_FIELDS_ERROR, Message: err.Error()})
			if len(rowErrors) == faults.maxRowErrors {
				break
			}
		} else if !expired {
			good.add(data, &row)
		}
	}
	return good, rowErrors
}

func (c *checked) add(data []byte, row *rows.Value) {
	c.rows = append(c.rows, data)
	c.size.Rows++
	c.size.LogicalBytes += rows.LogicalBytes(c.layout.Schema, row)
}

// partitionBounds is the days that appends may reach. The zero value allows any.
type partitionBounds struct {
	column              *rows.Column
	position            int
	first, last, oldest time.Time
}

func (api *writeAPI) partitionBounds(definition *bq.Table, schema *rows.Column) partitionBounds {
	p := definition.TimePartitioning
	if api.db.opts.AnyDate || p == nil || p.Field == "" {
		return partitionBounds{}
	}
	const day = 24 * time.Hour
	now := api.db.opts.Now().UTC()
	today := now.Truncate(day)
	b := partitionBounds{position: rows.Find(schema, p.Field), first: today.AddDate(0, 0, -3650), last: today.AddDate(1, 0, 1)}
	b.column = schema.Fields[b.position]
	if p.ExpirationMs > 0 && partitioning(definition).unit == "DAY" {
		// A partition's age counts from its end.
		b.oldest = time.UnixMilli(now.UnixMilli() - p.ExpirationMs).Truncate(day)
	}
	return b
}

func (b partitionBounds) check(row *rows.Value) (expired bool, err error) {
	if b.column == nil || !row.Items[b.position].Valid {
		return false, nil
	}
	t := row.Items[b.position].Time(b.column)
	if t.Before(b.first) || !t.Before(b.last) {
		return false, fmt.Errorf("value %s for field %s is outside the allowed bounds: you can only stream to partitions within 3650 days in the past and 1 year in the future", t.Format(time.DateOnly), b.column.Name)
	}
	return t.Before(b.oldest), nil
}
