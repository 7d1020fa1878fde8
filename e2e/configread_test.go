package e2e

import (
	"os"
	"syscall"
	"testing"
)

// hangReads replaces the config with a pipe. Once the returned function has returned, a reader is waiting for content.
func (w *world) hangReads() (awaitReader func()) {
	_ = os.Remove(w.config) // there may be none yet
	w.must(syscall.Mkfifo(w.config, 0o600))
	return func() {
		writer, err := os.OpenFile(w.config, os.O_WRONLY, 0)
		w.must(err)
		w.Cleanup(func() { writer.Close() })
	}
}

func TestAReadOfTheConfigThatHangsDoesNotDelayAStop(t *testing.T) {
	w := newWorld(t).stateless()
	d := w.start(usual(held))
	w.publish(events(0, 10, 2)...)
	d.awaitReceived(10)
	awaitReader := w.hangReads()
	d.hangup <- syscall.SIGHUP
	awaitReader()
	d.stop()
	w.wantOnce(10)
}

func TestAFirstReadOfTheConfigThatHangsDoesNotDelayAStop(t *testing.T) {
	w := newWorld(t)
	awaitReader := w.hangReads()
	p := w.command("run", "--config", w.config).start()
	awaitReader()
	p.signal(syscall.SIGTERM).wantExit(0)
}
