package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cloud.google.com/go/storage"
	"go.uber.org/zap"

	"nestd/internal/daemon"
	"nestd/window/bucket"
)

// bucket checks a state in a bucket. It only reads, so the writer is not disturbed.
func (c Checker) bucket(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	b, err := daemon.ConnectBucket(ctx, c.Endpoints, c.Config.State, zap.NewNop())
	if c.failed(err) {
		return
	}
	defer b.Close()
	var stores []string
	snapshot, err := b.Preview(ctx, func(v *bucket.Volume) error {
		stores = v.Stores()
		return nil
	})
	switch {
	case ctx.Err() != nil:
		c.fail(b.URL+" did not answer in time", tryAgain)
		return
	case c.failed(err):
		return
	case snapshot.Slot == 0:
		c.ok(b.URL + " has no state yet")
	default:
		c.ok(fmt.Sprintf("%s has every object of its state, last written by %s", b.URL, snapshot.Instance))
	}
	for _, name := range stores {
		c.strayStore(name, "run `nestd drain` with --pipeline "+name)
	}
	at, _ := bucket.ParseURL(b.URL) // ConnectBucket has parsed it
	c.bucketPermissions(ctx, b.Client.Bucket())
	c.bucketSettings(ctx, b.Client.Bucket(), at)
}

func (c Checker) bucketPermissions(ctx context.Context, handle *storage.BucketHandle) {
	const list = "storage.objects.list"
	needed := []string{"storage.objects.get", "storage.objects.create", "storage.objects.delete", list}
	grant := "gcloud storage buckets add-iam-policy-binding gs://" + handle.BucketName() + " --member=serviceAccount:ACCOUNT --role=roles/storage.objectUser"
	held, err := handle.IAM().TestPermissions(ctx, needed)
	missing := slices.DeleteFunc(needed, func(p string) bool { return slices.Contains(held, p) })
	switch {
	case err != nil:
		c.warn("cannot test the permissions on the bucket: "+err.Error(), tryAgain)
	case slices.Contains(missing, list): // yet listing has worked
		c.warn("access to the bucket is granted under a condition, which this check cannot test", "make sure that it allows creating and deleting objects")
	case len(missing) > 0:
		c.fail(strings.Join(missing, " and ")+" missing on the bucket", grant)
	default:
		c.ok("objects can be read, listed, created and deleted")
	}
}

func (c Checker) bucketSettings(ctx context.Context, handle *storage.BucketHandle, at bucket.Location) {
	attrs, err := handle.Attrs(ctx)
	if err != nil {
		c.warn("cannot read the bucket's soft delete, versioning and lifecycle: "+err.Error(),
			"run the check as someone with storage.buckets.get; nestd itself does not need it")
		return
	}
	const billed = ", so every object that nestd deletes is still billed, and erased data stays"
	update, fine := "gcloud storage buckets update gs://"+at.Bucket, true
	report := func(verdict Verdict, text, fix string) {
		c.Report(Finding{verdict, text, fix})
		fine = false
	}
	if p := attrs.SoftDeletePolicy; p != nil && p.RetentionDuration > 0 {
		report(Warn, "soft delete is on for "+formatDuration(p.RetentionDuration)+billed, update+" --clear-soft-delete")
	}
	if attrs.VersioningEnabled {
		report(Warn, "versioning is on"+billed, update+" --no-versioning")
	}
	if attrs.RetentionPolicy != nil || attrs.DefaultEventBasedHold {
		report(Fail, "a retention policy or a default hold keeps nestd from replacing and deleting objects", "use a bucket that has neither")
	}
	if slices.ContainsFunc(attrs.Lifecycle.Rules, func(r storage.LifecycleRule) bool { return deletesLiveState(r, at) }) {
		report(Fail, "a lifecycle rule can delete live objects of the state, and with them events that are already acked",
			"limit the rule to other prefixes with matchesPrefix, or run "+update+" --clear-lifecycle")
	}
	if fine {
		c.ok("it has no soft delete, no versioning, and no lifecycle rule that deletes the state")
	}
}

func deletesLiveState(r storage.LifecycleRule, at bucket.Location) bool {
	when, prefix := r.Condition, strings.TrimPrefix(at.Prefix+"/", "/")
	onlyOldVersions := when.Liveness == storage.Archived || when.NumNewerVersions > 0 || when.DaysSinceNoncurrentTime > 0 || !when.NoncurrentTimeBefore.IsZero()
	needsCustomTime := when.DaysSinceCustomTime > 0 || !when.CustomTimeBefore.IsZero() // nestd sets none
	// Its names end in digits, but for the boundary's.
	suffixMatches := func(suffix string) bool {
		return strings.Trim(suffix, "0123456789-") == "" || strings.HasSuffix(prefix+"boundary", suffix)
	}
	prefixMatches := func(start string) bool {
		return slices.ContainsFunc(bucket.Names, func(name string) bool {
			return strings.HasPrefix(prefix+name, start) || strings.HasPrefix(start, prefix+name)
		})
	}
	return r.Action.Type == storage.DeleteAction && !onlyOldVersions && !needsCustomTime &&
		(len(when.MatchesSuffix) == 0 || slices.ContainsFunc(when.MatchesSuffix, suffixMatches)) &&
		(len(when.MatchesPrefix) == 0 || slices.ContainsFunc(when.MatchesPrefix, prefixMatches))
}
