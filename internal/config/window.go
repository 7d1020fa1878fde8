package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

// MaxStatelessAge bounds MaxAge with state: none, where a window lives on its messages' leases.
const MaxStatelessAge = 50 * time.Minute

// maxRowSize keeps a row, and the event that fills it, within one append request.
const maxRowSize = 8 << 20

func (l *pipelineLoader) window(n *yaml.Node) spec.Window {
	w := spec.Window{Grace: 15 * time.Minute, MaxAge: 26 * time.Hour, MaxBytes: 4 << 20, Remember: 24 * time.Hour}
	if l.stateIsNone {
		w.MaxAge = 30 * time.Minute
	}
	s := l.section(n, windowSection)
	for _, key := range windowSection.keys {
		if n := s.values[key]; n != nil {
			l.check(n, setWindowKey(&w, key, l.text(n)))
		}
	}
	if l.stateIsNone && w.MaxAge > MaxStatelessAge {
		l.fail(s.values["max_age"], "with state: none, max_age is at most 50m, as messages stay leased that long; lower it, or give state a directory")
	}
	return w
}

// OverrideWindow applies overrides such as "max_age=1h,grace=5m". A bare duration sets max_age.
// A Window does not know its state, so MaxStatelessAge is left to the caller.
func OverrideWindow(w spec.Window, overrides string) (spec.Window, error) {
	var seen []string
	for override := range strings.SplitSeq(overrides, ",") {
		override = strings.TrimSpace(override)
		if override == "" {
			continue
		}
		key, text, hasKey := strings.Cut(override, "=")
		key = strings.TrimSpace(key)
		if !hasKey {
			key, text = "max_age", override
		}
		if slices.Contains(seen, key) {
			return spec.Window{}, fmt.Errorf("%s is given twice; keep one", key)
		}
		seen = append(seen, key)
		if err := setWindowKey(&w, key, strings.TrimSpace(text)); err != nil {
			return spec.Window{}, err
		}
	}
	return w, nil
}

func setWindowKey(w *spec.Window, key, text string) (err error) {
	off := strings.EqualFold(text, "off")
	switch key {
	case "grace":
		w.Grace, err = ParseDuration(text)
	case "idle":
		w.Idle = 0
		if !off {
			w.Idle, err = positiveDuration(text, "give a longer time, or off")
		}
	case "max_age":
		w.MaxAge, err = positiveDuration(text, "give a longer time")
	case "remember":
		w.Remember, err = positiveDuration(text, "give a longer time")
	case "max_bytes":
		w.MaxBytes, err = rowSize(text)
	case "max_events":
		w.MaxEvents = 0
		if !off {
			w.MaxEvents, err = eventCount(text)
		}
	default:
		return fmt.Errorf("unknown window key %s; %s", quote(key), choose(key, windowSection.keys))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func positiveDuration(text, fix string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		return 0, fmt.Errorf("it cannot be zero; %s", fix)
	}
	return d, err
}

func rowSize(text string) (int, error) {
	size, err := ParseSize(text)
	if err == nil && (size == 0 || size > maxRowSize) {
		return 0, fmt.Errorf("%s is out of range, as a row must fit in one request to BigQuery; give more than 0 and at most 8MiB", quote(text))
	}
	return int(size), err
}

func eventCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%s is not a count; write a whole number from 1 up, or off", quote(text))
	}
	return count, nil
}
