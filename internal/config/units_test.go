package config

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"nestd/proto/spec"
)

func TestParseDuration(t *testing.T) {
	valid := map[string]time.Duration{"0": 0, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour, "36500d": maxDuration}
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		d := time.Duration(random.Int64N(int64(maxDuration)) >> random.IntN(60))
		valid[d.String()] = d
	}
	for text, want := range valid {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "5", "d", ".d", "-1h", "1d-1h", "1h1d", "1w", "1,5h", "36500d1s", "200000d", "9999999999d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{"100": 100, "4MiB": 4 << 20, "4 mib": 4 << 20, "4Mi": 4 << 20, "4MB": 4e6, "1.5GiB": 3 << 29} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1,5MiB", "4 apples", "8EiB", "99EiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}

func TestWindowWith(t *testing.T) {
	base := spec.Window{Grace: time.Minute, Idle: time.Minute, MaxAge: time.Minute}
	for overrides, want := range map[string]spec.Window{
		"":                         base,
		"1h":                       {Grace: time.Minute, Idle: time.Minute, MaxAge: time.Hour},
		"max_age=1d, grace = 5s":   {Grace: 5 * time.Second, Idle: time.Minute, MaxAge: oneDay},
		"idle=off,max_bytes=64KiB": {Grace: time.Minute, MaxAge: time.Minute, MaxBytes: 64 << 10},
	} {
		if got, err := OverrideWindow(base, overrides); got != want || err != nil {
			t.Errorf("%q gave %+v, %v", overrides, got, err)
		}
	}
	for overrides, want := range map[string]string{
		"maxage=1h": "did you mean max_age?", "soon": "not a duration", "max_bytes=1GiB": "at most 8MiB", "1h,max_age=2h": "twice",
	} {
		if _, err := OverrideWindow(base, overrides); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", overrides, err, want)
		}
	}
}
