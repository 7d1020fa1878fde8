package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// lookAhead is enough to see that a row of usual length is the last.
const lookAhead = 16 << 10

var errNotUTF8 = errors.New("the text is not UTF-8: save the file as CSV UTF-8, or convert it, as in `iconv -f cp1252 -t utf-8`")

// table turns the rows of a CSV or TSV file into JSON objects whose values are strings or null.
type table struct {
	text      *window
	row       splitter
	columns   []column
	types     []*spec.Field
	named     int   // columns up to the last that has a name
	unitsLine int64 // of a row of units below the header, or 0
	sawShort  bool  // a row had fewer cells than the header
	inform    func(string)
	out       jx.Writer
}

type column struct {
	name string // as in the header; may be empty
	key  []byte // the name in JSON, with its colon
}

func newTable(text *window, inform func(string)) (fileFormat, error) {
	separators := []byte("\t;,|") // the rarer in text, the sooner it wins a tie
	if line := separatorLine.FindSubmatch(text.fill(headSize)); line != nil {
		separators = []byte{line[1][0]}
		text.take(len(line[0]))
	}
	if err := text.failure(); err != nil {
		return nil, err
	}
	head := firstBytes(text, headSize)
	final := len(head) < headSize
	t := &table{text: text, inform: inform}
	if final && len(bytes.Trim(head, " \t\r\n,;")) == 0 {
		inform("the file is empty")
		text.take(len(head))
		return t, nil
	}
	if bytes.IndexByte(head[:lineLength(head)], 0) >= 0 {
		return nil, errors.New("this is not UTF-8 text: export the events as JSON Lines or CSV UTF-8")
	}
	separator, header, err := findHeader(head, final, separators)
	if err != nil {
		return nil, err
	}
	if title := text.take(header.start); len(bytes.Trim(title, " \t\r\n,;")) > 0 {
		inform(fmt.Sprintf("the header is on line %d; the lines above it are taken for a title", text.line))
	}
	padded := bytes.Contains(head[header.start:header.end], []byte{separator, ' '})
	body := head[header.end:]
	t.row = splitter{separator: separator, trim: padded}
	t.row.escapes = usesEscapes(body, final, t.row)
	rows := splitHead(body, final, t.row, headerRows)
	if len(header.quoted) == len(header.cells) && hasRowNames(rows, len(header.cells)) {
		inform("the header is one name short, so the first column is taken for row names, and called column_1")
		header.cells = slices.Insert(header.cells, 0, nil)
	}
	if err := t.name(header.cells); err != nil {
		return nil, err
	}
	for _, i := range quotedColumns(rows, len(t.columns)) {
		if name := t.columns[i].name; name != "" {
			t.types = append(t.types, &spec.Field{Name: name, Type: value.String})
		}
	}
	text.take(header.end - header.start)
	if startsWithUnits(rows) {
		t.unitsLine = text.line
	}
	return t, nil
}

func (*table) close() {}

func (t *table) name(header [][]byte) error {
	t.named = usedWidth(header)
	seen := map[string]int{}
	for i, cell := range header {
		if !utf8.Valid(cell) {
			return errNotUTF8
		}
		name := string(bytes.TrimSpace(cell))
		key := name
		if key == "" {
			key = fmt.Sprintf("column_%d", i+1)
		}
		if first, repeated := seen[key]; repeated {
			return fmt.Errorf("columns %d and %d are both named %q: rename one in the header", first+1, i+1, key)
		}
		seen[key] = i
		var encoded jx.Writer
		encoded.FieldStart(key)
		t.columns = append(t.columns, column{name, encoded.Buf})
	}
	return nil
}

func (t *table) next(record *Record) error {
	text := t.text
	for len(text.fill(1)) > 0 {
		text.fill(lookAhead)
		// Past the limit, a quote that is still open is taken for a stray one.
		n, broken := t.row.split(text.unread, text.err != nil || len(text.unread) > MaxRecord+2)
		if n == 0 {
			text.more()
			continue
		}
		if err := text.failure(); err != nil && (n == len(text.unread) || broken != nil) {
			return err
		}
		raw := bytes.TrimRight(text.unread[:n], "\r\n")
		if len(raw) > MaxRecord {
			return errTooLarge
		}
		if broken == nil && t.holdsNoEvent(raw) {
			text.take(n)
			continue
		}
		if broken == nil {
			broken = t.check(raw)
		}
		record.Data, record.Line, record.Err = raw, text.line, broken
		record.Types, record.Separator = t.types, t.row.separator
		if broken == nil {
			record.Data = t.encode()
		}
		text.take(n)
		return nil
	}
	if err := text.failure(); err != nil {
		return err
	}
	return io.EOF
}

// holdsNoEvent passes over empty rows, and the header where files were joined end to end.
func (t *table) holdsNoEvent(raw []byte) bool {
	return usedWidth(t.row.cells) == 0 || string(raw) == fence ||
		slices.EqualFunc(t.row.cells, t.columns, func(cell []byte, c column) bool {
			return string(bytes.TrimSpace(bytes.TrimPrefix(cell, []byte(bom)))) == c.name
		})
}

func (t *table) check(raw []byte) error {
	cells := t.row.cells
	short := len(cells) < t.named
	switch {
	case t.row.looseQuotes && bytes.Contains(raw, []byte(`\"`)):
		return errors.New(`the row has backslash escapes (\"), unlike the file's first rows: write each " inside quotes as ""`)
	case short && len(cells) == 1:
		return fmt.Errorf("the row has 1 of the header's %d cells: add the missing ones, or remove the row", t.named)
	case short && !t.sawShort && t.text.err != nil && len(raw) == len(t.text.unread):
		return fmt.Errorf("the last row has %d of the header's %d cells and no line end, so the file may be cut short: "+
			"copy or export it again", len(cells), t.named)
	case usedWidth(cells) == len(t.columns)+1:
		return fmt.Errorf("the row has %d cells and the header %d: either the header is one name short, "+
			"or a cell that holds %q needs quotes", len(cells), len(t.columns), t.row.separator)
	case usedWidth(cells) > len(t.columns):
		return fmt.Errorf("the row has %d cells and the header %d: put quotes around cells that hold %q",
			len(cells), len(t.columns), t.row.separator)
	case !utf8.Valid(raw):
		return errNotUTF8
	case t.text.line == t.unitsLine:
		return errors.New("the row has words where the rows below have numbers, so it looks like units or a second header: remove it")
	case t.endsAfter(raw) && filled(cells) < t.named && totalLabel.Match(cells[0]):
		return errors.New("the last row looks like totals, not an event: remove it")
	case short && !t.sawShort:
		t.sawShort = true
		t.inform(fmt.Sprintf("line %d has %d of the header's %d cells; the last columns of such rows are NULL", t.text.line, len(cells), t.named))
	}
	return nil
}

func (t *table) endsAfter(raw []byte) bool {
	return t.text.err != nil && len(bytes.TrimLeft(t.text.unread[len(raw):], " \t\r\n,;")) == 0
}

func (t *table) encode() []byte {
	out := &t.out
	out.Reset()
	out.ObjStart()
	for i := range t.columns {
		column := &t.columns[i]
		var cell []byte
		if i < len(t.row.cells) {
			cell = t.row.cells[i]
		}
		if len(cell) == 0 && column.name == "" {
			continue
		}
		if len(out.Buf) > 1 {
			out.Comma()
		}
		out.Raw(column.key)
		if len(cell) == 0 {
			out.Null()
		} else {
			out.ByteStr(cell)
		}
	}
	out.ObjEnd()
	return out.Buf
}
