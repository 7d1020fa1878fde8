package daemon

import "testing"

// The figures are measured: with BigQuery down and every stream busy, the process takes about 120 MiB of heap
// beside what the budget counts.
func TestTheDefaultBudgetFitsItsContainer(t *testing.T) {
	const uncounted = 120 << 20
	for _, container := range []int64{512 << 20, 1 << 30, 8 << 30} {
		budget := memorySpace(container, 1)
		if budget+uncounted > heapLimit(container) || budget < container/3 {
			t.Errorf("in %d MiB, the budget is %d MiB and the heap's limit %d", container>>20, budget>>20, heapLimit(container)>>20)
		}
	}
}
