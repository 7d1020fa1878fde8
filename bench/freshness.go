package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"nestd/internal/local/warehouse"
)

// delays is a table that notes how long after its event was published each row was committed.
type delays struct {
	mu  sync.Mutex
	all []time.Duration
}

var sentAt = regexp.MustCompile(`sent (\d+)\.`)

func (d *delays) Write(batch warehouse.Batch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, row := range batch.Rows {
		if m := sentAt.FindSubmatch(row); m != nil {
			micros, _ := strconv.ParseInt(string(m[1]), 10, 64) // it is digits
			d.all = append(d.all, time.Since(time.UnixMicro(micros)))
		}
	}
	return nil
}

// freshness publishes 1,000 events a second, each of its own key, and reports the time from publishing to the table.
func freshness(state string) func(*bench) (cost, error) {
	return func(b *bench) (cost, error) {
		n, table := max(b.events/30, 1000), &delays{}
		s, err := b.stage(workload{
			pipeline: "time: '@publish_time'\nkey: {user: INT64}\narrays: {events: {fields: {note: STRING}}}", events: n, written: n, sink: table,
			event: func(i int) []byte {
				return fmt.Appendf(nil, `{"user":%d,"note":"sent %d."}`, i, time.Now().UnixMicro())
			},
		}, 1)
		if err != nil {
			return cost{}, err
		}
		defer s.close()
		s.useState(state)
		s.start("idle: 1s")
		s.publish(time.Duration(n) * time.Millisecond)
		s.finish()
		if s.err != nil {
			return cost{}, s.err
		}
		slices.Sort(table.all)
		s.cost.remark = fmt.Sprintf("publish to table: median %.2f s, 99th percentile %.2f s", table.all[n/2].Seconds(), table.all[n*99/100].Seconds())
		return s.cost, nil
	}
}
