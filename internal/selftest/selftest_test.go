package selftest

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/internal/gcp"
	"nestd/internal/local"
	"nestd/internal/local/cloudstorage"
	"nestd/internal/local/warehouse"
)

// The checks themselves need a SQL engine, and are tested in the sqltest module. These tests are about the resources.

// fixture runs the test against the embedded services, and records what it says.
type fixture struct {
	*testing.T
	Options
	cloud *local.Cloud
	said  []string
	// onLine, if set, sees each line of progress and the name of each check.
	onLine func(string)
}

func newFixture(t *testing.T) *fixture {
	t.Setenv("TMPDIR", t.TempDir())
	cloud, err := local.Start(local.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cloud.Close)
	t.Setenv("GCE_METADATA_HOST", cloud.GRPCAddr)
	f := &fixture{T: t, cloud: cloud, onLine: func(string) {}}
	say := func(line string) {
		f.said = append(f.said, line)
		f.onLine(line)
	}
	f.Options = Options{
		Project: "test", Endpoints: gcp.Endpoints{PubSub: cloud.GRPCAddr, BigQuery: cloud.RESTURL, Storage: cloud.GRPCAddr, Buckets: cloud.RESTURL},
		Progress: say, Report: func(r Result) { say(r.Name + " " + string(r.Verdict)) },
	}
	return f
}

func (f *fixture) leftovers() []string {
	left := slices.Concat(f.cloud.PubSub.Names(), f.cloud.BigQuery.Datasets(), f.cloud.BigQuery.Tables())
	for name := range f.cloud.Bucket.Contents() {
		left = append(left, name)
	}
	files, _ := os.ReadDir(os.TempDir())
	for _, file := range files {
		left = append(left, file.Name())
	}
	return left
}

func TestAnInterruptAtAnyStepLeavesNothing(t *testing.T) {
	for _, step := range []string{"created topic", "created dataset", "pings held", "daemon", "fence"} {
		t.Run(step, func(t *testing.T) {
			f := newFixture(t)
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			f.onLine = func(line string) {
				if strings.HasPrefix(line, step) {
					interrupt()
				}
			}
			err := Run(ctx, f.Options)
			if err == nil || !strings.Contains(err.Error(), "interrupted") || len(f.leftovers()) > 0 {
				t.Errorf("got %v, with %q left, after %q", err, f.leftovers(), f.said)
			}
		})
	}
}

func TestOnlyItsOwnPrefixOfABucketIsRemoved(t *testing.T) {
	f := newFixture(t)
	f.Bucket = "gs://" + cloudstorage.Name + "/team"
	f.cloud.Bucket.Tamper("team/theirs", []byte("x"))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var used int
	f.cloud.BigQuery.OnAppend(func(warehouse.Append) warehouse.Fault { // while the daemon is writing
		f.cloud.BigQuery.OnAppend(nil)
		interrupt()
		return warehouse.Fault{}
	})
	f.onLine = func(string) { used = max(used, len(f.cloud.Bucket.Contents())) }
	_ = Run(ctx, f.Options)
	if left := f.leftovers(); !slices.Equal(left, []string{"team/theirs"}) || used < 8 {
		t.Errorf("%q are left of %d objects, after %q", left, used, f.said)
	}
}

func TestADeniedResourceNamesTheRoleAndTheOthersAreRemoved(t *testing.T) {
	f := newFixture(t)
	f.cloud.BigQuery.Deny()
	err := Run(t.Context(), f.Options)
	if err == nil || !strings.Contains(err.Error(), "roles/bigquery.user") || strings.Contains(err.Error(), "left") || len(f.leftovers()) > 0 {
		t.Errorf("got %v, with %q left", err, f.leftovers())
	}
}

func TestAResourceThatCannotBeRemovedIsNamedWithItsCommand(t *testing.T) {
	f := newFixture(t)
	f.cloud.BigQuery.OnCall(func(method string) error {
		if method == "datasets.delete" {
			return status.Error(codes.PermissionDenied, "no")
		}
		return nil
	})
	err := Run(t.Context(), f.Options)
	left := f.cloud.BigQuery.Datasets()
	if err == nil || len(left) != 1 || !strings.Contains(err.Error(), "bq rm --recursive --force --dataset "+left[0]) || len(f.cloud.PubSub.Names()) > 0 {
		t.Errorf("got %v, with %q left", err, f.leftovers())
	}
	if slices.Contains(f.said, "values held") || !slices.Contains(f.said, "values UNKNOWN") {
		t.Errorf("without a SQL engine, it said %q", f.said)
	}
}

func TestBadOptionsAreRefusedBeforeAnyCall(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"not a project id":       func(o *Options) { o.Project = "a`; DROP TABLE t" },
		"does not name a bucket": func(o *Options) { o.Bucket = "my-bucket" },
	} {
		f := newFixture(t)
		spoil(&f.Options)
		if err := Run(t.Context(), f.Options); err == nil || !strings.Contains(err.Error(), want) || f.said != nil {
			t.Errorf("got %v after %q, want %q", err, f.said, want)
		}
	}
}
