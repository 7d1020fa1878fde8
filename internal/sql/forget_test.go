package sql

import (
	"fmt"
	"strings"
	"testing"
)

func TestLongDeletionsAreDivided(t *testing.T) {
	letters := make([]LetterID, 30_000)
	for i := range letters {
		letters[i].MessageID = fmt.Sprint("message", i)
	}
	statements := DeleteDeadLetters(layoutOf(t, rich).Pipeline.Table, letters)
	for _, statement := range statements {
		if len(statement) > 1_024_000 {
			t.Errorf("a statement has %d characters", len(statement))
		}
	}
	if n := strings.Count(strings.Join(statements, ""), `"message`); n != len(letters) {
		t.Errorf("the statements name %d letters, want %d", n, len(letters))
	}
}
