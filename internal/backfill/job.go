package backfill

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path"
	"sync"
	"time"

	"nestd/ingest"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/window"
)

const (
	checkpointMetadata, receiptMetadata = "checkpoint", "receipt"

	storeMemory = 64 << 20 // less than the daemon's, since there are two

	// margin is how long before the Write API would refuse a day that it goes to load jobs instead.
	margin = 30 * 24 * time.Hour
)

// checkpoint says how much of the input a store has. It is a stored format.
type checkpoint struct {
	terms
	Records int64  `json:"records"`
	Chain   uint64 `json:"chain"`
	Earlier int64  `json:"earlier"`
	Bad     int64  `json:"bad"`
}

// terms are what a job goes by, in all of its runs.
type terms struct {
	Table      string    `json:"table"`
	Head       uint64    `json:"head"`
	Started    time.Time `json:"started"`
	Again      bool      `json:"again"`
	LoadBefore int32     `json:"load_before"` // the first day for the Write API
	Writing    bool      `json:"writing"`     // the table may have some of the job's events
}

// route is a way into the table, and the store where events wait for it.
type route struct {
	store    *window.Store
	pipeline *ingest.Pipeline
	checkpoint
	input ingest.Input
}

// job is a backfill under way.
type job struct {
	*run
	terms
	// Dead letters take the streams' route. The two stores cannot commit together, so each has its own checkpoint.
	streams, loads route

	running sync.WaitGroup
	writing context.Context // nil until the pipelines run
	stop    context.CancelCauseFunc
}

func (j *job) routes() []*route { return []*route{&j.streams, &j.loads} }

// openJob opens the stores, which are empty if there was no job.
func (r *run) openJob() (*job, error) {
	if err := r.space.emptyTrash(); err != nil {
		return nil, err
	}
	j := &job{run: r}
	err := j.streams.open(r, "streams", 0)
	if err == nil {
		err = j.loads.open(r, "loads", loadBytes)
	}
	if _, damaged := errors.AsType[*window.CorruptError](err); damaged {
		err = fmt.Errorf("the backfill's state is damaged (%w); delete %s to start over, which repeats what the job has written",
			errors.Unwrap(err), r.space.describe(jobDir))
	}
	if err != nil {
		return nil, errors.Join(err, j.close())
	}
	j.terms = j.streams.terms
	return j, nil
}

func (w *route) open(r *run, name string, batchBytes int) (err error) {
	options := r.space.Options(path.Join(jobDir, name), r.Log)
	options.Memory, options.BatchBytes = storeMemory, batchBytes
	if r.Budget > 0 {
		options.Budget = r.Budget
	}
	if w.store, err = window.Open(options); err != nil {
		return err
	}
	saved, err := w.store.Metadata(checkpointMetadata)
	if saved != nil {
		err = json.Unmarshal(saved, &w.checkpoint)
	}
	return err
}

// jobFor resumes the job that was reading this input, or starts one.
func (r *run) jobFor(in *input) (*job, error) {
	want := terms{Table: r.identity, Head: in.head(), Started: r.Now, Again: r.Again, LoadBefore: r.loadBefore()}
	j, err := r.openJob()
	if err != nil {
		return nil, err
	}
	saved, err := ingest.SavedLayout(j.streams.store)
	if err != nil {
		return nil, errors.Join(err, j.close())
	}
	same := saved != nil && sameConfig(saved.Pipeline, r.Layout.Pipeline) && j.Head == want.Head && (j.Again || !want.Again)
	switch sameTable := j.Table == want.Table; {
	case same && sameTable && (j.Writing || r.Now.Sub(j.Started) < margin/2):
		r.inform(fmt.Sprintf("resuming: the interrupted backfill has the first %d records", j.streams.Records))
	case j.Writing && sameTable:
		return nil, errors.Join(j.unfinished(), j.close())
	default:
		if !j.Started.IsZero() || !j.loads.Started.IsZero() {
			r.inform("starting over: an interrupted backfill had another input, config or table, and this table has none of its events")
			if err := j.discard(); err != nil {
				return nil, err
			}
			if j, err = r.openJob(); err != nil {
				return nil, err
			}
		}
		j.terms = want
	}
	in.again = j.Again
	if err := j.configure(r.Layout.Pipeline); err != nil {
		return nil, errors.Join(err, j.close())
	}
	return j, nil
}

func (j *job) unfinished() error {
	return fmt.Errorf("an interrupted backfill with other files or another config has written a part of its events; run that again "+
		"to finish it, or delete %s to give up its rest", j.space.describe(jobDir))
}

// sameConfig compares two configs, apart from the budget and the lengths of time that only a daemon goes by.
func sameConfig(a, b *spec.Pipeline) bool {
	text := func(p spec.Pipeline) []byte {
		p.Window, p.Budget = spec.Window{MaxBytes: p.Window.MaxBytes, MaxEvents: p.Window.MaxEvents}, 0
		text, _ := json.Marshal(p) // the state saves the same
		return text
	}
	return bytes.Equal(text(*a), text(*b))
}

func (r *run) loadBefore() int32 {
	later := r.Now.Add(margin)
	if first := r.Layout.Streamable(later).First; first > r.Layout.Kept(later).First {
		return first
	}
	return math.MinInt32 // partitions expire sooner
}

// days are those whose events are taken.
func (r *run) days() proto.Days {
	return proto.Days{First: r.Layout.Kept(r.Now).First, Last: r.Layout.Streamable(r.Now).Last}
}

// configure opens the pipelines; with nil, under the config that the job began with.
func (j *job) configure(cfg *spec.Pipeline) error {
	if cfg == nil {
		layout, err := ingest.SavedLayout(j.streams.store)
		if err != nil {
			return err
		}
		cfg = layout.Pipeline
	}
	return errors.Join(
		j.streams.configure(j.run, cfg, ingest.NewStreamSink(j.client.Rows(), 0)),
		j.loads.configure(j.run, cfg, newLoadSink(j.client, cfg)))
}

func (w *route) configure(r *run, cfg *spec.Pipeline, rows ingest.Sink) (err error) {
	w.pipeline, err = ingest.Open(ingest.Options{
		Config: cfg, Store: w.store, Rows: rows, DeadLetters: ingest.NewStreamSink(r.client.Letters(), 0), Batch: true, Strict: true, Log: r.Log,
	})
	if err != nil {
		w.store = nil // Open has closed it
	}
	return err
}

// commit stores the route's input, and its checkpoint with it.
func (w *route) commit(t terms) error {
	w.terms = t
	saved, err := json.Marshal(w.checkpoint)
	if err != nil {
		return err
	}
	w.input.Metadata = map[string][]byte{checkpointMetadata: saved}
	return w.pipeline.Ingest(&w.input)
}

func (j *job) sync() error { return errors.Join(j.loads.store.Sync(), j.streams.store.Sync()) }

func (j *job) result() Result {
	a, b, earlier := j.streams.store.Stats(), j.loads.store.Stats(), j.streams.Earlier
	return Result{Earlier: earlier, Loaded: b.Written, Totals: window.Totals{
		Received: a.Received + b.Received + earlier, Written: a.Written + b.Written, Duplicates: a.Duplicates + b.Duplicates + earlier,
		Skipped: a.Skipped, Dead: a.Dead + b.Dead, Held: a.Held + b.Held, Rows: a.Rows + b.Rows,
	}}
}

// close stops the pipelines and closes the stores. It may be called again.
func (j *job) close() (err error) {
	if j.writing != nil {
		j.stop(nil)
		j.running.Wait()
	}
	for _, w := range j.routes() {
		if w.store != nil {
			err, w.store = errors.Join(err, w.store.Close()), nil
		}
	}
	return err
}

// discard deletes the job.
func (j *job) discard() error {
	if err := j.close(); err != nil {
		return err
	}
	return j.space.removeJob()
}
