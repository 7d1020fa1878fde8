package selftest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/ingest/fault"
	"nestd/proto"
)

// streamChecks try the Write API. Each has a new stream of the probe table, and an entity of its own.
type streamChecks struct{ *probeTable }

func (p streamChecks) checks() []check {
	onStream := func(run func(ctx context.Context, stream string) error) func(context.Context) error {
		return func(ctx context.Context) error {
			stream, err := p.newStream(ctx)
			if err != nil {
				return err
			}
			defer p.rows.Release(stream)
			return run(ctx, stream)
		}
	}
	return []check{{
		"offsets", "An append that repeats an offset is refused.",
		"a retried append is written once.", "retries can repeat rows; query the views, and run `nestd compact`.", onStream(p.offsets),
	}, {
		"fence", "Finalize stops a stream's appends, counts its rows exactly, and can be repeated.",
		"after a crash, nestd learns for certain whether its last batch was written.",
		"a crash can repeat a batch, or lose one; keep acked messages, so that a seek can bring them back.", onStream(p.fence),
	}, {
		"interleaving", "A row's bytes may alternate between the elements of two arrays.",
		"rows that nestd's first release wrote in this way are whole.",
		"rows that nestd's first release wrote may lack elements. This release writes each array in one piece.", onStream(p.interleaving),
	}, {
		"rejection", "A PENDING stream refuses the rows that a table refuses, and shows none of its rows.",
		"an event that BigQuery rejects is found, and becomes a dead letter.", "an event that BigQuery rejects can hold up its batch.", onStream(p.rejection),
	}, {
		"edges", "The Write API takes NaN, and the oldest and newest days that nestd sends.",
		"nestd's own limits are within BigQuery's.", "such events become dead letters.", onStream(p.edges),
	}, {
		"leaves", "Reading an array's length, or one field of an element, does not bill the array's other fields.",
		"queries through the views bill only the columns that they use.", "views over several arrays bill more than `nestd plan` says.", onStream(p.leaves),
	}, {
		"recreation", "A stream of a dropped table does not take rows and lose them.",
		"a table can be dropped and made again while nestd runs.", "stop nestd before dropping its table, and wait some minutes to start it.", onStream(p.recreation),
	}}
}

func (p streamChecks) offsets(ctx context.Context, stream string) error {
	row := p.row("offsets", p.today())
	if err := p.append(ctx, stream, 0, row); err != nil {
		return err
	}
	switch err := p.rows.Append(ctx, stream, 0, p.layout.Row, [][]byte{row}); {
	case err == nil:
		return contradiction("the repeated append was accepted")
	case fault.Classify(err).Temporary():
		return err
	case fault.Classify(err) != fault.OffsetTaken:
		return contradictionf("the repeated append gave %v, not ALREADY_EXISTS", err)
	}
	return p.expectRows(ctx, "offsets", 1)
}

// fence finalizes a stream through a second client, as a new instance does, while the first is still appending.
func (p streamChecks) fence(ctx context.Context, stream string) error {
	rows := [][]byte{p.row("fence", p.today())}
	if err := p.append(ctx, stream, 0, rows...); err != nil {
		return err
	}
	finalized, stopped := make(chan struct{}), make(chan error, 1)
	go func() { stopped <- p.appendUntil(ctx, finalized, stream, rows) }()
	successor := p.client.Rows()
	finalize := func(ctx context.Context) (int64, error) { return successor.Finalize(ctx, stream) }
	count, err := fault.RetryValue(ctx, finalize)
	close(finalized)
	refusal := <-stopped
	switch {
	case err != nil:
		return err
	case refusal == nil:
		return contradiction("an append that began after Finalize had returned was accepted")
	case !fault.Classify(refusal).EndsStream():
		return refusal
	}
	again, err := fault.RetryValue(ctx, finalize)
	if err != nil && fault.Classify(err).Temporary() {
		return err
	} else if err != nil || again != count {
		return contradictionf("Finalize counted %d rows, and a second call gave %d and the error %v", count, again, err)
	}
	return p.expectRows(ctx, "fence", count)
}

// appendUntil appends from offset 1 on until an append fails, or until one that began after done was closed succeeds.
func (p streamChecks) appendUntil(ctx context.Context, done <-chan struct{}, stream string, rows [][]byte) error {
	for offset, last := int64(1), false; !last; offset++ {
		select {
		case <-done:
			last = true
		default:
		}
		if err := p.rows.Append(ctx, stream, offset, p.layout.Row, rows); err != nil {
			return err
		}
	}
	return nil
}

func (p streamChecks) interleaving(ctx context.Context, stream string) error {
	var elements []byte
	for i, name := range []string{"odd", "even", "odd", "even"} {
		array := p.layout.Row.Child(name)
		elements = appendField(elements, array, appendNumber(nil, array.Child("n"), int64(i+1)))
	}
	if err := p.append(ctx, stream, 0, p.row("interleaving", p.today(), elements...)); isRejection(err) {
		return contradiction("BigQuery rejected such a row")
	} else if err != nil {
		return err
	}
	return p.box.expectNumbers(ctx, probesTable, "interleaving")
}

func isRejection(err error) bool {
	return err != nil && (fault.Classify(err) == fault.BadRows || fault.Classify(err) == fault.Refused)
}

func (p streamChecks) rejection(ctx context.Context, committed string) error {
	pending, err := fault.RetryValue(ctx, p.rows.NewPendingStream)
	if err != nil {
		return err
	}
	defer p.rows.Release(pending)
	good, bad := p.row("rejection", p.today()), p.row("rejection", p.today(), p.document("{")...)
	for kind, stream := range map[string]string{"COMMITTED": committed, "PENDING": pending} {
		switch err := p.append(ctx, stream, 0, good, bad); {
		case err == nil:
			return contradictionf("a %s stream took a row with broken JSON", kind)
		case !isRejection(err):
			return refusalContradicts(err)
		}
	}
	if err := p.append(ctx, pending, 0, good); err != nil {
		return refusalContradicts(err)
	}
	return p.expectRows(ctx, "rejection", 0)
}

func (p streamChecks) edges(ctx context.Context, stream string) error {
	samples := p.layout.Row.Child("samples")
	ratio := protowire.AppendFixed64(protowire.AppendTag(nil, samples.Child("ratio").Number, protowire.Fixed64Type), math.Float64bits(math.NaN()))
	days := p.layout.Streamable(time.Now())
	for offset, c := range []struct {
		what string
		row  []byte
	}{
		{"NaN", p.row("edges", p.today(), appendField(nil, samples, ratio)...)},
		{"the day " + proto.Date(days.First).Format(time.DateOnly), p.row("edges", days.First)},
		{"the day " + proto.Date(days.Last).Format(time.DateOnly), p.row("edges", days.Last)},
	} {
		if err := p.append(ctx, stream, int64(offset), c.row); isRejection(err) {
			return contradiction("BigQuery rejected " + c.what)
		} else if err != nil {
			return err
		}
	}
	return p.expectRows(ctx, "edges", 3)
}

// leaves asks for dry runs on a copy, because their bytes leave out rows that were just streamed.
func (p streamChecks) leaves(ctx context.Context, stream string) error {
	const size = 100_000
	if err := p.append(ctx, stream, 0, p.row("leaves", p.today(), p.document(fmt.Sprintf(`"%0*d"`, size, 0))...)); err != nil {
		return err
	}
	copied := p.box.table("leaves")
	_, err := p.box.query(ctx, "CREATE TABLE "+copied+" AS SELECT odd FROM "+p.box.table(probesTable)+" WHERE day >= DATE '2000-01-01' AND entity = 'leaves'")
	if err != nil {
		return err
	}
	whole, wholeErr := p.box.jobs.Estimate(ctx, "SELECT odd FROM "+copied)
	part, partErr := p.box.jobs.Estimate(ctx, "SELECT ARRAY_LENGTH(odd) AS length, odd[SAFE_OFFSET(0)].n FROM "+copied)
	switch err := errors.Join(wholeErr, partErr); {
	case err != nil:
		return err
	case whole < size:
		return fmt.Errorf("a dry run counts %d bytes in an array of %d, so it shows nothing", whole, size)
	case part >= size:
		return contradictionf("the length and one number bill %d of the array's %d bytes", part, whole)
	}
	return nil
}

func (p streamChecks) recreation(ctx context.Context, stream string) error {
	if err := p.append(ctx, stream, 0, p.row("dropped", p.today())); err != nil {
		return err
	}
	if err := p.box.rest.Tables.Delete(p.box.Project, p.box.name, probesTable).Context(ctx).Do(); err != nil {
		return err
	}
	if _, err := p.rows.Prepare(ctx, p.layout); err != nil {
		return err
	}
	err := fault.Retry(ctx, func(ctx context.Context) error {
		return p.rows.Append(ctx, stream, 1, p.layout.Row, [][]byte{p.row("recreation", p.today())})
	})
	switch {
	case err == nil:
		return p.expectRows(ctx, "recreation", 1)
	case fault.Classify(err).EndsStream():
		return nil
	default:
		return err
	}
}
