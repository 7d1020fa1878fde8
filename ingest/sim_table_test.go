package ingest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
	"nestd/proto"
)

// fakeTable compares offsets and never contents, and may commit an append long after it has failed.
type fakeTable struct {
	*simulation
	identity int
	hidden   map[string]int // by column: how many appends will not see it yet
	streams  []*fakeStream
	late     []fakeAppend
	landed   []record // those of an earlier table of the name too

	// How it rejects rows.
	offsetFirst   bool // a taken offset is reported before bad rows
	omitRowErrors bool
	fussy         bool // about some dead letters
}

type fakeStream struct {
	rows                     int64
	pending, finalized, gone bool
	sent                     map[int64]string // by offset: the events that were sent there
}

type fakeAppend struct {
	stream *fakeStream
	offset int64
	rows   []record
}

func newFakeTable(s *simulation) *fakeTable {
	return &fakeTable{simulation: s, hidden: map[string]int{}, offsetFirst: s.chance(0.5), omitRowErrors: s.chance(0.3), fussy: s.chance(0.3)}
}

func (t *fakeTable) outage() error {
	if !t.dead && !t.faulty() {
		return nil
	}
	return status.Error([]codes.Code{codes.Unavailable, codes.Internal, codes.ResourceExhausted, codes.PermissionDenied, codes.Unauthenticated}[t.IntN(5)], "outage")
}

func columnPaths(prefix string, c *proto.Column) (paths []string) {
	for _, f := range c.Fields {
		paths = append(append(paths, prefix+f.Name), columnPaths(prefix+f.Name+".", f)...)
	}
	return paths
}

func (t *fakeTable) Prepare(_ context.Context, layout *proto.Layout) (string, error) {
	if err := t.outage(); err != nil {
		return "", err
	}
	shape, delay := layout.Row, t.IntN(4)
	if t == t.letters {
		shape = proto.DeadRow
	}
	for _, path := range columnPaths("", shape) {
		if _, exists := t.hidden[path]; !exists {
			t.hidden[path] = delay
		}
	}
	return strconv.Itoa(t.identity), nil
}

func (t *fakeTable) sees(shape *proto.Column) bool {
	all := true
	for _, path := range columnPaths("", shape) {
		if delay, exists := t.hidden[path]; !exists {
			all = false
		} else if delay > 0 {
			t.hidden[path], all = delay-1, false
		}
	}
	return all
}

func (t *fakeTable) Expiry() time.Duration { return 0 }

func (t *fakeTable) NewStream(context.Context) (string, error) { return t.newStream(false) }

func (t *fakeTable) NewPendingStream(context.Context) (string, error) { return t.newStream(true) }

func (t *fakeTable) newStream(pending bool) (string, error) {
	if err := t.outage(); err != nil {
		return "", err
	}
	t.streams = append(t.streams, &fakeStream{pending: pending, sent: map[int64]string{}})
	return strconv.Itoa(len(t.streams) - 1), nil
}

func (t *fakeTable) stream(name string) *fakeStream {
	i, err := strconv.Atoi(name)
	must(err)
	return t.streams[i]
}

func (t *fakeTable) Append(_ context.Context, stream string, offset int64, shape *proto.Column, rows [][]byte) error {
	defer t.meanwhile()
	t.meanwhile()
	if err := t.outage(); err != nil {
		if t.chance(0.5) {
			return fault.Unsent{Err: err}
		}
		return err
	}
	switch {
	case t.faulty() && t.chance(0.1):
		return status.Error(codes.NotFound, "a new table is not visible yet")
	case t.faulty() && t.chance(0.1) && t == t.letters:
		return fault.RowErrors{0: "someone has made a column REQUIRED for a while"}
	case !t.sees(shape):
		unknown, err := status.New(codes.InvalidArgument, "unknown column").WithDetails(&storagepb.StorageError{Code: storagepb.StorageError_SCHEMA_MISMATCH_EXTRA_FIELDS})
		must(err)
		return unknown.Err()
	}
	a := fakeAppend{stream: t.stream(stream), offset: offset}
	for _, row := range rows {
		a.rows = append(a.rows, parseRow(shape, row))
	}
	t.checkPosition(a)
	if t.faulty() {
		t.late = append(t.late, a)
		return status.Error(codes.DeadlineExceeded, "no answer")
	}
	if err := t.commit(a); !t.faulty() {
		return err
	}
	return errUnavailable
}

// checkPosition requires that a position is only ever sent the same events, even by a state restored from a snapshot.
func (t *fakeTable) checkPosition(a fakeAppend) {
	if a.stream.pending || t.sabotage == changeSealedBatch {
		return
	}
	var events []string
	for _, row := range a.rows {
		row = unwrap(row)
		events = append(events, fmt.Sprint(row.get("k").text, row.get("message_id").text, row.get("position").number))
		for _, e := range slices.Concat(row.all("trips"), row.all("refunds")) {
			events = append(events, e.get("eid").text)
		}
	}
	sent := strings.Join(events, " ")
	if before, ok := a.stream.sent[a.offset]; ok && before != sent {
		must(fmt.Errorf("%w: first %s, then %s", errPositionReused, before, sent))
	}
	a.stream.sent[a.offset] = sent
}

// unwrap gives the dead letter that a wrapped one stands for, and any other row as it is.
func unwrap(row record) record {
	if row.get("reason").text == WrappedReason {
		return parseRow(proto.DeadRow, []byte(row.get("data").text))
	}
	return row
}

func (t *fakeTable) rejects(row record) bool {
	if t == t.letters {
		id, err := strconv.Atoi(row.get("message_id").text)
		return t.fussy && err == nil && id%3 == 0
	}
	return slices.ContainsFunc(slices.Concat(row.all("trips"), row.all("refunds")), func(e field) bool { return e.get("fare").number == poisonFare })
}

func (t *fakeTable) commit(a fakeAppend) error {
	rejected := fault.RowErrors{}
	for i, row := range a.rows {
		if t.rejects(row) && (len(rejected) == 0 || t.chance(0.5)) { // the list need not be complete
			rejected[i] = "bad value"
		}
	}
	taken := !a.stream.pending && a.offset < a.stream.rows
	switch {
	case a.stream.gone && t.omitRowErrors:
		return &fault.Refusal{Reason: "the stream has expired"}
	case a.stream.gone:
		return status.Error(codes.NotFound, "no such stream")
	case a.stream.finalized:
		return status.Error(codes.InvalidArgument, "the stream is finalized")
	case taken && (t.offsetFirst || len(rejected) == 0):
		return status.Error(codes.AlreadyExists, "the offset is taken")
	case len(rejected) > 0 && t.omitRowErrors:
		return &fault.Refusal{Reason: "bad value"}
	case len(rejected) > 0:
		return rejected
	case a.stream.pending:
		return nil
	case a.offset > a.stream.rows:
		return status.Error(codes.OutOfRange, "the offset is past the end")
	}
	a.stream.rows += int64(len(a.rows))
	for _, row := range a.rows {
		t.landed = append(t.landed, unwrap(row))
	}
	return nil
}

func (t *fakeTable) commitLate() {
	if len(t.late) > 0 {
		i := t.IntN(len(t.late))
		_ = t.commit(t.late[i]) // nobody is left to hear the answer
		t.late = slices.Delete(t.late, i, i+1)
	}
}

func (t *fakeTable) Finalize(_ context.Context, name string) (int64, error) {
	stream := t.stream(name)
	if err := t.outage(); err != nil {
		return 0, err
	} else if stream.gone {
		return 0, status.Error(codes.NotFound, "no such stream")
	}
	stream.finalized = true
	if t.faulty() {
		return 0, errUnavailable
	}
	return stream.rows, nil
}

func (t *fakeTable) Release(string) {}

func (t *fakeTable) finalizeOne() {
	if len(t.streams) > 0 && t.faulty() {
		t.streams[t.IntN(len(t.streams))].finalized = true
	}
}

func (t *fakeTable) expireStreams() {
	for _, stream := range t.streams {
		stream.gone = true
	}
}

func (t *fakeTable) recreate() {
	t.expireStreams()
	t.identity++
	clear(t.hidden)
}
