package control

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func serve(t *testing.T, m Mailbox, handle Handler) (stop func()) {
	stop, err := m.Serve(handle)
	if err != nil {
		t.Fatal(err)
	}
	return stop
}

func wantEmpty(t *testing.T, m Mailbox) {
	t.Helper()
	if left, err := os.ReadDir(string(m)); err != nil || len(left) > 0 {
		t.Errorf("the mailbox has %v, %v", left, err)
	}
}

func TestEachRequestGetsItsOwnReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, handled := MailboxIn(t.TempDir()), make(chan string, 10)
		defer serve(t, m, func(_ context.Context, request []byte) []byte {
			handled <- string(request)
			time.Sleep(3 * time.Second)
			return []byte(strings.ToUpper(string(request)))
		})()
		for _, request := range []string{"a", "b"} {
			go func() {
				if reply, err := m.Ask(t.Context(), []byte(request)); err != nil || string(reply) != strings.ToUpper(request) {
					t.Errorf("%s got %q, %v", request, reply, err)
				}
			}()
		}
		time.Sleep(4 * time.Second)
		if len(handled) != 2 {
			t.Errorf("%d requests were handled, want 2", len(handled))
		}
		wantEmpty(t, m)
	})
}

func TestAWithdrawnRequestIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, cancelled := MailboxIn(t.TempDir()), make(chan bool)
		defer serve(t, m, func(ctx context.Context, _ []byte) []byte {
			<-ctx.Done()
			close(cancelled)
			return nil
		})()
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if _, err := m.Ask(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
		<-cancelled
		synctest.Wait()
		wantEmpty(t, m)
	})
}

func TestAskFindsThatThereIsNoDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := MailboxIn(t.TempDir())
		ask := func(when string) {
			if _, err := m.Ask(t.Context(), nil); !errors.Is(err, ErrNoDaemon) {
				t.Errorf("%s: got %v", when, err)
			}
		}
		ask("before any daemon")
		time.AfterFunc(5*time.Second, serve(t, m, func(ctx context.Context, _ []byte) []byte {
			<-ctx.Done()
			return nil
		}))
		ask("when the daemon stops meanwhile")
		if err := m.write("killed"+requestSuffix, nil); err != nil {
			t.Fatal(err)
		}
		ask("after it")
		wantEmpty(t, m)
	})
}
