package files

import (
	"bytes"
	"errors"
)

var errOpenQuote = errors.New(`a quoted cell does not end: close it with ", and double each " inside it`)

// splitter cuts rows into cells. Users would miss what encoding/csv lacks: a broken row's own bytes for its dead letter,
// CR as a line end, backslash escapes, and a stray quote that spoils one line instead of the rest of the file.
// That package also takes over twice as long (BenchmarkLibraries).
type splitter struct {
	separator byte
	trim      bool // the file pads its cells with spaces
	escapes   bool // inside quotes, the file writes \" and \\, as Spark and MySQL do

	cells       [][]byte
	quotedCells []int
	looseQuotes bool // a cell of the row starts with a quote, and goes on after the closing one
}

// split reads the row at the start of text into s.cells, and gives its length with its line end.
// It gives 0 if the row may go on past text, which it cannot if final.
func (s *splitter) split(text []byte, final bool) (int, error) {
	s.cells, s.quotedCells, s.looseQuotes = s.cells[:0], s.quotedCells[:0], false
	end := lineLength(text)
	firstEnd := end
	for at := 0; ; at++ {
		if end+1 >= len(text) && !final {
			return 0, nil
		}
		cell, n := s.unquoted(text[at:end])
		if opening := skipSpaces(text, at); opening < end && text[opening] == '"' {
			inside, after := s.quoted(text, opening)
			switch {
			case after+1 >= len(text) && !final:
				return 0, nil
			case inside != nil && (after == len(text) || text[after] == s.separator || isLineEnd(text[after])):
				cell, n, s.quotedCells = inside, after-at, append(s.quotedCells, len(s.cells))
				if after > end {
					end = after + lineLength(text[after:])
				}
			case inside == nil || after > end:
				return pastLineEnd(text, firstEnd), errOpenQuote
			default: // the quotes belong to the text, as in: "Big" mug
				s.looseQuotes = true
			}
		}
		s.cells = append(s.cells, cell)
		at += n
		if at == end {
			return pastLineEnd(text, end), nil
		}
	}
}

func (s *splitter) unquoted(line []byte) (cell []byte, n int) {
	n = bytes.IndexByte(line, s.separator)
	if n < 0 {
		n = len(line)
	}
	if s.trim || skipSpaces(line[:n], 0) == n {
		return bytes.Trim(line[:n], " "), n
	}
	return line[:n], n
}

// quoted gives the text inside the quotes that open at opening, or nil, and where what follows them starts.
func (s *splitter) quoted(text []byte, opening int) (inside []byte, after int) {
	start := opening + 1 // of what is not in inside yet
	for at := start; at < len(text); at += 2 {
		i := bytes.IndexByte(text[at:], '"')
		if i < 0 {
			break
		}
		if s.escapes {
			i = bytes.IndexAny(text[at:at+i+1], `\"`)
		}
		at += i
		var following byte
		if at+1 < len(text) {
			following = text[at+1]
		}
		switch {
		case following == '"' || following == text[at]: // an escape: keep only what follows
			inside, start = append(inside, text[start:at]...), at+1
		case text[at] == '\\':
		case start == opening+1:
			return text[start:at], skipSpaces(text, at+1)
		default:
			return append(inside, text[start:at]...), skipSpaces(text, at+1)
		}
	}
	return nil, len(text)
}

func skipSpaces(text []byte, at int) int {
	for at < len(text) && text[at] == ' ' {
		at++
	}
	return at
}

// lineLength searches in steps, since a file may hold only one of the two line ends.
func lineLength(text []byte) int {
	const step = 512
	for at := 0; at < len(text); at += step {
		part := text[at:min(at+step, len(text))]
		feed := bytes.IndexByte(part, '\n')
		if feed >= 0 {
			part = part[:feed]
		}
		if i := bytes.IndexByte(part, '\r'); i >= 0 {
			return at + i
		}
		if feed >= 0 {
			return at + feed
		}
	}
	return len(text)
}

func pastLineEnd(text []byte, end int) int {
	if bytes.HasPrefix(text[end:], []byte("\r\n")) {
		return end + 2
	}
	return min(end+1, len(text))
}

// filled counts the cells that are not empty.
func filled(cells [][]byte) int {
	n := 0
	for _, cell := range cells {
		if len(cell) > 0 {
			n++
		}
	}
	return n
}
