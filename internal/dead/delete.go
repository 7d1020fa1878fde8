package dead

import (
	"context"

	"nestd/internal/sql"
)

// Delete reads every letter with its data, deletes those that match, and returns how many they are. A dry run only counts.
func (b *Box) Delete(ctx context.Context, matches func(DeadLetter) bool, dryRun bool) (int64, error) {
	var chosen []sql.LetterID
	err := b.Each(ctx, sql.DeadFilter{Data: true}, func(l DeadLetter) error {
		if matches(l) {
			chosen = append(chosen, l.stored)
		}
		return nil
	})
	if err == nil && !dryRun {
		err = b.delete(ctx, chosen)
	}
	return int64(len(chosen)), err
}

func (b *Box) delete(ctx context.Context, letters []sql.LetterID) error {
	for _, statement := range sql.DeleteDeadLetters(b.pipeline.Table, letters) {
		if err := b.run(ctx, "delete dead letters", statement, func(*cells) error { return nil }); err != nil {
			return err
		}
	}
	return nil
}
