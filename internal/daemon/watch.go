package daemon

import (
	"bytes"
	"context"
	"os"
	"time"

	"go.uber.org/zap"

	"nestd/internal/config"
)

// loaded is a new content of the config file: a config, or why it is not one.
type loaded struct {
	config *config.Config
	err    error
}

// watcher reads a config file for changes. It polls the content, because a ConfigMap changes by a swap of links,
// and a secret volume without any event.
type watcher struct {
	file   *File
	poll   time.Duration
	hangup <-chan os.Signal
	log    *zap.Logger
}

// run keeps the newest change in a channel with room for one, until ctx ends. A read that fails is not a change.
func (w watcher) run(ctx context.Context, changes chan loaded) {
	failing := false
	for tick := time.Tick(w.poll); ; { // with a poll of 0 it never ticks
		var text []byte
		var err error
		changed := true
		select {
		case <-ctx.Done():
			return
		case <-w.hangup:
			text, err = w.file.read()
			failing = false
		case <-tick:
			text, changed, err = w.readChange()
		}
		if err != nil && !failing {
			w.log.Warn("cannot read the config; the one in force stays", zap.Error(err))
		}
		failing = err != nil
		if !failing && changed {
			cfg, err := w.file.parse(text)
			replaceWaiting(changes, loaded{cfg, err})
		}
	}
}

// readChange reports a change only once the content has stayed the same for a moment, since half of a file that is
// being written may be a valid config too.
func (w watcher) readChange() (text []byte, changed bool, err error) {
	const settle = 100 * time.Millisecond
	if info, err := os.Stat(w.file.Path); err == nil && !info.Mode().IsRegular() {
		return nil, false, nil // a pipe can be read only once
	}
	text, err = w.file.read()
	if err != nil || bytes.Equal(text, w.file.text) {
		return nil, false, err
	}
	time.Sleep(settle)
	again, err := w.file.read()
	return text, bytes.Equal(text, again), err
}

func replaceWaiting(changes chan loaded, newest loaded) {
	for {
		select {
		case changes <- newest:
			return
		case <-changes:
		}
	}
}
