package bucket

import (
	"context"
	"errors"
	"fmt"
)

// Objects is the objects under one prefix of a bucket. Names leave out the prefix. Each call is one attempt:
// after an error other than those below, it may have taken effect, or may yet.
type Objects interface {
	// Put writes a whole object if its generation is the given one. Generation 0 means that it must not exist.
	Put(ctx context.Context, name string, generation int64, content [][]byte) error
	// Get reads at most length bytes from offset. A negative length reads to the end.
	Get(ctx context.Context, name string, offset, length int64) (content []byte, generation int64, err error)
	// List gives the objects whose names have the prefix and are not before from, in order.
	List(ctx context.Context, prefix, from string) ([]Object, error)
	// Delete removes an object if its generation is the given one. Generation 0 means any.
	Delete(ctx context.Context, name string, generation int64) error
}

// Object is an entry of a listing.
type Object struct {
	Name string
	Size int64
}

// The errors of Objects that are certain.
var (
	ErrNotFound = errors.New("no such object")
	ErrConflict = errors.New("the object's generation is not the expected one")
	// ErrRefused says that access is denied, or that the bucket does not exist.
	ErrRefused = errors.New("the bucket cannot be used")
)

// Why a Volume ends, unless it is damaged.
var (
	ErrFenced = errors.New("another instance has taken over the state")
	ErrClosed = errors.New("the state is closed")
)

// DamagedError says that an object of the state is missing, or is not as it was written.
type DamagedError struct {
	URL     string // of the state
	Object  string
	Problem string
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("the state in %s is damaged: %s %s; restore it if the bucket has soft delete or versioning, "+
		"or else set state to a new prefix and seek the subscription back to before its oldest open window", e.URL, e.Object, e.Problem)
}
