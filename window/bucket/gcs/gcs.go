// Package gcs reaches a prefix of a Cloud Storage bucket through Google's client.
package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"cloud.google.com/go/storage"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/iterator"
	"google.golang.org/api/option"

	"nestd/window/bucket"
)

// Prefix is a bucket.Objects.
type Prefix struct {
	client   *storage.Client
	bucket   *storage.BucketHandle
	location bucket.Location
	prefix   string // of every name: empty, or ending in a slash
}

// Open calls nothing yet.
func Open(ctx context.Context, at bucket.Location, options ...option.ClientOption) (*Prefix, error) {
	client, err := storage.NewClient(ctx, options...)
	if err != nil {
		return nil, err
	}
	// Package bucket repeats calls itself, since it has to know when one may have taken effect.
	client.SetRetry(storage.WithPolicy(storage.RetryNever))
	return &Prefix{client, client.Bucket(at.Bucket), at, strings.TrimPrefix(at.Prefix+"/", "/")}, nil
}

// Close frees the connections.
func (p *Prefix) Close() error { return p.client.Close() }

// Bucket is the whole bucket, for reading its settings.
func (p *Prefix) Bucket() *storage.BucketHandle { return p.bucket }

// Put sends the object in one request, with a checksum that the service verifies before it stores anything.
func (p *Prefix) Put(ctx context.Context, name string, generation int64, content [][]byte) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	condition := storage.Conditions{GenerationMatch: generation, DoesNotExist: generation == 0}
	w := p.bucket.Object(p.prefix + name).If(condition).NewWriter(ctx)
	w.ChunkSize, w.ContentType = 0, "application/octet-stream"
	w.CRC32C, w.SendCRC32C = bucket.Checksum(content...), true
	w.CacheControl = "no-store" // a stale copy of the boundary would defeat it
	for _, piece := range content {
		if _, err := w.Write(piece); err != nil {
			break // Close gives the cause
		}
	}
	return p.classify(w.Close(), false)
}

// Get returns nothing for a range that starts past the object's end.
func (p *Prefix) Get(ctx context.Context, name string, offset, length int64) ([]byte, int64, error) {
	r, err := p.bucket.Object(p.prefix+name).NewRangeReader(ctx, offset, length)
	if status(err) == http.StatusRequestedRangeNotSatisfiable {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, p.classify(err, true)
	}
	defer r.Close()
	if r.Remain() < 0 { // the answer does not give its length
		content, err := io.ReadAll(r)
		return content, r.Attrs.Generation, err
	}
	content := make([]byte, r.Remain())
	_, err = io.ReadFull(r, content)
	return content, r.Attrs.Generation, err
}

// List reads every page.
func (p *Prefix) List(ctx context.Context, prefix, from string) (objects []bucket.Object, _ error) {
	query := &storage.Query{Prefix: p.prefix + prefix, StartOffset: p.prefix + from, Projection: storage.ProjectionNoACL}
	_ = query.SetAttrSelection([]string{"Name", "Size"}) // it fails only for an unknown attribute
	for listing := p.bucket.Objects(ctx, query); ; {
		attrs, err := listing.Next()
		if errors.Is(err, iterator.Done) {
			return objects, nil
		} else if err != nil {
			return nil, p.classify(err, false)
		}
		objects = append(objects, bucket.Object{Name: strings.TrimPrefix(attrs.Name, p.prefix), Size: attrs.Size})
	}
}

// Delete removes the live version of an object.
func (p *Prefix) Delete(ctx context.Context, name string, generation int64) error {
	object := p.bucket.Object(p.prefix + name)
	if generation != 0 {
		object = object.If(storage.Conditions{GenerationMatch: generation})
	}
	return p.classify(object.Delete(ctx), true)
}

// classify gives package bucket's error for an answer that is certain. A 404 is about the object if the call needs
// one to exist, and otherwise about the bucket.
func (p *Prefix) classify(err error, needsObject bool) error {
	code, name := status(err), p.location.Bucket
	missing := code == http.StatusNotFound || errors.Is(err, storage.ErrObjectNotExist) || errors.Is(err, storage.ErrBucketNotExist)
	switch {
	case missing && needsObject:
		return bucket.ErrNotFound
	case missing:
		return fmt.Errorf("%w: gs://%s does not exist; correct state, or run `gcloud storage buckets create gs://%[2]s "+
			"--location=REGION --uniform-bucket-level-access --soft-delete-duration=0`", bucket.ErrRefused, name)
	case code == http.StatusPreconditionFailed:
		return bucket.ErrConflict
	case code == http.StatusForbidden || code == http.StatusUnauthorized:
		return fmt.Errorf("%w: access to %s is denied (%w); run `gcloud storage buckets add-iam-policy-binding gs://%s "+
			"--member=serviceAccount:ACCOUNT --role=roles/storage.objectUser`", bucket.ErrRefused, p.location, err, name)
	}
	return err
}

func status(err error) int {
	if answer, ok := errors.AsType[*googleapi.Error](err); ok {
		return answer.Code
	}
	return 0
}
