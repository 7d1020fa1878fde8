package cloudstorage

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strconv"
	"time"

	api "google.golang.org/api/storage/v1"

	"nestd/window/bucket"
)

// Settings are what the bucket says of itself. They do not change how it behaves.
type Settings struct {
	SoftDelete time.Duration
	Versioning bool
	Lifecycle  []*api.BucketLifecycleRule
	// Lacking are the permissions that testIamPermissions leaves out.
	Lacking []string
}

// Configure sets what the bucket says of itself.
func (b *Bucket) Configure(s Settings) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.settings = s
}

func (b *Bucket) currentSettings() Settings {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.settings
}

// pageSize is below the service's 1,000, so that tests see several pages.
const pageSize = 50

// Register serves the calls of the JSON API that nestd makes, and reads through the XML API.
func (b *Bucket) Register(routes *http.ServeMux) {
	for pattern, call := range map[string]func(http.ResponseWriter, *http.Request) error{
		"POST /upload/storage/v1/b/{bucket}/o":           b.serveUpload,
		"GET /storage/v1/b/{bucket}":                     b.serveSettings,
		"GET /storage/v1/b/{bucket}/iam/testPermissions": b.servePermissions,
		"GET /storage/v1/b/{bucket}/o":                   b.serveList,
		"DELETE /storage/v1/b/{bucket}/o/{name...}":      b.serveDelete,
		"GET /" + Name + "/{name...}":                    b.serveRead,
	} {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			err := bucket.ErrNotFound
			if name := r.PathValue("bucket"); name == Name || name == "" {
				err = call(w, r)
			}
			if err != nil {
				fail(w, err)
			}
		})
	}
}

func fail(w http.ResponseWriter, err error) {
	if errors.Is(err, errNoAnswer) {
		panic(http.ErrAbortHandler)
	}
	code := http.StatusBadRequest
	for cause, status := range map[error]int{
		bucket.ErrNotFound: http.StatusNotFound, bucket.ErrConflict: http.StatusPreconditionFailed, errDenied: http.StatusForbidden,
		errRateLimit: http.StatusTooManyRequests, errUnavailable: http.StatusServiceUnavailable,
	} {
		if errors.Is(err, cause) {
			code = status
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"error": {"code": %d, "message": %q}}`, code, http.StatusText(code))
}

// serveUpload takes only a multipart upload with a precondition.
func (b *Bucket) serveUpload(w http.ResponseWriter, r *http.Request) error {
	generation, err := strconv.ParseInt(r.URL.Query().Get("ifGenerationMatch"), 10, 64)
	if err != nil {
		return err
	}
	resource, content, err := readUpload(r)
	if err != nil {
		return err
	}
	sum := base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, bucket.Checksum(content)))
	if resource.Crc32c != "" && resource.Crc32c != sum {
		return errors.New("the checksum does not match")
	}
	if err := b.Put(r.Context(), resource.Name, generation, [][]byte{content}); err != nil {
		return err
	}
	resource.Crc32c, resource.Size = sum, uint64(len(content))
	return json.NewEncoder(w).Encode(resource)
}

func readUpload(r *http.Request) (resource *api.Object, content []byte, _ error) {
	_, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil {
		return nil, nil, err
	}
	var parts [2][]byte
	body := multipart.NewReader(r.Body, parameters["boundary"])
	for i := range parts {
		part, err := body.NextPart()
		if err != nil {
			return nil, nil, err
		}
		if parts[i], err = io.ReadAll(part); err != nil {
			return nil, nil, err
		}
	}
	resource = &api.Object{}
	return resource, parts[1], json.Unmarshal(parts[0], resource)
}

func (b *Bucket) serveRead(w http.ResponseWriter, r *http.Request) error {
	o, err := b.get(r.Context(), r.PathValue("name"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Goog-Generation", strconv.FormatInt(o.generation, 10))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(o.content))
	return nil
}

func (b *Bucket) serveList(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	objects, err := b.List(r.Context(), query.Get("prefix"), max(query.Get("startOffset"), query.Get("pageToken")))
	if err != nil {
		return err
	}
	var page api.Objects
	if len(objects) > pageSize {
		objects, page.NextPageToken = objects[:pageSize], objects[pageSize].Name
	}
	for _, o := range objects {
		page.Items = append(page.Items, &api.Object{Name: o.Name, Size: uint64(o.Size)})
	}
	return json.NewEncoder(w).Encode(page)
}

func (b *Bucket) serveDelete(w http.ResponseWriter, r *http.Request) error {
	generation, _ := strconv.ParseInt(r.URL.Query().Get("ifGenerationMatch"), 10, 64) // without one, 0 matches any
	err := b.Delete(r.Context(), r.PathValue("name"), generation)
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (b *Bucket) serveSettings(w http.ResponseWriter, _ *http.Request) error {
	s := b.currentSettings()
	if slices.Contains(s.Lacking, "storage.buckets.get") {
		return errDenied
	}
	resource := api.Bucket{Name: Name, Versioning: &api.BucketVersioning{Enabled: s.Versioning}, Lifecycle: &api.BucketLifecycle{Rule: s.Lifecycle}}
	resource.SoftDeletePolicy = &api.BucketSoftDeletePolicy{RetentionDurationSeconds: int64(s.SoftDelete.Seconds())}
	if s.SoftDelete > 0 {
		resource.SoftDeletePolicy.EffectiveTime = b.now().Format(time.RFC3339)
	}
	return json.NewEncoder(w).Encode(resource)
}

func (b *Bucket) servePermissions(w http.ResponseWriter, r *http.Request) error {
	lacking := b.currentSettings().Lacking
	held := slices.DeleteFunc(r.URL.Query()["permissions"], func(p string) bool { return slices.Contains(lacking, p) })
	return json.NewEncoder(w).Encode(api.TestIamPermissionsResponse{Permissions: held})
}
