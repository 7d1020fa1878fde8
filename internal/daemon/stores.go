package daemon

import (
	"errors"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"nestd/window"
	"nestd/window/bucket"
)

// Stores is the place that has a store for each pipeline: a directory, a volume of a bucket, or memory.
type Stores struct {
	// State is as in the config: a directory, a bucket's URL, or "" for memory.
	State string
	// Volume is set if State is a bucket's URL.
	Volume *bucket.Volume
}

// StoreOptions suit a store that is alone in its process: in a directory, or in memory if that is "".
func StoreOptions(dir string, log *zap.Logger) window.Options {
	return window.Options{Dir: dir, Budget: space(dir), Memory: bufferMemory(), Log: log.Sugar()}
}

// Options are for the store with this name, if it is alone in its process.
func (s Stores) Options(name string, log *zap.Logger) window.Options {
	options := StoreOptions(s.State, log)
	switch {
	case s.Volume != nil:
		options.Dir, options.Remote = name, s.Volume.Remote()
	case s.State != "":
		options = StoreOptions(filepath.Join(s.State, name), log)
	}
	return options
}

// Names lists the stores that are there.
func (s Stores) Names() (names []string) {
	if s.Volume != nil {
		return s.Volume.Stores()
	}
	entries, _ := os.ReadDir(s.State) // opening a store there tells what is wrong with it
	for _, entry := range entries {
		if window.IsStore(filepath.Join(s.State, entry.Name())) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Explain gives the cause of a store's error. When a volume ends, its stores fail in ways that only follow from that.
func (s Stores) Explain(err error) error {
	if err == nil || s.Volume == nil {
		return err
	}
	if cause := s.Volume.Err(); cause != nil {
		return cause
	}
	if corrupt, ok := errors.AsType[*window.CorruptError](err); ok {
		return &bucket.DamagedError{URL: s.State, Object: "a file of " + corrupt.Dir, Problem: "cannot be read (" + corrupt.Err.Error() + ")"}
	}
	return err
}

// ended is closed when the stores can no longer be used. Without a volume, that is never.
func (s Stores) ended() <-chan struct{} {
	if s.Volume == nil {
		return nil
	}
	return s.Volume.Done()
}
