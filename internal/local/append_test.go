package local_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/bigquery"
	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"cloud.google.com/go/bigquery/storage/managedwriter"
	"cloud.google.com/go/bigquery/storage/managedwriter/adapt"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"nestd/internal/local/parquetdir"
	"nestd/internal/local/warehouse"
)

const tablePath = "projects/p/datasets/d/tables/t"

func (b bigQuery) open(t *testing.T, s bigquery.Schema, kind managedwriter.StreamType) *managedwriter.ManagedStream {
	message := must(adapt.StorageSchemaToProto2Descriptor(must(adapt.BQSchemaToStorageTableSchema(s)), "root"))
	descriptor := must(adapt.NormalizeDescriptor(message.(protoreflect.MessageDescriptor)))
	stream := must(b.writer.NewManagedStream(t.Context(),
		managedwriter.WithDestinationTable(tablePath), managedwriter.WithType(kind), managedwriter.WithSchemaDescriptor(descriptor)))
	t.Cleanup(func() { stream.Close() })
	return stream
}

func row(daysFromToday int, size string) []byte {
	b := protowire.AppendVarint([]byte{1 << 3}, uint64(today.Unix()/86400+int64(daysFromToday)))
	return protowire.AppendString(append(b, 2<<3|2), size)
}

var fine = row(0, "M")

// send gives the outcome of an append: its code, then any storage error and bad rows.
func send(t *testing.T, stream *managedwriter.ManagedStream, offset int64, rows ...[]byte) string {
	result, err := stream.AppendRows(t.Context(), rows, managedwriter.WithOffset(offset))
	if err != nil {
		return status.Code(err).String()
	}
	response, err := result.FullResponse(t.Context())
	outcome := status.Code(err).String()
	for _, detail := range status.Convert(err).Details() {
		outcome += " " + detail.(*storagepb.StorageError).Code.String()
	}
	for _, e := range response.GetRowErrors() {
		outcome += fmt.Sprint(" ", e.Index)
	}
	return outcome
}

func TestOffsetsAndLostStreams(t *testing.T) {
	b := startBigQuery(t, warehouse.Options{})
	s := b.open(t, schema, managedwriter.CommittedStream)
	equal(t, "first", send(t, s, 0, fine, fine), "OK")
	equal(t, "behind", send(t, s, 1, row(0, "other")), "AlreadyExists OFFSET_ALREADY_EXISTS")
	equal(t, "ahead", send(t, s, 3, fine), "OutOfRange OFFSET_OUT_OF_RANGE")
	equal(t, "next", send(t, s, 2, fine), "OK")
	equal(t, "row", string(b.Rows(tableName)[2]), `{"day":"2026-06-01","größe":"M","details":[]}`)
	equal(t, "finalized at", must(s.Finalize(t.Context())), 3)
	equal(t, "finalized", send(t, s, 3, fine), "InvalidArgument STREAM_FINALIZED")
	b.ExpireStreams(tableName)
	equal(t, "expired", send(t, s, 3, fine), "NotFound STREAM_NOT_FOUND")

	s = b.open(t, schema, managedwriter.CommittedStream)
	b.FinalizeStreams(tableName)
	equal(t, "finalized by another", send(t, s, 0, fine), "InvalidArgument STREAM_FINALIZED")
	equal(t, "streams", b.Stats().StreamsCreated, 2)
	must(must(b.open(t, schema, managedwriter.DefaultStream).AppendRows(t.Context(), [][]byte{fine})).GetResult(t.Context()))
	equal(t, "size", b.TableStats(tableName), warehouse.TableStats{Rows: 4, LogicalBytes: 4 * 11})
	check(b.DropTable(tableName))
	equal(t, "dropped", send(t, s, 0, fine), "NotFound TABLE_NOT_FOUND")
}

func TestBadRowsSinkTheirAppend(t *testing.T) {
	b := startBigQuery(t, warehouse.Options{})
	s := b.open(t, schema, managedwriter.CommittedStream)
	b.RejectRows(func(_ string, row json.RawMessage) bool { return strings.Contains(string(row), "poison") })
	mixed := [][]byte{fine, row(0, "\xff"), row(-3651, "old"), row(367, "new"), fine[:len(fine)-1], row(0, "poison"), row(-3650, "")}
	equal(t, "all listed", send(t, s, 0, mixed...), "InvalidArgument 1 2 3 4 5")
	b.LimitRowErrors(1)
	equal(t, "one listed", send(t, s, 0, mixed...), "InvalidArgument 1")
	equal(t, "oversize", send(t, s, 0, row(0, strings.Repeat("x", 10<<20))), "InvalidArgument")
	retyped := b.open(t, bigquery.Schema{{Name: "day", Type: bigquery.BooleanFieldType}}, managedwriter.CommittedStream)
	equal(t, "retyped", send(t, retyped, 0, []byte{1 << 3, 1}), "InvalidArgument")
	equal(t, "rows", b.TableStats(tableName).Rows, 0)

	expiring := &bigquery.TimePartitioning{Field: "day", Expiration: 48 * time.Hour}
	must(b.table.Update(t.Context(), bigquery.TableMetadataToUpdate{TimePartitioning: expiring}, ""))
	equal(t, "expiring", send(t, b.open(t, schema, managedwriter.CommittedStream), 0, row(-3, ""), row(-2, "")), "OK")
	equal(t, "rows that have not expired", b.TableStats(tableName).Rows, 1)
}

func TestAnyDateAndCountOnly(t *testing.T) {
	for opts, kept := range map[*warehouse.Options]int{{AnyDate: true}: 1, {CountOnly: true}: 0} {
		b := startBigQuery(t, *opts)
		equal(t, "outcome", send(t, b.open(t, schema, managedwriter.CommittedStream), 0, row(-9000, "")), "OK")
		equal(t, "counted", b.TableStats(tableName).Rows, 1)
		equal(t, "kept", len(b.Rows(tableName)), kept)
	}
}

func TestASinkTakesTheRows(t *testing.T) {
	dir := t.TempDir()
	sink := must(parquetdir.New(dir, 1))
	b := startBigQuery(t, warehouse.Options{Sink: sink})
	s := b.open(t, schema, managedwriter.CommittedStream)
	obstacle := filepath.Join(dir, "t")
	check(os.WriteFile(obstacle, nil, 0o600))
	equal(t, "buffered", send(t, s, 0, fine), "OK")
	equal(t, "while the sink fails", send(t, s, 1, row(1, "S")), "Internal")
	check(os.Remove(obstacle))
	equal(t, "retried", send(t, s, 1, row(1, "S")), "OK")
	check(sink.Flush())
	equal(t, "files", len(must(filepath.Glob(filepath.Join(dir, "t", "day=2026-06-0[12]", "*.parquet")))), 2)
	equal(t, "counted", b.TableStats(tableName).Rows, 2)
	equal(t, "kept in memory", len(b.Rows(tableName)), 0)
}

func TestNewColumnsAndTablesLag(t *testing.T) {
	var minutes atomic.Int64
	b := startBigQuery(t, warehouse.Options{Now: func() time.Time { return today.Add(time.Duration(minutes.Load()) * time.Minute) }})
	b.SetLag(time.Minute)
	wider := withColumn(bigquery.FieldSchema{Name: "n", Type: bigquery.IntegerFieldType})
	old := b.open(t, schema, managedwriter.CommittedStream)
	must(b.table.Update(t.Context(), bigquery.TableMetadataToUpdate{Schema: wider}, ""))
	s := b.open(t, wider, managedwriter.CommittedStream)
	equal(t, "too early", send(t, s, 0, fine), "InvalidArgument SCHEMA_MISMATCH_EXTRA_FIELDS")
	equal(t, "the old descriptor", send(t, old, 0, fine), "OK")
	minutes.Add(1)
	equal(t, "in time", send(t, s, 0, fine), "OK")
	equal(t, "columns announced", len(must(must(old.AppendRows(t.Context(), [][]byte{fine})).UpdatedSchema(t.Context())).GetFields()), 4)

	create := func() error {
		_, err := b.writer.CreateWriteStream(t.Context(), &storagepb.CreateWriteStreamRequest{
			Parent: tablePath, WriteStream: &storagepb.WriteStream{Type: storagepb.WriteStream_COMMITTED},
		})
		return err
	}
	check(b.table.Delete(t.Context()))
	hasCode(t, "a missing table", create(), codes.PermissionDenied)
	check(b.table.Create(t.Context(), &bigquery.TableMetadata{Schema: schema}))
	hasCode(t, "a fresh table", create(), codes.PermissionDenied)
	minutes.Add(1)
	hasCode(t, "a settled table", create(), codes.OK)
	equal(t, "a stream of the dropped table", send(t, s, 1, fine), "NotFound STREAM_NOT_FOUND")
}

func TestAnAppendOutsideTheUSNeedsARoutingHeader(t *testing.T) {
	b := startBigQuery(t, warehouse.Options{})
	check(b.client.Dataset("d").DeleteWithContents(t.Context()))
	check(b.client.Dataset("d").Create(t.Context(), &bigquery.DatasetMetadata{Location: "EU"}))
	check(b.table.Create(t.Context(), &bigquery.TableMetadata{Schema: schema}))
	equal(t, "outcome", send(t, b.open(t, schema, managedwriter.CommittedStream), 0, fine), "NotFound")
}

func TestArraysNestToAnyDepthInAFlatDescriptor(t *testing.T) {
	const depth = 14
	b := startBigQuery(t, warehouse.Options{})
	nested, element, want := bigquery.Schema{{Name: "doc", Type: "JSON"}}, protowire.AppendString([]byte{1<<3 | 2}, `[18446744073709551617,"18446744073709551617"]`), `{"doc":[1.8446744073709552e+19,"18446744073709551617"]}`
	for range depth {
		nested = bigquery.Schema{{Name: "a", Type: "RECORD", Repeated: true, Schema: nested}}
		element = append(protowire.AppendBytes([]byte{1<<3 | 2}, element), 1<<3|2, 0)
		want = `{"a":[` + want + map[bool]string{true: `,{"doc":null}]}`, false: `,{"a":[]}]}`}[strings.HasPrefix(want, `{"doc"`)]
	}
	check(b.table.Delete(t.Context()))
	check(b.table.Create(t.Context(), &bigquery.TableMetadata{Schema: nested}))
	equal(t, "outcome", send(t, b.open(t, nested, managedwriter.CommittedStream), 0, element), "OK")
	equal(t, "row, with its long integer rounded", string(b.Rows(tableName)[0]), want)

	unflattened := &descriptorpb.DescriptorProto{Name: new("Row"), NestedType: []*descriptorpb.DescriptorProto{
		{Name: new("A"), NestedType: []*descriptorpb.DescriptorProto{{Name: new("B")}}},
	}}
	stream := must(b.writer.NewManagedStream(t.Context(), managedwriter.WithDestinationTable(tablePath),
		managedwriter.WithType(managedwriter.CommittedStream), managedwriter.WithSchemaDescriptor(unflattened)))
	defer stream.Close()
	equal(t, "types two levels down", send(t, stream, 0, []byte{}), "InvalidArgument")
}

func TestAppendFaults(t *testing.T) {
	const landed = "AlreadyExists OFFSET_ALREADY_EXISTS"
	release := make(chan time.Time)
	for _, c := range []struct {
		fault          warehouse.Fault
		outcome, retry string
	}{
		{warehouse.Fault{Action: warehouse.BreakBeforeCommit}, "Unavailable", "OK"},
		{warehouse.Fault{Action: warehouse.CommitThenBreak}, "Unavailable", landed},
		{warehouse.Fault{Action: warehouse.Fail, Err: status.Error(codes.ResourceExhausted, "quota")}, "ResourceExhausted", "OK"},
		{warehouse.Fault{Action: warehouse.CommitLate, At: release}, "Unavailable", landed},
		{warehouse.Fault{Action: warehouse.NeverAnswer}, "Aborted", "OK"},
		{warehouse.Fault{Action: warehouse.CommitSilently}, "Aborted", landed},
	} {
		b := startBigQuery(t, warehouse.Options{})
		s := b.open(t, schema, managedwriter.CommittedStream)
		b.OnAppend(func(warehouse.Append) warehouse.Fault {
			b.OnAppend(nil)
			if c.outcome == "Aborted" {
				b.AbortConnections()
			}
			return c.fault
		})
		equal(t, "outcome", send(t, s, 0, fine), c.outcome)
		if c.fault.At != nil {
			equal(t, "rows before the late commit", b.TableStats(tableName).Rows, 0)
			close(release)
			eventually(t, "the late commit", func() bool { return b.TableStats(tableName).Rows == 1 })
		}
		equal(t, "retry", send(t, s, 0, fine), c.retry)
		equal(t, "rows", len(b.Rows(tableName)), 1)
	}
}

func TestOutageAndDenial(t *testing.T) {
	b := startBigQuery(t, warehouse.Options{})
	s := b.open(t, schema, managedwriter.CommittedStream)
	var outcomes []string
	for _, change := range []func(){b.Down, b.Up, func() { b.Deny() }, b.Allow} {
		change()
		outcomes = append(outcomes, send(t, s, b.TableStats(tableName).Rows, fine))
	}
	if !slices.Equal(outcomes, []string{"Unavailable", "OK", "PermissionDenied", "OK"}) {
		t.Errorf("got %v", outcomes)
	}
}
