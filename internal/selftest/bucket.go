package selftest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"nestd/ingest/fault"
	"nestd/window/bucket"
)

func bucketChecks(box *sandbox) []check {
	withBucket := func(run func(context.Context, bucket.Objects) error) func(context.Context) error {
		return func(ctx context.Context) error {
			if box.objects == nil {
				return errNoBucket
			}
			return run(ctx, box.objects)
		}
	}
	return []check{{
		"creates", "Of several writers that create one object, exactly one succeeds.",
		"only one instance at a time can write to a state in this bucket.",
		"two instances could both write, and lose events; keep state on a disk.", withBucket(conditionalCreates),
	}, {
		"listing", "A new object is listed at once.",
		"an instance that takes over finds all that the last one wrote.",
		"an instance that takes over could miss acked events; keep state on a disk.", withBucket(listing),
	}}
}

// create tries again after a rate limit or an outage, so that its answer is a success or a conflict.
func create(ctx context.Context, objects bucket.Objects, name, content string) error {
	return fault.Retry(ctx, func(ctx context.Context) error {
		return bucketError(objects.Put(ctx, name, 0, [][]byte{[]byte(content)}))
	})
}

// conditionalCreates races three writers, and lets a fourth come late.
func conditionalCreates(ctx context.Context, objects bucket.Objects) error {
	const name = "creates/slot"
	answers := make([]error, 4)
	write := func(i int) { answers[i] = create(ctx, objects, name, fmt.Sprint(i)) }
	var racing sync.WaitGroup
	for i := range 3 {
		racing.Go(func() { write(i) })
	}
	racing.Wait()
	write(3)

	stored, _, err := objects.Get(ctx, name, 0, -1)
	if err != nil {
		return errors.Join(append(answers, err)...)
	}
	for i, answer := range answers {
		if answer == nil && string(stored) != fmt.Sprint(i) {
			return contradictionf("writer %d was told that it had created the object, which holds what writer %s sent", i, stored)
		} else if answer != nil && !errors.Is(answer, bucket.ErrConflict) {
			return answer
		}
	}
	return nil
}

func listing(ctx context.Context, objects bucket.Objects) error {
	for i := range 5 {
		name := fmt.Sprint("listing/", i)
		if err := create(ctx, objects, name, "x"); err != nil {
			return err
		}
		listed, err := objects.List(ctx, "listing/", "")
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(listed, func(o bucket.Object) bool { return o.Name == name }) {
			return contradictionf("%s was created, and is not in the next listing", name)
		}
	}
	return nil
}
