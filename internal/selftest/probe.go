package selftest

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"nestd/ingest/fault"
	"nestd/ingest/table"
	"nestd/proto"
)

// probeTable is a table that the checks append to themselves, through the client that the daemon uses.
type probeTable struct {
	box    *sandbox
	layout *proto.Layout
	client *table.Client
	rows   *table.Table // nil until the table exists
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
	row := appendNumber(nil, p.layout.Day, int64(day))
	return append(appendField(row, p.layout.Row.Child("entity"), []byte(entity)), more...)
}

func appendNumber(dst []byte, c *proto.Column, n int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, c.Number, protowire.VarintType), uint64(n))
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
