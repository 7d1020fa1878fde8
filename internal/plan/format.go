package plan

import (
	"fmt"
	"math"
	"strconv"
	"time"

	"nestd/internal/config"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

func comma(n int64) string { return humanize.Comma(n) }

func events(n int64) string { return comma(n) + " " + english.PluralWord(int(n), "event", "") }

func bytesOf(n int64) string { return humanize.BytesN(uint64(n), 3) }

func percent(share float64) string { return fmt.Sprintf("%.1f%%", math.Round(1000*share)/10+0) } // adding 0 unsigns a zero

func days(n float64) string {
	return comma(int64(math.Round(n))) + " " + english.PluralWord(int(math.Round(n)), "day", "")
}

func dollars(amount float64) string {
	if amount >= 1000 {
		return "$" + comma(int64(math.Round(amount)))
	}
	return fmt.Sprintf("$%.2f", amount)
}

// duration gives the two largest units.
func duration(seconds int64) string {
	d := time.Duration(seconds) * time.Second
	if d >= time.Hour {
		d = d.Round(time.Minute)
	}
	return config.FormatDuration(d)
}

func exactSize(n int) string {
	switch {
	case n%(1<<20) == 0:
		return strconv.Itoa(n>>20) + "MiB"
	case n%(1<<10) == 0:
		return strconv.Itoa(n>>10) + "KiB"
	default:
		return strconv.Itoa(n)
	}
}
