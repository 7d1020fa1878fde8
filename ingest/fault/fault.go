// Package fault classifies the failures of Google's services, and holds the one policy for retrying them.
package fault

import (
	"errors"
	"net/http"
	"slices"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	"google.golang.org/api/googleapi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Kind is a class of failure.
type Kind string

// The kinds, as metrics name them.
const (
	Transient   Kind = "transient"     // a broken connection, a deadline, an outage
	Quota       Kind = "quota"         // a rate limit or a quota
	NotVisible  Kind = "not_visible"   // a new table or column has not reached the Write API
	SignIn      Kind = "sign_in"       // no valid credentials, as in a pod's first seconds
	Denied      Kind = "denied"        // a permission is missing
	Missing     Kind = "missing"       // no such subscription, table or stream
	Unsupported Kind = "unsupported"   // the endpoint does not serve this call
	Invalid     Kind = "invalid"       // the request cannot work as it is; for an append, its schema or its stream is at fault
	Refused     Kind = "refused"       // see Refusal
	OffsetTaken Kind = "offset_taken"  // the stream already has rows there
	OffsetAhead Kind = "offset_beyond" // the stream is shorter than it should be
	BadRows     Kind = "bad_rows"      // see RowErrors
)

// Kinds lists every Kind.
var Kinds = []Kind{Transient, Quota, NotVisible, SignIn, Denied, Missing, Unsupported, Invalid, Refused, OffsetTaken, OffsetAhead, BadRows}

// Classify gives the kind of an error that is not nil.
func Classify(err error) Kind {
	if _, ok := errors.AsType[RowErrors](err); ok {
		return BadRows
	}
	if _, ok := errors.AsType[Mismatch](err); ok {
		return Invalid
	}
	if _, ok := errors.AsType[*Refusal](err); ok {
		return Refused
	}
	if known, ok := errors.AsType[*diagnosed](err); ok {
		return known.kind
	}
	if rest, ok := errors.AsType[*googleapi.Error](err); ok {
		return classifyREST(rest)
	}
	if token, ok := errors.AsType[*auth.Error](err); ok && token.Response != nil && token.Response.StatusCode <= http.StatusForbidden {
		return SignIn // a REST call was refused its token
	}
	s, _ := status.FromError(err)
	switch s.Code() {
	case codes.ResourceExhausted:
		return Quota
	case codes.Unauthenticated:
		return SignIn
	case codes.PermissionDenied:
		return Denied
	case codes.NotFound:
		return Missing
	case codes.Unimplemented: // also how gRPC reports a 404 from Google's front end or a proxy
		return Unsupported
	case codes.AlreadyExists:
		return OffsetTaken
	case codes.OutOfRange:
		return OffsetAhead
	case codes.InvalidArgument, codes.FailedPrecondition:
		if StorageCode(err) == storagepb.StorageError_SCHEMA_MISMATCH_EXTRA_FIELDS {
			return NotVisible
		}
		return Invalid
	default:
		return Transient
	}
}

// StorageCode gives the Write API's own code for an error, if it has one.
func StorageCode(err error) storagepb.StorageError_StorageErrorCode {
	s, _ := status.FromError(err)
	for _, detail := range s.Details() {
		if storage, ok := detail.(*storagepb.StorageError); ok {
			return storage.Code
		}
	}
	return storagepb.StorageError_STORAGE_ERROR_CODE_UNSPECIFIED
}

func classifyREST(err *googleapi.Error) Kind {
	overQuota := slices.ContainsFunc(err.Errors, func(e googleapi.ErrorItem) bool {
		return e.Reason == "rateLimitExceeded" || e.Reason == "quotaExceeded" // both come as 403
	})
	switch {
	case overQuota || err.Code == http.StatusTooManyRequests:
		return Quota
	case err.Code == http.StatusUnauthorized:
		return SignIn
	case err.Code == http.StatusForbidden:
		return Denied
	case err.Code == http.StatusNotFound:
		return Missing
	case err.Code == http.StatusNotImplemented:
		return Unsupported
	case err.Code == http.StatusBadRequest:
		return Invalid
	default:
		return Transient
	}
}

// MayHaveCommitted reports whether an append that failed with err can be in the table, now or later.
func MayHaveCommitted(err error) bool {
	_, unsent := errors.AsType[Unsent](err)
	kind := Classify(err)
	return !unsent && (kind == Transient || kind == Quota)
}

// EndsStream reports whether an append that failed in this way must move to another stream.
func (k Kind) EndsStream() bool {
	return k == Missing || k == Invalid || k == Refused || k == OffsetTaken || k == OffsetAhead
}

// Temporary reports whether the same call may succeed later without anyone's help.
func (k Kind) Temporary() bool { return k == Transient || k == Quota || k == NotVisible }

// Stops reports whether a daemon should exit, if what failed has never worked since it started.
// Once it has worked, the same failure is an outage: access gets restored, and tables recreated.
func (k Kind) Stops(failures int) bool {
	const signInTries = 8
	return k == Denied || k == Missing || k == Unsupported || k == Invalid || k == SignIn && failures >= signInTries
}
