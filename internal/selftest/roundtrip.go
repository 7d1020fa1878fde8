package selftest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"nestd/ingest"
	"nestd/ingest/fault"
	"nestd/internal/compact"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

// roundTrip sends events through the daemon, and checks what BigQuery makes of them.
type roundTrip struct {
	box     *sandbox
	day     time.Time
	layout  *proto.Layout
	daemon  *instance // nil unless one is running
	written bool      // the first check has held, and the others have something to read
}

// The events of the first check.
const (
	firstEvents = 6 // two samples and four numbers
	badMessage  = "not JSON \xff"
)

func (r *roundTrip) checks() []check {
	afterWriting := func(run func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			if !r.written {
				return errors.New("it needs the rows of the check named daemon")
			}
			return run(ctx)
		}
	}
	return []check{{
		"daemon", "The daemon takes events, keeps them through a restart, and writes each once.",
		"nestd works in this project.", "nestd does not work in this project as it is.", r.restart,
	}, {
		"values", "A value of each type is read back as it was sent, and a bad message is a dead letter.",
		"every column type can be used.", "do not use the types named until this is explained.", afterWriting(r.values),
	}, {
		"expiry", "Tables and views can drop their dataset's default expiry.",
		"only the config decides when rows expire.", "use a dataset without a default expiry.", afterWriting(r.expiry),
	}, {
		"views", "BigQuery takes nestd's views, and they show each event once.",
		"analysts can query the views.", "query the table itself; no row is affected.", afterWriting(r.views),
	}, {
		"pruning", "A filter on a view's day reaches the table's partitions.",
		"a query of one day through a view bills one day.", "set partition.require_filter to false, and expect views to bill every day.", afterWriting(r.pruning),
	}, {
		"merge", "MERGE can replace rows that were just streamed, while their stream goes on.",
		"`nestd compact` can run beside the daemon.", "compact only days that no longer get events.", afterWriting(r.merge),
	}}
}

func (r *roundTrip) stop() {
	if r.daemon != nil {
		_ = r.daemon.stop() // every check has been reported
	}
}

func (r *roundTrip) publish(ctx context.Context, bodies ...string) error {
	request := &pubsubpb.PublishRequest{Topic: r.box.topic()}
	for _, body := range bodies {
		request.Messages = append(request.Messages, &pubsubpb.PubsubMessage{Data: []byte(body)})
	}
	_, err := r.box.topics.Publish(ctx, request)
	return err
}

// onDay filters on the events' day, as the table requires.
func (r *roundTrip) onDay() string { return "day = DATE '" + r.day.Format(time.DateOnly) + "'" }

func (r *roundTrip) restart(ctx context.Context) error {
	cfg, layout, err := r.box.config(eventsTable)
	if err != nil {
		return err
	}
	r.day, r.layout = yesterday(), layout
	numbers := numberEvent(r.day, 1) + numberEvent(r.day, 2) + numberEvent(r.day, 3) + numberEvent(r.day, 4) // one message, so one row
	if err := r.publish(ctx, sampleEvent(r.day, 0)+numbers); err != nil {
		return err
	}
	first, err := startInstance(ctx, cfg, r.box.Endpoints)
	if err != nil {
		return err
	}
	err = first.await(ctx, "take five events", func(s ingest.Status) bool { return s.Held >= 5 })
	if err := errors.Join(err, first.stop()); err != nil {
		return err
	}

	if err := r.publish(ctx, sampleEvent(r.day, 0)+sampleEvent(r.day, 1), badMessage); err != nil {
		return err
	}
	if r.daemon, err = startInstance(ctx, cfg, r.box.Endpoints); err != nil {
		return err
	}
	if err := r.daemon.await(ctx, "take three more", func(s ingest.Status) bool { return s.Received >= 8 }); err != nil {
		return err
	}
	if err := r.daemon.flush(ctx, "write them", func(s ingest.Status) bool { return s.Written >= firstEvents && s.Dead > 0 }); err != nil {
		return err
	}
	r.written = true
	return r.box.expect(ctx, "the table's sample events",
		"SELECT s.id FROM "+r.box.table(eventsTable)+" AS t, UNNEST(t.samples) AS s WHERE "+r.onDay()+" ORDER BY s.id", "v0", "v1")
}

var storedValue = regexp.MustCompile(`\bv\b`)

func (r *roundTrip) values(ctx context.Context) error {
	for n := range len(columns[0].values) {
		var wrong []string // the name of each column whose value is not the one sent
		for _, c := range columns {
			test := storedValue.ReplaceAllLiteralString(c.values[n].test, "s.`"+c.name+"`")
			wrong = append(wrong, fmt.Sprintf("IF(%s, '', '%s ')", test, c.name))
		}
		query := fmt.Sprintf("SELECT CONCAT(%s) FROM %s AS t, UNNEST(t.samples) AS s WHERE %s AND s.id = 'v%d'",
			strings.Join(wrong, ", "), r.box.table(eventsTable), r.onDay(), n)
		if err := r.box.expect(ctx, fmt.Sprintf("the columns of sample %d that differ", n), query, ""); err != nil {
			return err
		}
	}
	if err := r.box.expectNumbers(ctx, eventsTable, "n"); err != nil {
		return err
	}
	return r.box.expect(ctx, "the dead letters' bytes", "SELECT DISTINCT TO_HEX(data) FROM "+r.box.table(eventsTable+spec.DeadSuffix), fmt.Sprintf("%x", badMessage))
}

// awaitViews gives the views once the daemon has made them.
func (r *roundTrip) awaitViews(ctx context.Context) ([]sql.View, error) {
	views, err := sql.Views(r.layout, sql.Existing{})
	for _, view := range views {
		err := r.daemon.await(ctx, "create "+view.Table.Name, func(ingest.Status) bool {
			_, err := r.box.rest.Tables.Get(r.box.Project, r.box.name, view.Table.Name).Context(ctx).Do()
			return err == nil
		})
		if err != nil {
			return nil, err
		}
	}
	return views, err
}

func (r *roundTrip) expiry(ctx context.Context) error {
	expires := func(name string) (bool, error) {
		table, err := r.box.rest.Tables.Get(r.box.Project, r.box.name, name).Context(ctx).Do()
		return err == nil && (table.ExpirationTime != 0 || table.TimePartitioning != nil && table.TimePartitioning.ExpirationMs != 0), err
	}
	for _, name := range []string{eventsTable, eventsTable + spec.DeadSuffix} {
		if kept, err := expires(name); err != nil {
			return err
		} else if kept {
			return contradictionf("table %s still has an expiry", name)
		}
	}
	return r.daemon.await(ctx, "make a view without an expiry", func(ingest.Status) bool {
		kept, err := expires(eventsTable + spec.FlatSuffix)
		return err == nil && !kept
	})
}

func (r *roundTrip) views(ctx context.Context) error {
	views, err := r.awaitViews(ctx)
	for _, view := range views {
		name, total, want := view.Table.Name, "COUNT(*)", fmt.Sprint(firstEvents)
		if name == eventsTable+spec.DailySuffix || name == eventsTable+spec.SummarySuffix {
			total, want = "SUM(odd_count)", "2"
		}
		if err := r.box.expect(ctx, total+" of "+name, "SELECT "+total+" FROM "+r.box.table(name)+" WHERE "+r.onDay(), want); err != nil {
			return refusalContradicts(err)
		}
	}
	if err != nil {
		return err
	}
	return refusalContradicts(r.expectGroup(ctx, eventsTable+spec.DailySuffix, "3 2"))
}

// expectGroup reads the largest element of the group: its latest number, and how many members it has.
func (r *roundTrip) expectGroup(ctx context.Context, table, want string) error {
	return r.box.expect(ctx, "the group in "+table, "SELECT g.n, ARRAY_LENGTH(g.members) FROM "+r.box.table(table)+
		" AS t, UNNEST(t.teams) AS g WHERE "+r.onDay()+" ORDER BY 2 DESC LIMIT 1", want)
}

// pruning uses the table's required filter: BigQuery runs a query only if it can prune by the day.
// Billed bytes could not tell, because they leave out rows that were just streamed.
func (r *roundTrip) pruning(ctx context.Context) error {
	views, err := r.awaitViews(ctx)
	if err != nil {
		return errors.New("it needs the views")
	}
	_, err = r.box.jobs.Estimate(ctx, "SELECT entity FROM "+r.box.table(eventsTable))
	if err == nil {
		return errors.New("BigQuery took a query without the required filter, so its taking one shows nothing")
	} else if fault.Classify(err) != fault.Invalid {
		return err
	}
	for _, view := range views {
		if _, err := r.box.jobs.Estimate(ctx, "SELECT * FROM "+r.box.table(view.Table.Name)+" WHERE "+r.onDay()); err != nil {
			return refusalContradicts(fmt.Errorf("%s: %w", view.Table.Name, err))
		}
	}
	return nil
}

func (r *roundTrip) merge(ctx context.Context) error {
	write := func(n int) error {
		if err := r.publish(ctx, numberEvent(r.day, n)); err != nil {
			return err
		}
		return r.daemon.flush(ctx, "write a late event", func(s ingest.Status) bool { return s.Written >= int64(firstEvents+n-4) })
	}
	if err := write(5); err != nil {
		return err
	}
	compactor := compact.Compactor{BigQuery: r.box.rest, Project: r.box.Project, Layout: r.layout}
	if _, err := compactor.Run(ctx, compact.Days{First: r.day, Last: r.day}, func(compact.Merge) {}); err != nil {
		return refusalContradicts(err)
	}
	if err := write(6); err != nil {
		return err
	}
	if err := r.expectGroup(ctx, eventsTable, "5 3"); err != nil {
		return err
	}
	return r.box.expect(ctx, "the events in the merged row and in a later one", "SELECT ARRAY_LENGTH(odd) + ARRAY_LENGTH(even) AS events FROM "+
		r.box.table(eventsTable)+" WHERE "+r.onDay()+" AND entity = 'n' ORDER BY events DESC", "5", "1")
}

// refusalContradicts turns BigQuery's refusal of a statement into a contradiction.
func refusalContradicts(err error) error {
	if err != nil && fault.Classify(err) == fault.Invalid {
		return contradiction(err.Error())
	}
	return err
}
