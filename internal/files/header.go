package files

import (
	"bytes"
	"errors"
	"math"
	"regexp"
	"slices"
)

const (
	headSize   = 1 << 20 // of a table's text, to learn its dialect from
	headerRows = 100     // searched for the header
)

var (
	errNoHeader = errors.New("this is not JSON, and no header row was found: put the column names above the data")

	separatorLine = regexp.MustCompile(`^"?(?i:sep)=([[:punct:]\t])"?(?:\r\n?|\n)`) // Excel's
	totalLabel    = regexp.MustCompile(`^\s*(?i:(?:grand )?totals?|sum):?\s*$`)
	numberOrDate  = regexp.MustCompile(`^\s*[-+$€£]?\d[-+\d.,:/ TZ]*(?:[AP]M|UTC)?\s*$`)
)

// headRow is a row of a table's first part.
type headRow struct {
	cells      [][]byte
	quoted     []int // of the cells
	start, end int
	afterGap   bool // it follows an empty row
	loose      bool // as splitter.looseQuotes
}

// splitHead gives up to limit rows that are whole and not empty.
func splitHead(head []byte, final bool, s splitter, limit int) []headRow {
	var rows []headRow
	gap := false
	for at := 0; at < len(head) && len(rows) < limit; {
		n, err := s.split(head[at:], final)
		if n == 0 {
			break
		}
		empty := filled(s.cells) == 0
		if err == nil && !empty {
			rows = append(rows, headRow{slices.Clone(s.cells), slices.Clone(s.quotedCells), at, at + n, gap, s.looseQuotes})
		}
		gap = empty
		at += n
	}
	return rows
}

// findHeader picks the separator under which the most rows fit a header.
func findHeader(head []byte, final bool, separators []byte) (separator byte, header headRow, err error) {
	best, split := -1, false
	for _, candidate := range separators {
		rows := splitHead(head, final, splitter{separator: candidate}, headerRows)
		width := usualWidth(rows)
		if width < 2 {
			continue
		}
		split = true
		i := headerIndex(rows, width)
		if i < 0 {
			continue
		}
		fitting := 0
		for _, row := range rows[i+1:] {
			if len(row.cells) == len(rows[i].cells) || usedWidth(row.cells) == usedWidth(rows[i].cells) {
				fitting += 2
			} else if len(row.cells) > 1 {
				fitting++
			}
		}
		if fitting > best {
			best, separator, header = fitting, candidate, rows[i]
		}
	}
	if best >= 0 {
		return separator, header, nil
	}
	rows := splitHead(head, final, splitter{separator: separators[0]}, 1)
	if split || len(rows) == 0 || holdsValues(rows[0].cells, 1) {
		return 0, headRow{}, errNoHeader
	}
	return separators[0], rows[0], nil // a single column
}

// usualWidth gives the most common number of cells among rows that have several,
// less the trailing columns that none of them uses.
func usualWidth(rows []headRow) int {
	counts := map[int]int{}
	width, used := 0, 0
	for _, row := range rows {
		n := len(row.cells)
		used = max(used, usedWidth(row.cells))
		counts[n]++
		if n > 1 && (width == 0 || counts[n] >= counts[width]) {
			width = n
		}
	}
	return min(width, used)
}

func usedWidth(cells [][]byte) int {
	n := len(cells)
	for n > 0 && len(cells[n-1]) == 0 {
		n--
	}
	return n
}

// headerIndex finds the header below any title, export details or names of column groups. It gives -1
// rather than pass over a row of data.
func headerIndex(rows []headRow, width int) int {
	const longerThanYear = 5 // columns may be named 1 or 2024
	found := -1
	for i, row := range rows {
		names := filled(row.cells)
		switch {
		case names*2 <= width: // a title
		case found < 0 && !holdsValues(row.cells, longerThanYear):
			found = i
		case holdsValues(row.cells, 1):
			if names > 2 {
				return found
			}
		case supersedes(rows[found], row, rows[i+1:]):
			found = i
		case names > 2:
			return found
		}
	}
	return found
}

// supersedes reports whether a later row of words is the header, and the earlier one a part of the title.
func supersedes(earlier, later headRow, below []headRow) bool {
	if len(below) == 0 || !holdsValues(below[0].cells, 1) {
		return false // it may be data in a table of text
	}
	had, has := filled(earlier.cells), filled(later.cells)
	return has > had || has == had && has == 2 && later.afterGap
}

// startsWithUnits reports whether the row right below the header has no number or date, and a word above some.
func startsWithUnits(rows []headRow) bool {
	if len(rows) < 3 || rows[0].start > 0 || holdsValues(rows[0].cells, 1) {
		return false
	}
	for i, cell := range rows[0].cells {
		isText := func(row headRow) bool { return i >= len(row.cells) || !numberOrDate.Match(row.cells[i]) }
		if len(cell) > 0 && !slices.ContainsFunc(rows[1:3], isText) {
			return !slices.ContainsFunc(rows[0].cells, func(cell []byte) bool { return len(cell) > len("kg/m3") && bytes.ContainsAny(cell, "0123456789") })
		}
	}
	return false
}

// usesEscapes reports whether more of the rows are quoted properly if a backslash escapes a quote.
func usesEscapes(rows []byte, final bool, s splitter) bool {
	if !bytes.Contains(rows, []byte(`\"`)) {
		return false
	}
	proper := func(escapes bool) (length int) {
		s.escapes = escapes
		for _, row := range splitHead(rows, final, s, math.MaxInt) {
			if !row.loose {
				length += row.end - row.start
			}
		}
		return length
	}
	return proper(true) > proper(false)
}

// hasRowNames reports whether each row starts with a quoted name that the header has no column for, as R writes them.
func hasRowNames(rows []headRow, width int) bool {
	names := map[string]bool{}
	for _, row := range rows {
		if len(row.cells) != width+1 || !slices.Contains(row.quoted, 0) {
			return false
		}
		names[string(row.cells[0])] = true
	}
	return len(names) == len(rows) && slices.ContainsFunc(rows, func(row headRow) bool { return len(row.cells[width]) > 0 })
}

// quotedColumns gives the columns whose cells are all in quotes, if the rows have bare numbers elsewhere.
// Whoever wrote such a table quotes its text.
func quotedColumns(rows []headRow, width int) (columns []int) {
	quoted, bare, bareNumbers := make([]bool, width), make([]bool, width), false
	for _, row := range rows {
		inQuotes := row.quoted
		for i, cell := range row.cells[:min(len(row.cells), width)] {
			if len(inQuotes) > 0 && inQuotes[0] == i {
				quoted[i], inQuotes = quoted[i] || len(cell) > 0, inQuotes[1:]
			} else if len(cell) > 0 && string(cell) != "NA" {
				bare[i], bareNumbers = true, bareNumbers || numberOrDate.Match(cell)
			}
		}
	}
	for i := range width {
		if bareNumbers && quoted[i] && !bare[i] {
			columns = append(columns, i)
		}
	}
	return columns
}

// holdsValues reports whether a cell is a number or date of at least this length.
func holdsValues(cells [][]byte, length int) bool {
	return slices.ContainsFunc(cells, func(cell []byte) bool {
		return len(bytes.TrimSpace(cell)) >= length && numberOrDate.Match(cell)
	})
}
