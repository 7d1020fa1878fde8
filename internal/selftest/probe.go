package selftest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/ingest/fault"
	"nestd/ingest/table"
	"nestd/proto"
)

// probeTable tries the Write API with appends of its own, through the client that the daemon uses.
type probeTable struct {
	box    *sandbox
	layout *proto.Layout
	client *table.Client
	rows   *table.Table // nil until the table exists
}

func (p *probeTable) checks() []check {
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

// newStream creates the table too, the first time.
func (p *probeTable) newStream(ctx context.Context) (stream string, err error) {
	if p.client == nil {
		if _, p.layout, err = p.box.config(probesTable); err != nil {
			return "", err
		}
		if p.client, err = table.NewClient(ctx, p.box.Endpoints, p.layout.Pipeline.Table); err != nil {
			return "", err
		}
		p.client.ShowRefusals, p.rows = true, p.client.Rows()
	}
	err = whileNew(ctx, func() (err error) {
		if _, err = p.rows.Prepare(ctx, p.layout); err == nil {
			stream, err = p.rows.NewStream(ctx)
		}
		return err
	})
	return stream, err
}

func (p *probeTable) close() {
	if p.client != nil {
		p.client.Close()
	}
}

// row is a row of this entity and day, with more fields already encoded.
func (p *probeTable) row(entity string, day int32, more ...byte) []byte {
	row := protowire.AppendVarint(protowire.AppendTag(nil, p.layout.Day.Number, protowire.VarintType), uint64(day))
	return append(appendField(row, p.layout.Row.Child("entity"), []byte(entity)), more...)
}

func appendField(dst []byte, c *proto.Column, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, c.Number, protowire.BytesType), content)
}

// document is an element of the array odd with this text in its JSON column.
func (p *probeTable) document(text string) []byte {
	odd := p.layout.Row.Child("odd")
	return appendField(nil, odd, appendField(nil, odd.Child("doc"), []byte(text)))
}

func (p *probeTable) today() int32 { return p.layout.DayOf(time.Now()) }

// append retries as the daemon would, so that only a lasting answer is judged.
func (p *probeTable) append(ctx context.Context, stream string, offset int64, rows ...[]byte) error {
	mayHaveCommitted := false
	return whileNew(ctx, func() error {
		err := p.rows.Append(ctx, stream, offset, p.layout.Row, rows)
		if err == nil || mayHaveCommitted && fault.Classify(err) == fault.OffsetTaken {
			return nil
		}
		mayHaveCommitted = mayHaveCommitted || fault.MayHaveCommitted(err)
		return err
	})
}

func (p *probeTable) expectRows(ctx context.Context, entity string, want int64) error {
	query := fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE day >= DATE '2000-01-01' AND entity = '%s'", p.box.table(probesTable), entity)
	return p.box.expect(ctx, "the rows in the table", query, strconv.FormatInt(want, 10))
}

func (p *probeTable) offsets(ctx context.Context, stream string) error {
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
func (p *probeTable) fence(ctx context.Context, stream string) error {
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
func (p *probeTable) appendUntil(ctx context.Context, done <-chan struct{}, stream string, rows [][]byte) error {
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

func isRejection(err error) bool {
	return err != nil && (fault.Classify(err) == fault.BadRows || fault.Classify(err) == fault.Refused)
}

func (p *probeTable) rejection(ctx context.Context, committed string) error {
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

func (p *probeTable) edges(ctx context.Context, stream string) error {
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
func (p *probeTable) leaves(ctx context.Context, stream string) error {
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

func (p *probeTable) recreation(ctx context.Context, stream string) error {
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
