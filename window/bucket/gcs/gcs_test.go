package gcs_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fsouza/fake-gcs-server/fakestorage"

	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/cloudstorage"
	"nestd/window/bucket"
	"nestd/window/bucket/gcs"
)

func open(t *testing.T, endpoint, name string) *gcs.Prefix {
	p, err := gcs.Open(t.Context(), bucket.Location{Bucket: name, Prefix: "a/b"}, gcp.Endpoints{Buckets: endpoint}.BucketOptions()...)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func startEmbedded(t *testing.T) *local.Cloud {
	cloud, err := local.Start(local.Options{})
	must(t, err)
	t.Cleanup(cloud.Close)
	return cloud
}

func startFakeGCSServer(t *testing.T) (url string) {
	server := httptest.NewUnstartedServer(nil)
	fake, err := fakestorage.NewServerWithOptions(fakestorage.Options{NoListener: true, PublicHost: server.Listener.Addr().String()})
	must(t, err)
	fake.CreateBucketWithOpts(fakestorage.CreateBucketOpts{Name: cloudstorage.Name})
	server.Config.Handler = fake.HTTPHandler()
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func text(pieces ...string) (content [][]byte) {
	for _, piece := range pieces {
		content = append(content, []byte(piece))
	}
	return content
}

// The embedded bucket must agree with a stand-in that others wrote, whether it is called directly or through Google's client.
func TestContract(t *testing.T) {
	for name, objects := range map[string]bucket.Objects{
		"embedded":           cloudstorage.New(time.Now),
		"embedded over HTTP": open(t, startEmbedded(t).RESTURL, cloudstorage.Name),
		"fake-gcs-server":    open(t, startFakeGCSServer(t), cloudstorage.Name),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkPreconditions(t, objects)
			checkRanges(t, objects)
			checkListing(t, objects)
		})
	}
}

func checkPreconditions(t *testing.T, objects bucket.Objects) {
	ctx := t.Context()
	_, _, err := objects.Get(ctx, "x", 0, -1)
	wantError(t, err, bucket.ErrNotFound)
	wantError(t, objects.Delete(ctx, "x", 0), bucket.ErrNotFound)
	wantError(t, objects.Put(ctx, "x", 7, text("no such generation")), bucket.ErrConflict)
	must(t, objects.Put(ctx, "x", 0, text("first")))
	wantError(t, objects.Put(ctx, "x", 0, text("exists")), bucket.ErrConflict)
	_, first, err := objects.Get(ctx, "x", 0, 32)
	must(t, err)
	for err := errors.ErrUnsupported; err != nil; time.Sleep(50 * time.Millisecond) { // until the rate limit allows it
		if err = objects.Put(ctx, "x", first, text("second")); errors.Is(err, bucket.ErrConflict) {
			t.Fatal(err)
		}
	}
	wantError(t, objects.Put(ctx, "x", first, text("stale")), bucket.ErrConflict)
	content, second, err := objects.Get(ctx, "x", 0, -1)
	if err != nil || string(content) != "second" || second == first {
		t.Errorf("got %q of generation %d after %d, %v", content, second, first, err)
	}
	must(t, objects.Delete(ctx, "x", second))
	must(t, objects.Put(ctx, "x", 0, text("again")))
}

func checkRanges(t *testing.T, objects bucket.Objects) {
	must(t, objects.Put(t.Context(), "digits", 0, text("0123", "", "456789")))
	for _, c := range []struct {
		offset, length int64
		want           string
	}{{0, -1, "0123456789"}, {0, 10, "0123456789"}, {3, 2, "34"}, {8, 5, "89"}, {20, 5, ""}} {
		if got, _, err := objects.Get(t.Context(), "digits", c.offset, c.length); err != nil || string(got) != c.want {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func checkListing(t *testing.T, objects bucket.Objects) {
	var want []bucket.Object
	for i := range 70 {
		want = append(want, bucket.Object{Name: fmt.Sprintf("log/%02d", i), Size: int64(i)})
		must(t, objects.Put(t.Context(), want[i].Name, 0, text(strings.Repeat("x", i))))
	}
	for from, want := range map[string][]bucket.Object{"": want, "log/05": want[5:], "log/70": nil} {
		if got, err := objects.List(t.Context(), "log/", from); err != nil || !slices.Equal(got, want) {
			t.Errorf("from %q: got %v, %v", from, got, err)
		}
	}
}

// fake-gcs-server has none of these.
func TestDeletePreconditionRateLimitAndFaults(t *testing.T) {
	ctx, frozen := t.Context(), cloudstorage.New(func() time.Time { return time.Time{} })
	must(t, frozen.Put(ctx, "x", 0, text("first")))
	_, generation, _ := frozen.Get(ctx, "x", 0, -1)
	if err := frozen.Put(ctx, "x", generation, text("too soon")); err == nil || errors.Is(err, bucket.ErrConflict) {
		t.Errorf("a second write within a second got %v", err)
	}

	cloud := startEmbedded(t)
	p := open(t, cloud.RESTURL, cloudstorage.Name)
	must(t, p.Put(ctx, "x", 0, text("first")))
	wantError(t, p.Delete(ctx, "x", 7), bucket.ErrConflict)
	for fault, want := range map[cloudstorage.Fault][2]bool{
		cloudstorage.Unavailable: {false, false}, cloudstorage.LostAnswer: {true, true}, cloudstorage.LateArrival: {false, true},
	} {
		cloud.Bucket.SetFaults(func(cloudstorage.Method, string) cloudstorage.Fault { return fault })
		name, puts := fmt.Sprint("fault", fault), cloud.Bucket.Calls(cloudstorage.Put)
		err := p.Put(ctx, name, 0, text("content"))
		if made := cloud.Bucket.Calls(cloudstorage.Put) - puts; made != 1 || err == nil || errors.Is(err, bucket.ErrConflict) || errors.Is(err, bucket.ErrRefused) {
			t.Errorf("fault %d: %v after %d attempts; want one, with an uncertain outcome", fault, err, made)
		}
		atOnce := cloud.Bucket.Contents()["a/b/"+name] != nil
		cloud.Bucket.DeliverLate()
		if got := [2]bool{atOnce, cloud.Bucket.Contents()["a/b/"+name] != nil}; got != want {
			t.Errorf("fault %d: the object exists at once and later: %v", fault, got)
		}
	}
}

func TestARefusalGivesTheWayOut(t *testing.T) {
	cloud := startEmbedded(t)
	cloud.Bucket.SetFaults(func(cloudstorage.Method, string) cloudstorage.Fault { return cloudstorage.Denied })
	for name, want := range map[string]string{"absent": "gcloud storage buckets create gs://absent ", cloudstorage.Name: "roles/storage.objectUser"} {
		p := open(t, cloud.RESTURL, name)
		_, listErr := p.List(t.Context(), "log/", "")
		for _, err := range []error{listErr, p.Put(t.Context(), "x", 0, text("content"))} {
			if !errors.Is(err, bucket.ErrRefused) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}
