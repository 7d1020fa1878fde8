package window

import (
	"math"
	"slices"
)

// tally is the size of a window.
type tally struct{ bytes, events uint32 }

// unknownSize is the tally of a window that has not been counted since the store was opened, or since it was last sealed.
var unknownSize tally

func (t tally) plus(more tally) tally {
	return tally{min(t.bytes+more.bytes, math.MaxInt32), min(t.events+more.events, math.MaxInt32)}
}

// maxListed bounds openWindows, at about 27 MiB. A window beyond it costs a key and a timer in every commit,
// and closes by size only once there is room to list it.
const maxListed = 900_000

// openWindows keeps the sizes of open windows in memory, so that Add can tell new and full windows without reading.
type openWindows struct {
	sizes      map[windowID]tally
	overflowed bool // sizes does not list every window

	watching bool
	recent   [][]arrival // the commits since watch, each sorted by window
}

// grow adds a commit's arrivals to the sizes, and records in the first arrival of each window what its size was and is.
// It runs apart from copying the events, which would push the map out of the processor's cache.
func (o *openWindows) grow(order []arrival) {
	for window := range runs(order, sameWindow) {
		first := &window[0]
		first.before, first.listed = o.sizes[first.window]
		first.after = first.before
		for i := range window {
			first.after = first.after.plus(tally{window[i].bytes, 1})
		}
		o.set(first.window, first.after)
	}
	if o.watching && len(order) > 0 {
		o.recent = append(o.recent, order)
	}
}

func (o *openWindows) set(id windowID, size tally) {
	if len(o.sizes) >= maxListed {
		if _, listed := o.sizes[id]; !listed {
			o.overflowed = true
			return
		}
	}
	o.sizes[id] = size
}

func (o *openWindows) remove(id windowID) { delete(o.sizes, id) }

// seal makes the next event of each of the batch's windows bring a key and a timer of its own.
func (o *openWindows) seal(b *Batch) {
	for i := range b.takes {
		if t := &b.takes[i]; t.partial {
			o.set(t.window, unknownSize)
		} else {
			o.remove(t.window)
		}
	}
}

// watch records what is added until unwatch, which a reader of an earlier snapshot will not have seen.
func (o *openWindows) watch()   { o.watching = true }
func (o *openWindows) unwatch() { o.watching, o.recent = false, nil }

// addedSinceWatch is the size of what a window has gained since watch.
func (o *openWindows) addedSinceWatch(id windowID) (added tally) {
	for _, order := range o.recent {
		i, _ := slices.BinarySearchFunc(order, id, func(a arrival, id windowID) int { return compareIDs(a.window, id) })
		for ; i < len(order) && order[i].window == id; i++ {
			added = added.plus(tally{order[i].bytes, 1})
		}
	}
	return added
}

// maybeFull lists the windows that are full under the rules, or whose size is unknown.
func (o *openWindows) maybeFull(rules *Rules) (ids []windowID) {
	for id, size := range o.sizes {
		if size == unknownSize || rules.full(size) {
			ids = append(ids, id)
		}
	}
	return ids
}

// count is the number of open windows, given that of the entries that carry a key.
// It is exact unless there are more than maxListed; then some count twice.
func (o *openWindows) count(keys int64) int64 {
	if o.overflowed {
		return keys
	}
	return min(int64(len(o.sizes)), keys)
}
