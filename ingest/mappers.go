package ingest

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"nestd/ingest/fault"
	"nestd/proto"
)

// job is consecutive messages of one delivery, which one goroutine maps.
type job struct {
	lease    *lease
	messages []proto.Message
	bytes    int // of the messages
	// free must be called once, when the messages are no longer read.
	free func()
	// chunks is the job's output. It is closed after the last chunk, or earlier if the pipeline stops.
	chunks chan *chunk
}

// chunk is a part of a job's output. Its size is bounded, however far a message expands.
type chunk struct {
	proto.Batch
	spans []span
	last  bool // of its job
}

// span says where the events and dead letters of one message end in a chunk. A message may have spans in several chunks.
type span struct{ message, events, deadLetters int }

var chunkPool = sync.Pool{New: func() any { return new(chunk) }}

func (c *chunk) endSpan(message int) {
	c.spans = append(c.spans, span{message, len(c.Events), len(c.Letters)})
}

// mapperPool decodes and maps messages on several goroutines, and keeps their order.
type mapperPool struct {
	*core
	leases     *leases
	workers    int
	jobBytes   int
	chunkBytes int
	mappers    sync.Pool // of *layoutMapper; a pool frees the buffers that one large message needed

	todo    chan *job
	inOrder chan *job // the same jobs, for the gatherer
}

type layoutMapper struct {
	*proto.Mapper
	layout *proto.Layout
}

func newMapperPool(c *core, leases *leases) *mapperPool {
	const maxWorkers, maxJobBytes = 8, 256 << 10
	workers, jobBytes := min(runtime.GOMAXPROCS(0), maxWorkers), min(c.store.CommitBytes()/4, maxJobBytes)
	return &mapperPool{
		core: c, leases: leases, workers: workers, jobBytes: jobBytes, chunkBytes: 2 * jobBytes,
		todo: make(chan *job, 2*workers), inOrder: make(chan *job, 2*workers),
	}
}

// submit queues a delivery's messages. Once ctx has ended it leaves them out, and returns their ack ids.
func (p *mapperPool) submit(ctx context.Context, d *Delivery) (unwanted []string) {
	for _, j := range p.split(d) {
		if ctx.Err() == nil {
			select {
			case p.inOrder <- j:
				p.todo <- j
				continue
			case <-ctx.Done():
			}
		}
		unwanted = append(unwanted, p.leases.drop(j.lease)...)
		p.progress.finish(1)
		j.free()
	}
	return unwanted
}

// split cuts a delivery into jobs, whose leases are renewed from now on.
func (p *mapperPool) split(d *Delivery) (jobs []*job) {
	var unfreed atomic.Int32
	for from, to := 0, 0; from < len(d.Messages); from = to {
		bytes := 0
		for ; to < len(d.Messages) && bytes < p.jobBytes; to++ {
			bytes += len(d.Messages[to].Data) + len(d.AckIDs[to])
		}
		unfreed.Add(1)
		p.charge(bytes)
		free := func() {
			p.charge(-bytes)
			if unfreed.Add(-1) == 0 && d.Release != nil {
				d.Release()
			}
		}
		jobs = append(jobs, &job{p.leases.begin(d.AckIDs[from:to]), d.Messages[from:to], bytes, free, make(chan *chunk, 1)})
	}
	p.progress.begin(len(jobs))
	return jobs
}

// close ends run, once the queued jobs are done.
func (p *mapperPool) close() {
	close(p.todo)
	close(p.inOrder)
}

// run maps jobs until close. Once ctx has ended, it leaves them unfinished.
func (p *mapperPool) run(ctx context.Context) {
	var workers sync.WaitGroup
	for range p.workers {
		workers.Go(func() {
			for j := range p.todo {
				if p.resolve(ctx, j.messages) {
					p.mapJob(j, func(c *chunk) bool {
						j.chunks <- c
						return ctx.Err() == nil
					})
				}
				close(j.chunks)
			}
		})
	}
	workers.Wait()
}

// resolve fetches the schemas that the messages name, and waits out any outage. It returns false once ctx has ended.
func (p *mapperPool) resolve(ctx context.Context, messages []proto.Message) bool {
	const activity = "fetching a schema"
	var retrier fault.Retrier
	for p.options.Schemas != nil && ctx.Err() == nil {
		err := p.options.Schemas.Resolve(ctx, messages)
		if err == nil {
			break
		}
		p.problems.record(ctx, activity, err)
		retrier.Wait(ctx, err)
	}
	if retrier.Failures() > 0 {
		p.problems.clear(activity)
	}
	return ctx.Err() == nil
}

// mapJob passes the job's chunks to emit, until that returns false.
func (p *mapperPool) mapJob(j *job, emit func(*chunk) bool) {
	m, now := p.mapper(), p.now()
	defer p.mappers.Put(m)
	days := p.options.Days(m.layout, now)
	newChunk := func() *chunk {
		c := chunkPool.Get().(*chunk)
		c.Reset(now, days)
		c.spans, c.last = c.spans[:0], false
		return c
	}
	c := newChunk()
	for i := range j.messages {
		m.Open(&j.messages[i])
		for m.Next(&c.Batch) {
			if c.Size() < p.chunkBytes {
				continue
			}
			c.endSpan(i)
			if !emit(c) {
				return
			}
			c = newChunk()
		}
		c.endSpan(i)
	}
	c.last = true
	emit(c)
}

// mapper gives a mapper of the layout in force.
func (p *mapperPool) mapper() *layoutMapper {
	layout := p.layouts.current()
	if m, ok := p.mappers.Get().(*layoutMapper); ok && m.layout == layout {
		return m
	}
	m := layout.NewMapper()
	m.Unmapped, m.Coverage = &p.unmapped, p.options.Coverage
	if p.options.Schemas != nil {
		m.Revisions = p.options.Schemas
	}
	return &layoutMapper{m, layout}
}
