package fault

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"github.com/googleapis/gax-go/v2/apierror"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func TestClassify(t *testing.T) {
	rpc := func(code codes.Code) error { return status.Error(code, "text") }
	storage := func(code codes.Code, detail storagepb.StorageError_StorageErrorCode) error {
		s, err := status.New(code, "text").WithDetails(&storagepb.StorageError{Code: detail})
		if err != nil {
			t.Fatal(err)
		}
		return s.Err()
	}
	rest := func(code int, reason string) error {
		return &googleapi.Error{Code: code, Errors: []googleapi.ErrorItem{{Reason: reason}}}
	}
	for want, errs := range map[Kind][]error{
		Transient: {
			io.EOF, context.DeadlineExceeded, context.Canceled, rpc(codes.Unavailable), rpc(codes.Internal), rpc(codes.Aborted),
			rpc(codes.Canceled), rpc(codes.DeadlineExceeded), rpc(codes.Unknown), rest(500, "backendError"), rest(503, ""), rest(412, "conditionNotMet"),
			&url.Error{Op: "Get", Err: io.ErrUnexpectedEOF},
		},
		Quota:      {rpc(codes.ResourceExhausted), rest(429, ""), rest(403, "rateLimitExceeded"), rest(403, "quotaExceeded")},
		NotVisible: {storage(codes.InvalidArgument, storagepb.StorageError_SCHEMA_MISMATCH_EXTRA_FIELDS)},
		SignIn:     {rpc(codes.Unauthenticated), rest(401, "authError"), &url.Error{Op: "Get", Err: &auth.Error{Response: &http.Response{StatusCode: http.StatusBadRequest}}}},
		Denied:     {rpc(codes.PermissionDenied), rest(403, "accessDenied"), &Partial{Err: rpc(codes.PermissionDenied)}},
		Missing:    {rpc(codes.NotFound), storage(codes.NotFound, storagepb.StorageError_STREAM_NOT_FOUND), rest(404, "notFound"), As(Missing, rpc(codes.PermissionDenied))},
		Invalid: {
			rpc(codes.InvalidArgument), rpc(codes.FailedPrecondition), storage(codes.InvalidArgument, storagepb.StorageError_STREAM_FINALIZED),
			rest(400, "invalid"), Mismatch("text"),
		},
		Unsupported: {rpc(codes.Unimplemented), rest(501, "")},
		Refused:     {&Refusal{Reason: "text"}},
		OffsetTaken: {storage(codes.AlreadyExists, storagepb.StorageError_OFFSET_ALREADY_EXISTS)},
		OffsetAhead: {storage(codes.OutOfRange, storagepb.StorageError_OFFSET_OUT_OF_RANGE)},
		BadRows:     {RowErrors{3: "text"}},
	} {
		for _, err := range errs {
			forms := []error{err, fmt.Errorf("explained: %w", err), Unsent{err}}
			if wrapped, ok := apierror.FromError(err); ok { // as the generated clients return it
				forms = append(forms, fmt.Errorf("explained: %w", wrapped))
			}
			for _, form := range forms {
				if got := Classify(form); got != want {
					t.Errorf("%T %v is %s, want %s", form, err, got, want)
				}
			}
			if unknown := want == Transient || want == Quota; MayHaveCommitted(err) != unknown || MayHaveCommitted(Unsent{err}) {
				t.Errorf("%v: MayHaveCommitted is %t, and if unsent %t", err, MayHaveCommitted(err), MayHaveCommitted(Unsent{err}))
			}
		}
	}
}

func TestOnlyWhatWaitingCannotCureStopsAStart(t *testing.T) {
	for _, kind := range Kinds {
		atOnce := kind == Denied || kind == Missing || kind == Unsupported || kind == Invalid
		if kind.Stops(1) != atOnce || kind.Stops(1000) != (atOnce || kind == SignIn) {
			t.Errorf("%s stops at once: %t; in the end: %t", kind, kind.Stops(1), kind.Stops(1000))
		}
	}
}

func TestBackoffGrowsWithJitterAndIsBounded(t *testing.T) {
	for _, kind := range Kinds {
		seen := map[time.Duration]bool{}
		for failures := 20; failures < 1<<30; failures *= 2 {
			wait := kind.Backoff(failures)
			seen[wait] = true
			if wait <= kind.Backoff(2) || wait > 2*time.Minute {
				t.Errorf("%s waits %s after %d failures", kind, wait, failures)
			}
		}
		if len(seen) < 2 {
			t.Errorf("%s has no jitter", kind)
		}
	}
}

func TestRetry(t *testing.T) {
	outage, denied := status.Error(codes.Unavailable, ""), status.Error(codes.PermissionDenied, "")
	for name, c := range map[string]struct {
		answer   func(ctx context.Context, attempt int) error
		attempts int
		want     error
	}{
		"an outage that ends": {func(_ context.Context, attempt int) error { return map[bool]error{true: outage}[attempt < 4] }, 4, nil},
		"one that lasts":      {func(context.Context, int) error { return outage }, maxAttempts, outage},
		"a lasting failure":   {func(context.Context, int) error { return denied }, 1, denied},
		"no answer":           {func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }, maxAttempts, context.DeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts := 0
			err := Retry(t.Context(), func(ctx context.Context) error {
				attempts++
				return c.answer(ctx, attempts)
			})
			if attempts != c.attempts || !errors.Is(err, c.want) {
				t.Errorf("%s: %d attempts ended with %v", name, attempts, err)
			}
		})
	}
}
