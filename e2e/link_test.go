package e2e

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"nestd/ingest/fault"
	"nestd/internal/daemon"
)

// throttle is an uplink that all connections share.
type throttle struct {
	bytesPerSecond int
	turn           sync.Mutex
}

// copy passes on what src sends, at the link's speed.
func (t *throttle) copy(dst io.Writer, src io.Reader) {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := src.Read(buffer)
		t.turn.Lock()
		time.Sleep(time.Duration(n) * time.Second / time.Duration(t.bytesPerSecond))
		t.turn.Unlock()
		if _, err := dst.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}

// throttleWriteAPI puts a proxy with a slow uplink between later daemons and the Write API.
func (w *world) throttleWriteAPI(bytesPerSecond int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	link := &throttle{bytesPerSecond: bytesPerSecond}
	var copies sync.WaitGroup
	relay := func(client, server net.Conn, copy func()) {
		copies.Go(func() {
			defer client.Close()
			defer server.Close()
			copy()
		})
	}
	copies.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", w.cloud.GRPCAddr)
			if err != nil {
				client.Close()
				continue
			}
			relay(client, server, func() { link.copy(server, client) })
			relay(client, server, func() { _, _ = io.Copy(client, server) })
		}
	})
	w.writeAPI = listener.Addr().String()
	w.Cleanup(func() {
		listener.Close()
		copies.Wait()
	})
}

func TestAppendsGetThroughALinkThatIsTooSlowForTheFirstDeadline(t *testing.T) {
	if testing.Short() {
		t.Skip("the link takes seconds")
	}
	const count, noteBytes = 40, 100_000 // four batches, each of which needs more than the deadline by itself
	w := newWorld(t)
	w.throttleWriteAPI(800_000)
	d := w.startTuned(withNote(usual(held)), daemon.Tuning{Deadline: time.Second})
	for _, body := range events(0, count, count) {
		w.publish(edit(body, "}", `,"note":"`+strings.Repeat("x", noteBytes)+`"}`))
	}
	d.flush(count)
	w.wantOnce(count)
	if s := d.status(); s.AppendErrors[fault.Transient] == 0 || s.Resent > 0 {
		t.Errorf("the append errors are %v, and %d batches were sent again", s.AppendErrors, s.Resent)
	}
}
