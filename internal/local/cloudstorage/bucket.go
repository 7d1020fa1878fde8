// Package cloudstorage is a stand-in for one Cloud Storage bucket. Like the service, it checks preconditions, gives
// generations that do not rise, and takes one write a second to a name. It can also refuse calls, lose answers,
// and carry a request out long after its caller has given up.
package cloudstorage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"nestd/window/bucket"
)

// Name is the name of the one bucket.
const Name = "local"

// Method is a kind of call.
type Method string

// The calls of bucket.Objects.
const (
	Put    Method = "put"
	Get    Method = "get"
	List   Method = "list"
	Delete Method = "delete"
)

// Fault is what goes wrong with one call.
type Fault int

// LostAnswer and LateArrival make a read unavailable.
const (
	None        Fault = iota
	Unavailable       // it fails, and nothing happens
	Denied            // it is refused for want of a permission
	LostAnswer        // it is carried out, and then fails
	LateArrival       // it fails, and is carried out at DeliverLate
)

var (
	errUnavailable = errors.New("the service is unavailable")
	errNoAnswer    = errors.New("the connection broke")
	errRateLimit   = errors.New("the object exceeded the rate limit for object mutation operations")
	errDenied      = fmt.Errorf("%w: access is denied", bucket.ErrRefused)
)

// Bucket is a bucket.Objects in memory. Handler serves it to Google's client.
type Bucket struct {
	now func() time.Time

	mu       sync.Mutex
	objects  map[string]object
	written  map[string]time.Time // when each live name was last written
	faults   func(Method, string) Fault
	late     []func() error
	calls    map[Method]int
	settings Settings
}

type object struct {
	content    []byte
	generation int64
}

// New returns an empty bucket whose rate limit follows a clock.
func New(now func() time.Time) *Bucket {
	return &Bucket{now: now, objects: map[string]object{}, written: map[string]time.Time{}, calls: map[Method]int{}}
}

// SetFaults has a function decide the fate of each call, from its object's name or its prefix. The function may
// block, or call the bucket. With nil, no call fails.
func (b *Bucket) SetFaults(faults func(method Method, name string) Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.faults = faults
}

// DeliverLate carries out the requests that were held back.
func (b *Bucket) DeliverLate() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, request := range b.late {
		_ = request() // no one waits for the answer
	}
	b.late = nil
}

// Calls counts the calls of a kind so far, failed ones too.
func (b *Bucket) Calls(method Method) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.calls[method]
}

// Contents gives every object, by name, without counting as a call.
func (b *Bucket) Contents() map[string][]byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	contents := map[string][]byte{}
	for name, o := range b.objects {
		contents[name] = o.content
	}
	return contents
}

// Tamper replaces an object's content, or with nil deletes it, as an accident might.
func (b *Bucket) Tamper(name string, content []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if content == nil {
		delete(b.objects, name)
		return
	}
	b.objects[name] = object{content, newGeneration()}
}

func newGeneration() int64 { return 1 + rand.Int64N(1<<53) }

// call runs a request under the lock, as its fault allows.
func (b *Bucket) call(ctx context.Context, method Method, name string, request func() error) error {
	b.mu.Lock()
	faults, fault := b.faults, None
	b.calls[method]++
	b.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if faults != nil {
		fault = faults(method, name)
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case fault == None:
		return request()
	case fault == Denied:
		return errDenied
	case fault == Unavailable || method == Get || method == List:
		return errUnavailable
	case fault == LateArrival:
		b.late = append(b.late, request)
	default:
		_ = request() // its answer is lost
	}
	return errNoAnswer
}

// Put writes an object if its generation matches.
func (b *Bucket) Put(ctx context.Context, name string, generation int64, content [][]byte) error {
	written := object{bytes.Join(content, nil), newGeneration()}
	return b.call(ctx, Put, name, func() error {
		if b.objects[name].generation != generation {
			return bucket.ErrConflict
		}
		if last, found := b.written[name]; found && b.now().Sub(last) < time.Second {
			return errRateLimit
		}
		b.objects[name], b.written[name] = written, b.now()
		return nil
	})
}

// Get reads a range of an object.
func (b *Bucket) Get(ctx context.Context, name string, offset, length int64) ([]byte, int64, error) {
	o, err := b.get(ctx, name)
	content := o.content[min(offset, int64(len(o.content))):]
	if length >= 0 {
		content = content[:min(length, int64(len(content)))]
	}
	return bytes.Clone(content), o.generation, err
}

func (b *Bucket) get(ctx context.Context, name string) (o object, _ error) {
	err := b.call(ctx, Get, name, func() error {
		o = b.objects[name]
		if o.generation == 0 {
			return bucket.ErrNotFound
		}
		return nil
	})
	return o, err
}

// List gives the objects with a prefix, from a name on.
func (b *Bucket) List(ctx context.Context, prefix, from string) (objects []bucket.Object, _ error) {
	err := b.call(ctx, List, prefix, func() error {
		for _, name := range slices.Sorted(maps.Keys(b.objects)) {
			if strings.HasPrefix(name, prefix) && name >= from {
				objects = append(objects, bucket.Object{Name: name, Size: int64(len(b.objects[name].content))})
			}
		}
		return nil
	})
	return objects, err
}

// Delete removes an object if its generation matches, or if that is 0.
func (b *Bucket) Delete(ctx context.Context, name string, generation int64) error {
	return b.call(ctx, Delete, name, func() error {
		switch o, found := b.objects[name]; {
		case !found:
			return bucket.ErrNotFound
		case generation != 0 && generation != o.generation:
			return bucket.ErrConflict
		}
		delete(b.objects, name)
		delete(b.written, name)
		return nil
	})
}
