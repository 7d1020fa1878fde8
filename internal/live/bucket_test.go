package live

import (
	"testing"
	"time"

	api "google.golang.org/api/storage/v1"

	"nestd/internal/local/cloudstorage"
)

func TestBucketFindings(t *testing.T) {
	type settings = cloudstorage.Settings
	type condition = api.BucketLifecycleRuleCondition
	rule := func(action string, when condition) settings {
		when.Age = new(int64(30))
		return settings{Lifecycle: []*api.BucketLifecycleRule{{Action: &api.BucketLifecycleRuleAction{Type: action}, Condition: &when}}}
	}
	const fine, deletes = "no lifecycle rule that deletes", "--clear-lifecycle"
	for name, c := range map[string]struct {
		settings settings
		worst    Verdict
		says     string
	}{
		"all in order":           {settings{}, OK, "unacked messages are retained"},
		"soft delete":            {settings{SoftDelete: 7 * 24 * time.Hour}, Warn, "soft delete is on for 7d"},
		"versioning":             {settings{Versioning: true}, Warn, "--no-versioning"},
		"may not delete":         {settings{Lacking: []string{"storage.objects.delete"}}, Fail, "roles/storage.objectUser"},
		"may not read settings":  {settings{Lacking: []string{"storage.buckets.get"}}, Warn, "nestd itself does not need it"},
		"deletes everything":     {rule("Delete", condition{}), Fail, deletes},
		"deletes the prefix":     {rule("Delete", condition{MatchesPrefix: []string{"tmp/", "sta"}}), Fail, deletes},
		"deletes the tables":     {rule("Delete", condition{MatchesPrefix: []string{"state/tables/0"}}), Fail, deletes},
		"deletes another prefix": {rule("Delete", condition{MatchesPrefix: []string{"state2/", "state/exports/"}}), OK, fine},
		"deletes other files":    {rule("Delete", condition{MatchesSuffix: []string{".csv"}}), OK, fine},
		"deletes old versions":   {rule("Delete", condition{IsLive: new(false)}), OK, fine},
		"only aborts uploads":    {rule("AbortIncompleteMultipartUpload", condition{}), OK, fine},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.state, s.bucket, s.subscription.RetainAckedMessages = "gs://"+cloudstorage.Name+"/state", c.settings, false
			expectFindings(t, s.check(t), c.worst, c.says)
		})
	}
	s := newSite(t)
	s.state = "gs://absent/state"
	expectFindings(t, s.check(t), Fail, "gcloud storage buckets create gs://absent")
}
