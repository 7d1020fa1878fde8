// Package local runs stand-ins for Pub/Sub, BigQuery and Cloud Storage on one loopback port. They speak the
// real protocols, so Google's own clients work against them unchanged.
package local

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"nestd/internal/local/broker"
	"nestd/internal/local/cloudstorage"
	"nestd/internal/local/warehouse"
)

const (
	// maxRequestBytes is above both services' own limits, so that they are the ones to refuse.
	maxRequestBytes = 32 << 20
	// firstBytesTimeout bounds how long a new connection may say nothing.
	firstBytesTimeout = 30 * time.Second
)

// Options configures a Cloud. The zero value suits tests.
type Options struct {
	// Addr is the loopback host:port to listen on; by default, a free port.
	Addr     string
	PubSub   broker.Options
	BigQuery warehouse.Options
}

// Cloud is a running set of services.
type Cloud struct {
	// GRPCAddr is the host:port of Pub/Sub and of BigQuery's Write API.
	GRPCAddr string
	// RESTURL is http://GRPCAddr: Pub/Sub's :publish is under /v1/, BigQuery under /bigquery/v2/.
	RESTURL  string
	PubSub   *broker.Broker
	BigQuery *warehouse.Warehouse
	// Bucket is Cloud Storage's only one, at RESTURL.
	Bucket *cloudstorage.Bucket

	port    *port
	grpc    *grpc.Server
	http    *http.Server
	serving sync.WaitGroup
}

// Start listens and serves until Close.
func Start(opts Options) (*Cloud, error) {
	listener, err := listen(cmp.Or(opts.Addr, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	c := &Cloud{
		GRPCAddr: listener.Addr().String(),
		RESTURL:  "http://" + listener.Addr().String(),
		PubSub:   broker.New(opts.PubSub),
		BigQuery: warehouse.New(opts.BigQuery),
		Bucket:   cloudstorage.New(time.Now),
		port:     sharePort(listener),
		grpc: grpc.NewServer(
			grpc.MaxRecvMsgSize(maxRequestBytes),
			grpc.InTapHandle(refuseSubtypes),
			grpc.WaitForHandlers(true),
			grpc.WriteBufferSize(256<<10),
			grpc.ReadBufferSize(256<<10),
		),
	}
	c.PubSub.Register(c.grpc)
	c.BigQuery.Register(c.grpc)
	routes := http.NewServeMux()
	routes.Handle("/v1/", c.PubSub.Handler())
	c.Bucket.Register(routes)
	routes.Handle("/", c.BigQuery.Handler())
	c.http = &http.Server{Handler: refuseWebPages(routes), ReadHeaderTimeout: firstBytesTimeout}

	// Both return only once Close has closed their listeners.
	c.serving.Go(func() { _ = c.grpc.Serve(c.port.http2) })
	c.serving.Go(func() { _ = c.http.Serve(c.port.http1) })
	return c, nil
}

// Env gives the NAME=value settings that point clients here and keep them off the metadata server.
func (c *Cloud) Env() []string {
	return []string{
		"PUBSUB_EMULATOR_HOST=" + c.GRPCAddr,
		"BIGQUERY_EMULATOR_HOST=" + c.GRPCAddr,
		"BIGQUERY_STORAGE_EMULATOR_HOST=" + c.GRPCAddr,
		"STORAGE_EMULATOR_HOST=" + c.GRPCAddr,
		"GCE_METADATA_HOST=" + c.GRPCAddr,
	}
}

// Close drops every connection and waits for the services to stop. Tables and counters stay readable.
func (c *Cloud) Close() {
	c.port.close()
	c.PubSub.Close()
	_ = c.http.Close() // it can fail only to close its listener, which is ours
	c.grpc.Stop()
	c.serving.Wait()
	c.BigQuery.Close()
}

func listen(addr string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("cannot listen on %q: the embedded services check no credentials, so give a loopback host and port such as 127.0.0.1:8085", addr)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1" // whatever a resolver might say
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// refuseSubtypes fails a call whose content type is, for example, application/grpc+proto.
// Google's front end answers such a call with 404, which gRPC reports as Unimplemented.
func refuseSubtypes(ctx context.Context, call *tap.Info) (context.Context, error) {
	for _, contentType := range call.Header.Get("content-type") {
		if contentType != "application/grpc" {
			return nil, status.Errorf(codes.Unimplemented, "404 (Not Found): content type %s is not served", contentType)
		}
	}
	return ctx, nil
}

// refuseWebPages turns away cross-origin writes, and any page whose own name was rebound to loopback.
func refuseWebPages(next http.Handler) http.Handler {
	next = http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); !isLoopback(host) {
			http.Error(w, "address this server as localhost:PORT or 127.0.0.1:PORT", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
