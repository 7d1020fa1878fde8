package window

import (
	"strings"
	"testing"
	"time"
)

func TestRules(t *testing.T) {
	const minute, hour = time.Minute, time.Hour
	// Each scenario also runs with a restart wherever it calls pause.
	scenarios := map[string]func(h *harness, pause func()){
		"grace counts from the day's end": func(h *harness, pause func()) {
			h.add("a:1", "b:2")
			h.wait(20 * hour)
			h.add("a:3")
			pause()
			h.expectAfter(4*hour+15*minute, "a:1,3", "b:2")
		},
		"grace counts from a later arrival": func(h *harness, pause func()) {
			h.wait(23 * hour)
			h.add("a:1", "b:2")
			h.wait(hour + 10*minute)
			h.add("a:3")
			h.expectAfter(5*minute, "b:2")
			pause()
			h.expectAfter(10*minute, "a:1,3")
		},
		"a late event is another row": func(h *harness, pause func()) {
			h.add("a:1")
			h.expectAfter(day+15*minute, "a:1")
			h.add("a:2")
			pause()
			h.expectAfter(15*minute, "a:2")
		},
		"each day is a window": func(h *harness, pause func()) {
			h.addOn(-1, "a:1")
			h.addOn(0, "a:1")
			h.addOn(300, "a:1")
			pause()
			h.expectAfter(15*minute, "a:1")
			h.expectAfter(day, "a:1")
			h.expectAfter(hour+45*minute, "a:1")
		},
		"idle closes in mid-day": func(h *harness, pause func()) {
			h.rules.Idle = hour
			h.configure()
			h.add("a:1", "b:2")
			h.wait(40 * minute)
			h.add("a:3")
			pause()
			h.expectAfter(20*minute, "b:2")
			h.expectAfter(40*minute, "a:1,3")
		},
		"a long window is not idle": func(h *harness, pause func()) {
			h.rules.Idle = hour
			h.configure()
			h.add(series("a:%d", 200)...)
			h.wait(40 * minute)
			h.add("a:last")
			h.expectAfter(20 * minute)
			pause()
			h.expectAfter(40*minute, "a:"+strings.Join(series("%d", 200), ",")+",last")
		},
		"max_age counts from the first arrival": func(h *harness, pause func()) {
			h.rules.MaxAge = hour
			h.configure()
			h.add("a:1")
			h.wait(59 * minute)
			h.add("a:2")
			pause()
			h.expectAfter(minute, "a:1,2")
			h.add("a:3")
			h.expectAfter(hour, "a:3")
		},
		"max_events counts distinct events, and leaves the rest open": func(h *harness, pause func()) {
			h.rules.MaxEvents = 3
			h.configure()
			h.add("a:1", "a:2", "a:2", "a:1")
			h.expect()
			pause()
			h.add("a:3")
			h.expect("a:1,2,3")
			h.add("a:4", "a:5", "a:6", "a:7")
			h.expect("a:4,5,6")
			pause()
			h.add("a:8", "a:9")
			h.expect("a:7,8,9")
		},
		"max_bytes cuts a hot key into rows": func(h *harness, pause func()) {
			h.rules.MaxBytes = 10
			h.configure()
			h.add("a:1111", "a:2222", "a:3333", "a:larger-than-a-row", "a:5555")
			pause()
			h.expect("a:1111,2222", "a:3333", "a:larger-than-a-row")
			h.expectAfter(day+15*minute, "a:5555")
		},
		"max_bytes counts what arrived before a restart": func(h *harness, pause func()) {
			h.rules.MaxBytes = 10
			h.configure()
			h.add("a:1111", "a:2222")
			pause()
			h.add("a:3333", "a:4444", "a:5555")
			h.expect("a:1111,2222", "a:3333,4444")
		},
		"new rules apply to open windows": func(h *harness, pause func()) {
			h.add("a:1", "a:2", "a:3", "b:4")
			h.wait(hour)
			pause()
			h.rules.MaxEvents, h.rules.Idle = 2, 90*minute
			h.configure()
			h.expect("a:1,2")
			h.expectAfter(30*minute, "a:3", "b:4")
			h.add("c:5")
			h.rules.Idle, h.rules.MaxAge = 0, 5*hour
			h.configure()
			h.expectAfter(5*hour, "c:5")
		},
		"grace and idle wait for a backlog": func(h *harness, pause func()) {
			h.rules.Idle, h.lag = hour, 3*day
			h.configure()
			h.addOn(-3, "a:1")
			h.expectAfter(5 * hour)
			h.addOn(-3, "a:2")
			pause()
			h.wait(hour)
			h.lag = 46 * minute
			h.expect()
			h.expectAfter(minute, "a:1,2")
		},
		"a quiet subscription has no backlog": func(h *harness, pause func()) {
			h.lag = 3 * day
			h.addOn(-3, "a:1")
			pause()
			h.wait(hour)
			h.quiet = 14 * minute
			h.expect()
			h.quiet = 15 * minute
			h.expect("a:1")
		},
		"max_age waits for no backlog": func(h *harness, pause func()) {
			h.lag = 3 * day
			h.addOn(-3, "a:1")
			pause()
			h.expectAfter(26*hour, "a:1")
		},
		"a clock that goes back a little closes nothing": func(h *harness, pause func()) {
			h.add("a:1")
			h.now = h.now.Add(-30 * time.Second)
			pause()
			h.expect()
		},
		"a clock that goes far back closes what is ahead of it, once": func(h *harness, pause func()) {
			h.now = midnight.AddDate(1, 0, 0)
			h.add("a:1")
			h.now = midnight
			pause()
			h.expect("a:1")
			h.add("a:2")
			h.expectAfter(day+15*minute, "a:2")
		},
		"a clock that goes far back strands no rejected batch": func(h *harness, pause func()) {
			h.now = midnight.AddDate(1, 0, 0)
			h.add("a:1")
			h.now = midnight
			_, err := h.Rows.Reject(h.now, h.seal(h.Rows, h.watermark(), 0), Rejection{})
			h.check(err)
			pause()
			h.expect("a:1")
		},
	}
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(newHarness(t, testOptions(), defaultRules()), func() {}) })
		t.Run(name+", with restarts", func(t *testing.T) {
			h := newHarness(t, testOptions(), defaultRules())
			scenario(h, h.restart)
		})
	}
}

func TestStatsTellWhatIsOpen(t *testing.T) {
	h := newHarness(t, testOptions(), defaultRules())
	h.add("a:1", "a:2", "b:3")
	for range 2 {
		if s := h.Stats(); s.OpenWindows != 2 || s.Held != 3 || !s.NextClose.Equal(midnight.Add(day+15*time.Minute)) {
			t.Errorf("with two windows open: %+v", s)
		}
		h.restart()
	}
	h.flush()
	if s := h.Stats(); s.OpenWindows != 0 || !s.NextClose.IsZero() || s.Totals != (Totals{Received: 3, Written: 3, Rows: 2}) {
		t.Errorf("with all written: %+v", s)
	}
}
