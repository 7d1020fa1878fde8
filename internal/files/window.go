package files

import (
	"bytes"
	"errors"
	"io"
)

const (
	chunk   = 256 << 10 // read at a time: small enough to stay in the processor's cache
	maxText = 16 << 20  // of a JSON record: the largest message in base64, with its attributes and schema
	bom     = "\xef\xbb\xbf"
)

var errTooLarge = errors.New("this record is over 10 MiB, the most that one event may be; " +
	"if it wraps a list of events, name the list in the config, as in events: Records")

// window is the unread text of a file that is in memory.
type window struct {
	in     io.Reader
	buffer []byte
	unread []byte
	line   int64 // of unread[0]
	err    error // what ended the input
}

func (w *window) reset(in io.Reader) {
	*w = window{in: in, buffer: w.buffer, line: 1}
}

// more reads on, and reports whether there was more text. It moves the unread text.
func (w *window) more() bool {
	if w.err != nil {
		return false
	}
	held := len(w.unread)
	// Callers scan an unfinished record again, so a long one must grow by a share of its length.
	want := held + 1
	if held > 4<<10 {
		want += held / 2
	}
	if len(w.buffer) < want+chunk/2 {
		w.buffer = make([]byte, want+chunk)
	}
	n := copy(w.buffer, w.unread)
	for n < want && w.err == nil {
		var read int
		read, w.err = w.in.Read(w.buffer[n:])
		n += read
	}
	w.unread = w.buffer[:n]
	return n > held
}

// fill gives at least n unread bytes, unless the input ends first.
func (w *window) fill(n int) []byte {
	for len(w.unread) < n && w.more() {
	}
	return w.unread
}

// take consumes n bytes, which must not end between a CR and its LF.
func (w *window) take(n int) []byte {
	taken := w.unread[:n]
	w.unread = w.unread[n:]
	w.line += lineEnds(taken)
	return taken
}

// skip consumes prefix if the text starts with it.
func (w *window) skip(prefix string) bool {
	found := bytes.HasPrefix(w.fill(len(prefix)), []byte(prefix))
	if found {
		w.take(len(prefix))
	}
	return found
}

// failure gives the error that ended the input, unless it simply ended.
func (w *window) failure() error {
	if errors.Is(w.err, io.EOF) {
		return nil
	}
	return w.err
}

// lookahead reads a window's text, and consumes it only when told to.
type lookahead struct {
	text        *window
	read, taken int64
}

func (l *lookahead) Read(p []byte) (int, error) {
	ahead := int(l.read - l.taken)
	if ahead > maxText {
		return 0, errTooLarge
	}
	if ahead == len(l.text.unread) && !l.text.more() {
		return 0, l.text.err
	}
	n := copy(p[:min(len(p), chunk)], l.text.unread[ahead:])
	l.read += int64(n)
	return n, nil
}

// takeUpTo consumes the text up to an offset in what has been read.
func (l *lookahead) takeUpTo(offset int64) []byte {
	taken := l.text.take(int(offset - l.taken))
	l.taken = offset
	return taken
}

func lineEnds(text []byte) int64 {
	n := bytes.Count(text, []byte("\n"))
	if returns := bytes.Count(text, []byte("\r")); returns > 0 {
		n += returns - bytes.Count(text, []byte("\r\n"))
	}
	return int64(n)
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }
func isBlank(c byte) bool   { return c == ' ' || c == '\t' }
