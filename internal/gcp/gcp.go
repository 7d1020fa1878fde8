// Package gcp says how Google's clients reach their services.
package gcp

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/googleapis/gax-go/v2"
	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
)

// gRPC's own pool takes, and clears, a whole MiB for any request over 32 KiB, as most acks are.
func init() {
	pool, _ := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20) // only a huge size fails
	experimental.SetDefaultBufferPool(pool)
}

// Endpoints redirect the clients. A redirected client neither looks for credentials nor sends any;
// an empty endpoint is Google's own, with Application Default Credentials.
type Endpoints struct {
	PubSub   string // host:port
	BigQuery string // REST: a URL or host:port
	Storage  string // the Write API: host:port
	Buckets  string // Cloud Storage: a URL or host:port
}

// FromEnv reads the emulator variables.
func FromEnv() Endpoints {
	return Endpoints{
		PubSub: os.Getenv("PUBSUB_EMULATOR_HOST"), BigQuery: os.Getenv("BIGQUERY_EMULATOR_HOST"),
		Storage: os.Getenv("BIGQUERY_STORAGE_EMULATOR_HOST"), Buckets: os.Getenv("STORAGE_EMULATOR_HOST"),
	}
}

// PubSubOptions are for a Pub/Sub client.
func (e Endpoints) PubSubOptions() []option.ClientOption { return grpcOptions(e.PubSub) }

// StorageOptions are for a Write API client.
func (e Endpoints) StorageOptions() []option.ClientOption { return grpcOptions(e.Storage) }

func grpcOptions(endpoint string) []option.ClientOption {
	const buffer = 256 << 10
	reconnect := backoff.DefaultConfig
	reconnect.MaxDelay = 10 * time.Second
	options := []option.ClientOption{
		option.WithTelemetryDisabled(),
		option.WithGRPCConnectionPool(1),
		option.WithGRPCDialOption(grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 20 * time.Second})),
		// Every new stream would otherwise hang on a connection that broke without an error.
		option.WithGRPCDialOption(grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 5 * time.Minute, Timeout: 20 * time.Second})),
		// Fixed windows bound what gRPC buffers for a stream that is not being read.
		option.WithGRPCDialOption(grpc.WithStaticStreamWindowSize(512 << 10)),
		option.WithGRPCDialOption(grpc.WithStaticConnWindowSize(16 << 20)),
		option.WithGRPCDialOption(grpc.WithReadBufferSize(buffer)),
		option.WithGRPCDialOption(grpc.WithWriteBufferSize(buffer)),
	}
	if endpoint == "" {
		return options
	}
	return append(options,
		option.WithEndpoint(strings.TrimPrefix(endpoint, "http://")),
		option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
}

// BucketOptions are for a Cloud Storage client.
func (e Endpoints) BucketOptions() []option.ClientOption {
	return restOptions(e.Buckets, "/storage/v1")
}

// restOptions are for an API whose calls are under a path.
func restOptions(address, path string) []option.ClientOption {
	options := []option.ClientOption{option.WithTelemetryDisabled()}
	if address == "" {
		return options
	}
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	address = strings.TrimSuffix(strings.TrimSuffix(address, "/"), path) + path + "/"
	return append(options, option.WithEndpoint(address), option.WithoutAuthentication())
}

// REST returns a client of BigQuery's tables and jobs.
func (e Endpoints) REST(ctx context.Context) (*bq.Service, error) {
	service, err := bq.NewService(ctx, restOptions(e.BigQuery, "/bigquery/v2")...)
	return service, SignInError(err)
}

// SignInError adds the fix to the error of a client that could not be made.
func SignInError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot sign in to Google Cloud: %w; attach a service account, or run "+
		"`gcloud auth application-default login`; `nestd dev` needs no account", err)
}

// WrongEndpoint is the fix for a call that the other side does not serve.
const WrongEndpoint = "the endpoint does not serve this call, so check the emulator variables and any proxy"

// NoRetry turns off a generated client's own retries, so that the caller decides what is safe and can report failures.
var NoRetry = gax.WithRetry(func() gax.Retryer { return nil })

// Route adds the header by which Google's front end sends a streaming call to its resource's region.
// The generated clients add it only to unary calls.
func Route(ctx context.Context, field, resource string) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "x-goog-request-params", field+"="+url.QueryEscape(resource))
}
