package files

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
)

const (
	fence     = "```" // around text copied from Markdown
	jsonSpace = " \t\r\n"
)

var (
	errNotObject  = errors.New("not a JSON object: each event must be written as {…}")
	errUnfinished = errors.New("the JSON object does not end: look for a missing quote or brace, or a line cut short")
	errOpenArray  = errors.New("the JSON array does not end, so the file may be cut short: copy or export it again")

	// A file is JSON if it starts so, after any comments, or if one of its first lines is an object.
	jsonStart = regexp.MustCompile(`^(?:\s*(?://|` + fence + `).*\n)*\s*(?:\{|\[\s*[-\d"{\[\]n])` +
		`|^(?:.*\n){1,5}\{\s*"[^"\n]+"\s*:.*\}\s*(?:\n|$)`)
)

func isJSON(text *window) bool {
	text.skip(bom)
	// Decide on the first byte where that is enough, so that a slow pipe is not waited for.
	return bytes.HasPrefix(text.fill(1), []byte("{")) || jsonStart.Match(firstBytes(text, 64<<10))
}

func firstBytes(text *window, n int) []byte {
	unread := text.fill(n)
	return unread[:min(n, len(unread))]
}

// objects cuts JSON Lines, arrays and objects that follow each other into records, without parsing them.
// A library's decoder cannot go on after a broken record. On JSON Lines, jx also takes 7 times as long,
// and encoding/json 40 times (BenchmarkLibraries).
type objects struct {
	text        *window
	holdsEvents func(path []string) bool
	parts       *envelopeParts // of the large envelope being read, or nil

	inArray   bool
	started   bool  // a record has been read
	byLine    bool  // the last record had a line to itself
	midLine   bool  // the current line has had more than blanks
	indent    int   // of the current line
	parseFrom int64 // the lines before this one have been found to be broken
}

func (o *objects) next(record *Record) error {
	if o.parts != nil {
		if err := o.parts.next(record); !errors.Is(err, io.EOF) {
			return err
		}
		o.close()
	}
	if err := o.skipBetween(); err != nil {
		return err
	}
	text := o.text
	record.Line = text.line
	startsLine := !o.midLine
	o.started, o.midLine = true, true
	if o.byLine && startsLine {
		if line := wholeLine(text.unread); line != nil {
			record.Data, text.unread = line, text.unread[len(line):]
			return nil
		}
	}
	n, closed := o.find(largeEnvelope)
	if n > largeEnvelope {
		if path, start := largeList(text.unread[:largeEnvelope]); path != nil && o.holdsEvents(path) {
			return o.split(record, start)
		}
		n, closed = o.find(maxText)
	}
	if n > maxText {
		return errTooLarge
	}
	if err := text.failure(); err != nil && !closed && n == len(text.unread) {
		return err
	}
	record.Data = text.take(max(1, len(bytes.TrimRight(text.unread[:n], jsonSpace))))
	o.byLine = startsLine && record.Line == text.line && !o.inArray
	if record.Data[0] != '{' {
		record.Err = errNotObject
	} else if !closed {
		record.Err = errUnfinished
	}
	return nil
}

// find gives the length of the next record and whether its brackets closed. It stops reading once that is over limit.
func (o *objects) find(limit int) (n int, closed bool) {
	text := o.text
	n, closed = o.measure(text.unread)
	for n < 0 && len(text.unread) <= limit && text.more() {
		n, closed = o.measure(text.unread)
	}
	if n < 0 {
		return len(text.unread), false
	}
	if closed || text.unread[0] != '{' || text.line < o.parseFrom {
		return n, closed
	}
	// The layout says that the object is broken. It may be valid and not indented, which only a parser can tell.
	in := &lookahead{text: text}
	decoder := json.NewDecoder(in)
	err := decoder.Decode(new(json.RawMessage))
	switch syntax, invalid := errors.AsType[*json.SyntaxError](err); {
	case err == nil:
		return int(decoder.InputOffset()), true
	case errors.Is(err, errTooLarge):
		return int(in.read), false
	case invalid:
		o.parseFrom = text.line + lineEnds(text.unread[:min(syntax.Offset, in.read)])
	default:
		o.parseFrom = text.line + lineEnds(text.unread)
	}
	return n, false
}

// split starts on a large envelope, whose list of events opens at start, and gives its first part.
func (o *objects) split(record *Record, start int) (err error) {
	o.byLine = false
	if o.parts, err = splitEnvelope(o.text, start); err != nil {
		return err
	}
	return o.next(record)
}

func (o *objects) close() {
	if o.parts != nil {
		o.parts.close()
	}
	o.parts = nil
}

// wholeLine gives text's first line if its braces alone show it to be one object.
// It spares JSON Lines a look at every byte.
func wholeLine(text []byte) []byte {
	end := bytes.IndexByte(text, '\n')
	if end < 0 || end > largeEnvelope || text[0] != '{' {
		return nil
	}
	line := bytes.TrimSuffix(text[:end], []byte("\r"))
	depth := 0
	for rest := line; ; {
		i := bytes.IndexByte(rest, '}')
		if i < 0 {
			return nil
		}
		depth += bytes.Count(rest[:i], []byte("{")) - 1
		rest = rest[i+1:]
		if depth <= 0 {
			if len(rest) > 0 {
				return nil
			}
			return line
		}
	}
}

// skipBetween consumes what stands between records: space, commas, an array's brackets and comment lines.
func (o *objects) skipBetween() error {
	text := o.text
	for len(text.fill(1)) > 0 {
		switch c := text.unread[0]; {
		case c == '{':
			return nil
		case isLineEnd(c):
			if c == '\r' && bytes.HasPrefix(text.fill(2), []byte("\r\n")) {
				text.unread = text.unread[1:]
			}
			text.line++
			o.midLine, o.indent = false, 0
		case isBlank(c):
			if !o.midLine {
				o.indent++
			}
		case c == ',':
		case c == '[' && o.opensArray(), c == ']' && o.inArray:
			o.inArray, o.midLine = c == '[', true
		case text.skip(bom):
			continue
		case text.skip("//") || text.skip(fence):
			for len(text.fill(1)) > 0 && !isLineEnd(text.unread[0]) {
				text.unread = text.unread[1:]
			}
			continue
		default:
			return nil
		}
		text.unread = text.unread[1:]
	}
	if err := text.failure(); err != nil {
		return err
	}
	if o.inArray {
		return errOpenArray
	}
	return io.EOF
}

// opensArray tells a list of events from a stray line such as "[INFO] started".
func (o *objects) opensArray() bool {
	if o.inArray {
		return false
	}
	inside := bytes.TrimLeft(firstBytes(o.text, 256)[1:], " \t\r\n")
	starts := "{]"
	if !o.started {
		starts += `"[-0123456789n`
	}
	return len(inside) == 0 || bytes.ContainsAny(inside[:1], starts)
}

var structural = [256]bool{'"': true, '\\': true, '\n': true, '\r': true, '{': true, '}': true, '[': true, ']': true, ',': true}

// measure gives the length of the record at the start of text, or -1 if text ends first, and whether its
// brackets closed. A broken object ends before the first line that is not laid out as a part of it.
func (o *objects) measure(text []byte) (n int, closed bool) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		c := text[i]
		if !structural[c] {
			continue
		}
		switch {
		case isLineEnd(c):
			if depth == 0 {
				return i, false
			}
			rest := bytes.TrimLeft(text[i:], " \t\r\n")
			if len(rest) == 0 {
				return -1, false
			}
			next := len(text) - len(rest)
			indent := next - 1 - bytes.LastIndexAny(text[:next], "\r\n")
			if indent <= o.indent && !bytes.ContainsAny(rest[:1], "}],") {
				return i, false
			}
			i, quoted = next-1, false
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' && i+1 < len(text) && !isLineEnd(text[i+1]) {
				i++
			}
		case c == '{' || c == '[':
			depth++
		case depth == 0:
			if o.inArray && (c == ',' || c == ']') {
				return i, false
			}
		case c == '}' || c == ']':
			depth--
			if depth == 0 && text[0] == '{' {
				return i + 1, true
			}
		}
	}
	return -1, false
}
