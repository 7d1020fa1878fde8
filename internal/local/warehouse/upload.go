package warehouse

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strconv"
	"strings"
	"sync"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local/internal/rest"
)

// upload is a resumable upload of a load job's data. The job starts with the last chunk.
type upload struct {
	project string

	mu       sync.Mutex
	resource *bq.Job
	data     []byte
	finished bool
	err      error
}

func (runner *jobRunner) startUpload(rw http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("uploadType") != "resumable" {
		rest.Handle(runner.uploadWhole)(rw, r)
		return
	}
	resource, err := decode[bq.Job](r.Body)
	if err != nil {
		rest.Fail(rw, err)
		return
	}
	defer runner.lock()()
	id := runner.db.unique()
	runner.uploads[id] = &upload{project: r.PathValue("project"), resource: resource}
	rw.Header().Set("Location", "http://"+r.Host+"/upload/sessions/"+id)
}

func (runner *jobRunner) uploadWhole(r *http.Request) (*bq.Job, error) {
	malformed := invalid("A multipart upload has two whole parts: the job, then its data")
	_, params, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // without a boundary, no part is found
	parts := multipart.NewReader(r.Body, params["boundary"])
	var contents [2][]byte
	for i := range contents {
		part, err := parts.NextPart()
		if err != nil {
			return nil, malformed
		}
		if contents[i], err = io.ReadAll(part); err != nil {
			return nil, malformed
		}
	}
	resource, err := decode[bq.Job](bytes.NewReader(contents[0]))
	if err != nil {
		return nil, err
	}
	return runner.submit(r.Context(), r.PathValue("project"), resource, bytes.NewReader(contents[1]))
}

func (runner *jobRunner) continueUpload(rw http.ResponseWriter, r *http.Request) {
	unlock := runner.lock()
	u := runner.uploads[r.PathValue("upload")]
	unlock()
	if u == nil {
		rest.Fail(rw, notFound("Upload", r.PathValue("upload")))
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.finished {
		last, err := u.add(r)
		if err != nil {
			rest.Fail(rw, err)
			return
		}
		if !last {
			u.askForMore(rw, r)
			return
		}
		u.resource, u.err = runner.submit(r.Context(), u.project, u.resource, bytes.NewReader(u.data))
		u.finished, u.data = true, nil
	}
	rest.Handle(func(*http.Request) (*bq.Job, error) { return u.resource, u.err })(rw, r)
}

// add takes a chunk, whose Content-Range is "bytes FIRST-LAST/TOTAL" with * for what is absent or unknown.
func (u *upload) add(r *http.Request) (last bool, err error) {
	span, total, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Content-Range"), "bytes "), "/")
	if span != "*" {
		firstText, _, _ := strings.Cut(span, "-")
		first, err := strconv.Atoi(firstText)
		if err != nil || first < 0 || first > len(u.data) {
			return false, invalid(fmt.Sprintf("Invalid Content-Range: the upload has %d bytes", len(u.data)))
		}
		chunk, err := io.ReadAll(r.Body)
		if err != nil {
			return false, invalid("Cannot read the chunk: " + err.Error())
		}
		u.data = append(u.data[:first], chunk...)
	}
	return total == strconv.Itoa(len(u.data)), nil
}

func (u *upload) askForMore(rw http.ResponseWriter, r *http.Request) {
	if len(u.data) > 0 {
		rw.Header().Set("Range", fmt.Sprintf("bytes=0-%d", len(u.data)-1))
	}
	if r.Header.Get("X-GUploader-No-308") == "yes" {
		rw.Header().Set("X-Http-Status-Code-Override", "308")
	} else {
		rw.WriteHeader(http.StatusPermanentRedirect)
	}
}
