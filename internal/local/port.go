package local

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"time"
)

// port splits one listener by protocol, so that gRPC keeps its own, faster, HTTP/2 server.
type port struct {
	http1, http2 *protocolListener

	listener net.Listener
	cancel   context.CancelFunc
	routing  sync.WaitGroup
}

func sharePort(listener net.Listener) *port {
	ctx, cancel := context.WithCancel(context.Background())
	p := &port{listener: listener, cancel: cancel}
	p.http1 = &protocolListener{addr: listener.Addr(), conns: make(chan net.Conn), closed: ctx.Done()}
	p.http2 = &protocolListener{addr: listener.Addr(), conns: make(chan net.Conn), closed: ctx.Done()}
	p.routing.Go(func() {
		for ctx.Err() == nil {
			conn, err := listener.Accept()
			if err != nil { // closing, or out of file descriptors for now
				time.Sleep(time.Millisecond)
				continue
			}
			p.routing.Go(func() { p.route(ctx, conn) })
		}
	})
	return p
}

func (p *port) close() {
	p.cancel()
	p.listener.Close()
	p.routing.Wait()
}

// route reads enough of conn to see HTTP/2's preface, which no HTTP/1 method starts like.
func (p *port) route(ctx context.Context, conn net.Conn) {
	const preface = "PRI "
	waiting, cancel := context.WithTimeout(ctx, firstBytesTimeout)
	defer cancel()
	keep := context.AfterFunc(waiting, func() { conn.Close() })
	head := make([]byte, len(preface))
	if _, err := io.ReadFull(conn, head); err != nil || !keep() {
		conn.Close()
		return
	}
	to := p.http1
	if string(head) == preface {
		to = p.http2
	}
	select {
	case to.conns <- &peekedConn{conn, io.MultiReader(bytes.NewReader(head), conn)}:
	case <-ctx.Done():
		conn.Close()
	}
}

// peekedConn is a connection that gives its first bytes again.
type peekedConn struct {
	net.Conn
	whole io.Reader
}

func (r *peekedConn) Read(b []byte) (int, error) { return r.whole.Read(b) }

// protocolListener is the listener of one protocol. It closes with its port.
type protocolListener struct {
	addr   net.Addr
	conns  chan net.Conn
	closed <-chan struct{}
}

func (b *protocolListener) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *protocolListener) Addr() net.Addr { return b.addr }
func (b *protocolListener) Close() error   { return nil }
