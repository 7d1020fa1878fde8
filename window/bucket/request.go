package bucket

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"time"
)

// A command reaches the writer through two objects. The command creates the request, which is an id, a newline and
// a body. The writer creates the reply, named by the id, and deletes the request. The command deletes the reply.
const (
	requestName = "request"
	replyPrefix = "replies/"
	// serveEvery is how often the writer looks for a request. That is a read, which costs a twelfth of a write.
	serveEvery = 3 * time.Second
	askEvery   = 500 * time.Millisecond
)

// ErrNoWriter says that no running instance writes the state.
var ErrNoWriter = errors.New("no running nestd writes this state")

// Ask passes a request to the writer, and returns its reply. It fails with ErrNoWriter once the writer is silent.
// If a writer is replaced while it works on the request, the next one gets it too.
func (s *State) Ask(ctx context.Context, request []byte) (reply []byte, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	head, err := s.log.head(ctx)
	if err != nil {
		return nil, err
	} else if head == 0 {
		return nil, ErrNoWriter
	}
	go func() {
		_, err := s.AwaitSilence(ctx, func(string) {})
		if err == nil {
			err = ErrNoWriter
		}
		cancel(err)
	}()

	id := rand.Text()
	defer s.withdraw(context.WithoutCancel(ctx), id)
	for posted := false; ; {
		reply, _, err = s.log.get(ctx, replyPrefix+id, 0, -1)
		if !errors.Is(err, ErrNotFound) {
			return reply, err
		}
		if !posted {
			if posted, err = s.post(ctx, id, request); err != nil {
				return nil, err
			}
		}
		sleep(ctx, askEvery)
	}
}

// post reports false if another command's request is waiting.
func (s *State) post(ctx context.Context, id string, body []byte) (posted bool, _ error) {
	err := s.log.put(ctx, requestName, 0, []byte(id+"\n"), body)
	if !errors.Is(err, ErrConflict) {
		return err == nil, err
	}
	waiting, _, err := readRequest(ctx, s.log.client)
	return waiting == id, err
}

// withdraw deletes a command's objects, so that a request that was given up is not carried out later.
func (s *State) withdraw(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_ = deleteRequest(ctx, s.log.client, id) // nothing more can be done if the bucket is down
	_ = s.log.delete(ctx, replyPrefix+id, 0)
}

// readRequest returns an empty id if there is no request.
func readRequest(ctx context.Context, c client) (id string, body []byte, _ error) {
	content, _, err := c.get(ctx, requestName, 0, -1)
	if errors.Is(err, ErrNotFound) {
		return "", nil, nil
	}
	first, body, _ := bytes.Cut(content, []byte("\n"))
	return string(first), body, err
}

// deleteRequest deletes the request if it has this id.
func deleteRequest(ctx context.Context, c client, id string) error {
	content, generation, err := c.get(ctx, requestName, 0, int64(len(id)))
	if err == nil && string(content) == id {
		return c.delete(ctx, requestName, generation)
	} else if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Serve starts answering requests, one at a time, until the volume ends. The handler's context ends with it.
func (v *Volume) Serve(handle func(ctx context.Context, request []byte) (reply []byte)) {
	v.running.Go(func() {
		for sleep(v.ctx, serveEvery) {
			_ = v.answer(handle) // calls fail only once the volume has ended
		}
	})
}

func (v *Volume) answer(handle func(context.Context, []byte) []byte) error {
	c := v.commits.log.client
	id, request, err := readRequest(v.ctx, c)
	if err != nil || id == "" {
		return err
	}
	// The first commit keeps a displaced writer from starting, and the second from claiming success.
	if err := v.Commit(v.ctx, 0); err != nil {
		return err
	}
	reply := handle(v.ctx, request)
	if err := v.Commit(v.ctx, 0); err != nil {
		return err
	}
	err = c.put(v.ctx, replyPrefix+id, 0, reply)
	if err != nil && !errors.Is(err, ErrConflict) {
		return err
	}
	return deleteRequest(v.ctx, c, id)
}
