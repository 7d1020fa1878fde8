package subscription

import (
	"slices"
	"testing"
)

func TestOnlyDeliveriesThatAreNotAckedWithinAPeriodGetReceipts(t *testing.T) {
	var r receipts
	r.add([]string{"a1", "a2"})
	r.add([]string{"b1", "b2"})
	r.add([]string{"c1", "same"})
	r.add([]string{"d1", "same"})
	r.acked([]string{"a1"})
	if due := r.endPeriod(); len(due) > 0 {
		t.Errorf("%q are due at once", due)
	}
	r.add([]string{"e1"})
	r.acked([]string{"a2", "b1"})
	for _, want := range [][]string{{"b1", "b2", "c1", "d1", "same", "same"}, {"e1"}, nil} {
		if due := slices.Sorted(slices.Values(r.endPeriod())); !slices.Equal(due, want) {
			t.Errorf("%q are due, want %q", due, want)
		}
	}
}
