package local_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"nestd/internal/local"
)

func TestMain(m *testing.M) {
	// No client here looks for credentials. If one did, it would ask only this port.
	backstop, err := local.Start(local.Options{})
	if err != nil {
		panic(err)
	}
	os.Setenv("GCE_METADATA_HOST", backstop.GRPCAddr)
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(),
		// Google's clients leave these waiting on timers.
		goleak.IgnoreAnyFunction("cloud.google.com/go/bigquery/storage/managedwriter.(*connection).getStream.func1"),
		goleak.IgnoreAnyFunction("cloud.google.com/go/pubsub/v2.(*messageIterator).streamKeepAliveHandler"),
	)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func start(t testing.TB, opts local.Options) (*local.Cloud, *grpc.ClientConn) {
	cloud := must(local.Start(opts))
	t.Cleanup(cloud.Close)
	conn := must(grpc.NewClient(cloud.GRPCAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	t.Cleanup(func() { conn.Close() })
	return cloud, conn
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func hasCode(t *testing.T, what string, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("%s: got %v, want %s", what, err, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func TestListensOnLoopbackOnly(t *testing.T) {
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0", "8085"} {
		if _, err := local.Start(local.Options{Addr: addr}); err == nil || !strings.Contains(err.Error(), "loopback") {
			t.Errorf("%s: got %v", addr, err)
		}
	}
	cloud, _ := start(t, local.Options{Addr: "localhost:0"})
	for _, setting := range cloud.Env() {
		if !strings.Contains(setting, "=127.0.0.1:") {
			t.Errorf("%s is not on loopback", setting)
		}
	}
}

func TestCloseDropsAConnectionThatSaysNothing(t *testing.T) {
	cloud, _ := start(t, local.Options{})
	conn := must(net.Dial("tcp", cloud.GRPCAddr))
	defer conn.Close()
	cloud.Close()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the connection is still open")
	}
}

func TestPublishOverREST(t *testing.T) {
	p := startPubSub(t, local.Options{}, nil)
	const hello = `{"messages": [{"data": "aGk=", "attributes": {"k": "v"}}]}`
	for _, c := range []struct {
		name, topic, body, header, value string
		code                             int
		reply                            string
	}{
		{name: "curl", topic: topic, body: hello, header: "Content-Type", value: "application/x-www-form-urlencoded", code: 200, reply: `{"messageIds":["`},
		{name: "not base64", topic: topic, body: `{"messages": [{"data": "{}"}]}`, code: 400, reply: "BASE64"},
		{name: "no such topic", topic: topic + "x", body: hello, code: 404, reply: `"status":"NOT_FOUND"`},
		{name: "another origin", topic: topic, body: hello, header: "Origin", value: "http://localhost:1", code: 403},
		{name: "another site", topic: topic, body: hello, header: "Sec-Fetch-Site", value: "cross-site", code: 403},
		{name: "a rebound name", topic: topic, body: hello, header: "Host", value: "page.invalid:8085", code: 403},
	} {
		req := must(http.NewRequest(http.MethodPost, p.cloud.RESTURL+"/v1/"+c.topic+":publish", strings.NewReader(c.body)))
		if c.header == "Host" {
			req.Host = c.value
		} else if c.header != "" {
			req.Header.Set(c.header, c.value)
		}
		response, err := http.DefaultClient.Do(req)
		check(err)
		reply := string(must(io.ReadAll(response.Body)))
		response.Body.Close()
		if response.StatusCode != c.code || !strings.Contains(reply, c.reply) {
			t.Errorf("%s: got %d %s", c.name, response.StatusCode, reply)
		}
	}
	got := must(p.pull(t, 0).Recv()).ReceivedMessages
	equal(t, "messages", len(got), 1)
	equal(t, "content", string(got[0].Message.Data)+got[0].Message.Attributes["k"], "hiv")
}

func TestAContentSubtypeIsRefused(t *testing.T) {
	p := startPubSub(t, local.Options{}, nil)
	request := &pb.GetSubscriptionRequest{Subscription: subscription}
	_, err := p.api.GetSubscription(t.Context(), request, grpc.CallContentSubtype("proto"))
	hasCode(t, "application/grpc+proto", err, codes.Unimplemented)
	_, err = p.api.GetSubscription(t.Context(), request)
	hasCode(t, "application/grpc", err, codes.OK)
}
