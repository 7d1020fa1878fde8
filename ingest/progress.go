package ingest

import (
	"math/bits"
	"sync"
	"time"

	"nestd/proto"
)

// backlogShare is the share of old messages that makes a backlog. Pub/Sub mixes new messages into a backlog, so the
// newest cannot tell how far it has been read. It also redelivers single old messages at any time, so neither can the oldest.
const backlogShare = 0.05

// publishTimes is a histogram of messages by their age when they were read. Each bucket spans twice the ages of the one before.
type publishTimes [45]struct {
	count    int
	earliest int64 // publish time, in epoch milliseconds
}

func (h *publishTimes) add(now time.Time, messages []proto.Message) {
	nowMillis := now.UnixMilli()
	for i := range messages {
		published := messages[i].PublishTime.UnixMilli()
		h.put(min(bits.Len64(uint64(max(nowMillis-published, 0))), len(h)-1), 1, published)
	}
}

func (h *publishTimes) put(bucket, count int, earliest int64) {
	b := &h[bucket]
	if count > 0 && (b.count == 0 || earliest < b.earliest) {
		b.earliest = earliest
	}
	b.count += count
}

func (h *publishTimes) merge(other *publishTimes) {
	for i, b := range other {
		h.put(i, b.count, b.earliest)
	}
}

// horizon is a time before which less than backlogShare of the messages were published. It is zero if there are none.
func (h *publishTimes) horizon() time.Time {
	total := 0
	for _, b := range h {
		total += b.count
	}
	var horizon time.Time
	for i, older := len(h)-1, 0; i >= 0; i-- {
		older += h[i].count
		earliest := time.UnixMilli(h[i].earliest)
		if h[i].count > 0 && float64(older) >= backlogShare*float64(total) && (horizon.IsZero() || earliest.Before(horizon)) {
			horizon = earliest
		}
	}
	return horizon
}

// progress is how far the subscription has been read.
type progress struct {
	mu             sync.Mutex
	recent, before publishTimes // of the messages stored since recentSince, and in the span before that
	recentSince    time.Time
	published      time.Time // the horizon of both
	latest         time.Time // the horizon of the last commit

	listening bool      // a message would be taken now
	pending   int       // jobs that are not stored yet
	active    time.Time // when listening began or a commit was stored, whichever is later
}

// read records the messages of a commit. Those of the last three to six ticks count.
func (p *progress) read(now time.Time, times *publishTimes, tick time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active = now
	if *times == (publishTimes{}) {
		return
	}
	switch span, age := 3*tick, now.Sub(p.recentSince).Abs(); {
	case age >= 2*span:
		p.before, p.recent, p.recentSince = publishTimes{}, *times, now
	case age >= span:
		p.before, p.recent, p.recentSince = p.recent, *times, now
	default:
		p.recent.merge(times)
	}
	both := p.before
	both.merge(&p.recent)
	p.published, p.latest = both.horizon(), times.horizon()
}

func (p *progress) listen(now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.listening {
		p.listening, p.active = true, now
	}
}

func (p *progress) stopListening() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listening = false
}

// begin counts jobs whose messages have been received.
func (p *progress) begin(jobs int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending += jobs
}

// finish counts jobs that have been stored or given back.
func (p *progress) finish(jobs int) { p.begin(-jobs) }

// at gives the publish time being read, which is zero before any message, and how long the subscription has had none to give.
func (p *progress) at(now time.Time) (published time.Time, quiet time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listening && p.pending == 0 {
		quiet = now.Sub(p.active)
	}
	return p.published, quiet
}

// lag is how old messages are when they are read. It grows while none can be read, and ends when none come.
func (p *progress) lag(now time.Time) time.Duration {
	const idle = 10 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	switch waiting := p.listening && p.pending == 0; {
	case p.latest.IsZero() || waiting && now.Sub(p.active) > idle:
		return 0
	case waiting:
		return max(p.active.Sub(p.latest), 0)
	default:
		return max(now.Sub(p.latest), 0)
	}
}
