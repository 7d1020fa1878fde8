// Package dead reads a pipeline's dead letters, and replays them into its table.
package dead

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest"
	"nestd/ingest/fault"
	"nestd/internal/gcp"
	"nestd/internal/query"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

// DeadLetter is a row of the dead-letter table.
type DeadLetter struct {
	Time time.Time
	Why
	proto.Message

	stored sql.LetterID // of its row or rows
}

// Why is what is wrong with an event.
type Why struct {
	Cause  proto.Cause
	Reason string
}

// Count is the number of letters or events that have the same fault.
type Count struct {
	Why
	Number int64
	Last   time.Time // zero in a replay's report
}

// Box is one pipeline's dead letters.
type Box struct {
	pipeline  *spec.Pipeline
	endpoints gcp.Endpoints
	jobs      *query.Jobs
}

// Open finds the pipeline's dead-letter table. project runs and pays for the queries.
func Open(ctx context.Context, endpoints gcp.Endpoints, project string, pipeline *spec.Pipeline) (*Box, error) {
	service, err := endpoints.REST(ctx)
	if err != nil {
		return nil, err
	}
	b := &Box{pipeline, endpoints, &query.Jobs{Service: service, Project: project, Purpose: "dead"}}
	table, err := b.describe(ctx, pipeline.Table.With(spec.DeadSuffix))
	if err != nil {
		return nil, err
	}
	b.jobs.Location = table.Location
	return b, nil
}

func (b *Box) describe(ctx context.Context, name spec.Table) (*bq.Table, error) {
	table, err := fault.RetryValue(ctx, func(ctx context.Context) (*bq.Table, error) {
		return b.jobs.Service.Tables.Get(name.Project, name.Dataset, name.Name).Context(ctx).Do()
	})
	return table, explain("get table "+name.String(), err)
}

// run keeps visit's errors apart from BigQuery's.
func (b *Box) run(ctx context.Context, action, statement string, visit func(*cells) error) error {
	var visitErr error
	err := b.jobs.Run(ctx, statement, func(row query.Row) error {
		c := &cells{row: row}
		visitErr = errors.Join(visit(c), c.err)
		return visitErr
	})
	if visitErr != nil {
		return visitErr
	}
	return explain(action, err)
}

func explain(action string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", action, err)
	switch fault.Classify(err) {
	case fault.Denied:
		return fmt.Errorf("%w; this needs roles/bigquery.jobUser on the project, and roles/bigquery.dataViewer on the dataset (dataEditor to replay)", err)
	case fault.Missing:
		return fmt.Errorf("%w; check project and table in the config; `nestd run` creates the tables", err)
	case fault.SignIn:
		return gcp.SignInError(err)
	default:
		return err
	}
}

// Summary counts the filter's letters by reason, the most frequent first.
func (b *Box) Summary(ctx context.Context, filter sql.DeadFilter) (counts []Count, err error) {
	err = b.run(ctx, "count the dead letters", sql.DeadSummary(b.pipeline.Table, filter), func(c *cells) error {
		counts = append(counts, Count{c.why(), c.number(), c.time()})
		return nil
	})
	return counts, err
}

var pieceNote = regexp.MustCompile(` \(data: piece (\d+) of (\d+)\)$`)

// Each visits the filter's letters. With their data, one that was too large for a row comes whole, unless
// some of its pieces are not among those chosen: then the others come as they are.
func (b *Box) Each(ctx context.Context, filter sql.DeadFilter, visit func(DeadLetter) error) error {
	var pieces []DeadLetter // of one letter, which the query's order keeps together
	finish := func() error {
		for _, l := range join(pieces) {
			if err := visit(l); err != nil {
				return err
			}
		}
		pieces = pieces[:0]
		return nil
	}
	err := b.run(ctx, "read the dead letters", sql.DeadLetters(b.pipeline.Table, filter), func(c *cells) error {
		l := unwrap(c.letter())
		if c.err != nil {
			return nil //nolint:nilerr // run reports it
		}
		if continues := len(pieces) > 0 && filter.Data && l.isPiece() && samePlace(l, pieces[0]); !continues {
			if err := finish(); err != nil {
				return err
			}
		}
		pieces = append(pieces, l)
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}

// unwrap gives the letter that BigQuery rejected, if l stands in for one and was read with its data.
func unwrap(l DeadLetter) DeadLetter {
	if l.Reason != ingest.WrappedReason {
		return l
	}
	inner := ingest.ReadDeadLetter(l.Data)
	if inner.Cause == "" {
		return l
	}
	return DeadLetter{inner.Time, Why{inner.Cause, inner.Text}, inner.Message, l.stored}
}

func (l DeadLetter) isPiece() bool { return pieceNote.MatchString(l.Reason) }

func samePlace(a, b DeadLetter) bool {
	return a.Time.Equal(b.Time) && string(a.ID) == string(b.ID) && a.Position == b.Position
}

// join gives the whole letter, if these are all of its pieces.
func join(pieces []DeadLetter) []DeadLetter {
	data, total := map[int][]byte{}, 0
	for _, p := range pieces {
		note := pieceNote.FindStringSubmatch(p.Reason)
		if note == nil {
			return pieces
		}
		number, _ := strconv.Atoi(note[1])
		total, _ = strconv.Atoi(note[2])
		data[number] = p.Data
	}
	if total == 0 || len(data) != total {
		return pieces
	}
	whole := pieces[0]
	whole.Reason, whole.Data = pieceNote.ReplaceAllString(whole.Reason, ""), nil
	for number := 1; number <= total; number++ {
		whole.Data = append(whole.Data, data[number]...)
	}
	return []DeadLetter{whole}
}

// cells reads a result's row from left to right, and keeps the first failure.
type cells struct {
	row query.Row
	err error
}

func (c *cells) check(err error) {
	if c.err == nil && err != nil {
		c.err = fmt.Errorf("BigQuery's answer is not what nestd wrote: %w", err)
	}
}

func (c *cells) text() (text string) {
	if len(c.row) == 0 {
		c.check(errors.New("a column is missing"))
		return ""
	}
	text, c.row = c.row[0], c.row[1:]
	return text
}

// optional reports false for NULL.
func (c *cells) optional() (int64, bool) {
	text := c.text()
	if text == "" {
		return 0, false
	}
	n, err := strconv.ParseInt(text, 10, 64)
	c.check(err)
	return n, true
}

func (c *cells) number() int64 {
	n, _ := c.optional()
	return n
}

func (c *cells) time() time.Time {
	if micros, ok := c.optional(); ok {
		return time.UnixMicro(micros).UTC()
	}
	return time.Time{}
}

func (c *cells) why() Why { return Why{proto.Cause(c.text()), c.text()} }

// letter reads the columns of proto.DeadRow.
func (c *cells) letter() DeadLetter {
	l := DeadLetter{Time: c.time(), Why: c.why()}
	data, err := base64.StdEncoding.DecodeString(c.text())
	c.check(err)
	id := c.text()
	position, hasPosition := c.optional()
	l.Message = proto.Message{Data: data, ID: []byte(id), Position: int(position), PublishTime: c.time()}
	l.stored = sql.LetterID{Time: l.Time, MessageID: id, Position: position}
	if !hasPosition {
		l.stored.Position = -1
	}
	if attributes := c.text(); attributes != "" {
		c.check(json.Unmarshal([]byte(attributes), &l.Attributes))
	}
	return l
}
