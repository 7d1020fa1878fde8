package subscription

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"nestd/ingest/fault"
)

func TestOnlyAcksThatCanStillSucceedAreRetried(t *testing.T) {
	verdicts, err := status.New(codes.InvalidArgument, "Some acknowledgement ids in the request were invalid.").WithDetails(&errdetails.ErrorInfo{
		Reason:   "EXACTLY_ONCE_ACKID_FAILURE",
		Metadata: map[string]string{"a": "PERMANENT_FAILURE_INVALID_ACK_ID", "b": "TRANSIENT_FAILURE_UNORDERED_ACK_ID"},
	})
	if err != nil {
		t.Fatal(err)
	}
	all := []string{"a", "b", "c"}
	for name, c := range map[string]struct {
		first   error
		retried []string
		fails   bool
	}{
		"verdicts on single ids": {first: verdicts.Err(), retried: []string{"b"}},
		"an outage":              {first: status.Error(codes.Unavailable, ""), retried: all},
		"denied":                 {first: status.Error(codes.PermissionDenied, ""), fails: true},
	} {
		var retried []string
		answer := c.first
		err := inRequests(t.Context(), all, func(_ context.Context, ids []string) (err error) {
			err, answer = answer, nil
			if err == nil {
				retried = ids
			}
			return err
		})
		if (err != nil) != c.fails || !slices.Equal(retried, c.retried) {
			t.Errorf("%s: retried %q and ended with %v, want %q", name, retried, err, c.retried)
		}
	}
}

func TestAFailingRequestIsRetriedAndReportedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all []string
		for i := range 10_000 {
			all = append(all, fmt.Sprintf("%0200d", i))
		}
		var accepted atomic.Int64
		err := inRequests(t.Context(), all, func(_ context.Context, ids []string) error {
			if slices.Contains(ids, all[5000]) {
				return status.Error(codes.Unavailable, "")
			}
			accepted.Add(int64(len(ids)))
			return nil
		})
		partial, ok := errors.AsType[*fault.Partial](err)
		if !ok || !slices.Contains(partial.AckIDs, all[5000]) || len(partial.AckIDs) > 2500 {
			t.Fatalf("got %v, want the ids of one request", err)
		}
		if got := int(accepted.Load()) + len(partial.AckIDs); got != len(all) {
			t.Errorf("%d ids were accepted or reported, of %d", got, len(all))
		}
	})
}
