package control

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"nestd/window"
)

// ErrNoDaemon says that no running nestd has the state.
var ErrNoDaemon = errors.New("no running nestd has this state")

const requestSuffix, replySuffix = ".request", ".reply"

// Mailbox is a folder in a state directory, through which commands reach the daemon. A command writes a request file,
// and the daemon replaces it by a reply file. The daemon holds a shared lock on the folder for as long as it answers.
//
// It has plain files, not a socket, so that the state can be copied while in use, and may have a path of any length.
type Mailbox string

// MailboxIn returns the mailbox of a state directory.
func MailboxIn(state string) Mailbox { return Mailbox(filepath.Join(state, ".requests")) }

func (m Mailbox) path(name string) string { return filepath.Join(string(m), name) }

// lock takes a flock on the folder. Closing the file releases it.
func (m Mailbox) lock(how int) (*os.File, error) {
	dir, err := os.Open(string(m))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), how); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return dir, nil
}

// check returns ErrNoDaemon if no daemon holds the lock. It then deletes what commands that were killed have left.
func (m Mailbox) check() error {
	dir, err := m.lock(syscall.LOCK_EX | syscall.LOCK_NB)
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return ErrNoDaemon
	case err != nil:
		return fmt.Errorf("%w; run this as the user that runs nestd", err)
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	for _, name := range names {
		err = errors.Join(err, os.Remove(m.path(name)))
	}
	if err != nil {
		return err
	}
	return ErrNoDaemon
}

// write makes a file appear whole.
func (m Mailbox) write(name string, content []byte) error {
	draft := m.path(name + ".new")
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return errors.Join(err, os.RemoveAll(draft))
	}
	window.MakePrivate(draft)
	return os.Rename(draft, m.path(name))
}

// Ask passes a request to the daemon, and returns its reply. It fails with ErrNoDaemon if there is none, or once there is none.
// If ctx ends first, the request is withdrawn.
func (m Mailbox) Ask(ctx context.Context, request []byte) (reply []byte, err error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	id := rand.Text()
	defer os.Remove(m.path(id + replySuffix))
	defer os.Remove(m.path(id + requestSuffix))
	if err := m.write(id+requestSuffix, request); err != nil {
		return nil, err
	}
	for tick := time.Tick(50 * time.Millisecond); err == nil; err = m.check() {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-tick:
		}
		if reply, err := os.ReadFile(m.path(id + replySuffix)); !errors.Is(err, fs.ErrNotExist) {
			return reply, err
		}
	}
	return nil, err
}

// Handler answers a request. Its context ends if the request is withdrawn.
type Handler = func(ctx context.Context, request []byte) (reply []byte)

// Serve starts answering requests, each on a goroutine of its own. stop cancels those under way, and waits for them.
func (m Mailbox) Serve(handle Handler) (stop func(), _ error) {
	if err := os.MkdirAll(string(m), 0o700); err != nil {
		return nil, err
	}
	if err := m.check(); err != nil && !errors.Is(err, ErrNoDaemon) {
		return nil, err
	}
	dir, err := m.lock(syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &server{Mailbox: m, handle: handle, taken: map[string]context.CancelFunc{}}
	s.running.Go(func() { s.run(ctx) })
	return func() {
		cancel()
		s.running.Wait()
		_ = dir.Close() // it was only read
	}, nil
}

// server answers the requests in a mailbox.
type server struct {
	Mailbox
	handle  Handler
	taken   map[string]context.CancelFunc // by the name of the request's file
	running sync.WaitGroup
}

func (s *server) run(ctx context.Context) {
	for tick := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			s.poll(ctx)
		}
	}
}

// poll starts on new requests, and cancels those whose files are gone.
func (s *server) poll(ctx context.Context) {
	entries, _ := os.ReadDir(string(s.Mailbox)) // a command that cannot use the folder says why
	present := map[string]bool{}
	for _, entry := range entries {
		name := entry.Name()
		present[name] = true
		if id, isRequest := strings.CutSuffix(name, requestSuffix); isRequest && s.taken[name] == nil {
			ctx, cancel := context.WithCancel(ctx)
			s.taken[name] = cancel
			s.running.Go(func() { s.answer(ctx, id) })
		}
	}
	for name, cancel := range s.taken {
		if !present[name] {
			cancel()
			delete(s.taken, name)
		}
	}
}

// answer leaves a request unanswered if it was withdrawn, or the server is stopping. The command then finds no daemon.
func (s *server) answer(ctx context.Context, id string) {
	request, err := os.ReadFile(s.path(id + requestSuffix))
	if err != nil {
		return
	}
	reply := s.handle(ctx, request)
	if ctx.Err() == nil && os.Remove(s.path(id+requestSuffix)) == nil {
		_ = s.write(id+replySuffix, reply) // on a full disk, the command runs out of time
	}
}
