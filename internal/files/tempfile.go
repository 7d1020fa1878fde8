package files

import (
	"fmt"
	"os"
)

// TempFile is a file in TMPDIR that holds events for as long as a command needs them.
type TempFile struct{ *os.File }

// NewTempFile makes a file and removes its name, so that even a killed process leaves no events behind.
func NewTempFile() (*TempFile, error) {
	file, err := os.CreateTemp("", "nestd-")
	if err != nil {
		return nil, fmt.Errorf("%w; set TMPDIR to a writable directory", err)
	}
	_ = os.Remove(file.Name()) // Windows refuses until the file is closed
	return &TempFile{file}, nil
}

// Discard closes and deletes the file.
func (f *TempFile) Discard() {
	f.Close()
	_ = os.Remove(f.Name())
}
