package infer

import (
	"bytes"
	"regexp"
	"slices"
	"time"

	"nestd/internal/files"
	"nestd/proto/value"
)

const digits = "0123456789"

// dialect is what the user has said about how the sample writes times.
type dialect struct {
	zone       *time.Location
	timeFormat string
}

// Strings that may stand for NULL. The weak ones are also ordinary text.
var (
	strongMarkers = []string{"NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", `\N`, "NaT", "(null)"}
	weakMarkers   = []string{"na", "N/a", "n.a.", "Null", "None", "none", "nil", "-", "--", "–", "—", "?", "."}
	zeroDate      = regexp.MustCompile(`^(0000[-/]00[-/]00|00[-./]00[-./]0000)([ T]00:00(:00(\.0{1,9})?)?(Z| UTC|\+00:00)?)?$`)
)

func isMarker(text []byte) bool {
	if len(text) > len("(null)") {
		return text[0] == '0' && text[1] == '0' && zeroDate.Match(text)
	}
	return slices.Contains(strongMarkers, string(text)) || slices.Contains(weakMarkers, string(text))
}

// scalar is what is known of the strings, numbers and booleans at one path.
type scalar struct {
	values   int // neither blank nor a marker
	strings  int // of those
	blanks   int
	markers  map[string]int
	readings []*reading // best first
	form     value.Form // of a value from a binary format
	first    string     // the start of the first value
	firstAt  place
	dateText string // the first date that needs a format

	minLength, maxLength int
	spaces               int // in all values
	hasLower, hasUpper   bool
	notHex               bool
	pointed, commas      int // values that have a point, and a comma
	personal             personalCounts

	marks        files.MarkVotes
	bareExponent bool   // a string such as 12E3 may be a number or a code
	bracketed    bool   // an amount is written as accountants write a loss: (1.50)
	currency     string // of the first amount
}

func (s *scalar) observe(t value.Token, at place, d *dialect) {
	if len(bytes.TrimSpace(t.Text)) == 0 {
		s.blanks++
		return
	}
	if t.Kind == value.KindString && isMarker(t.Text) {
		if s.markers == nil {
			s.markers = map[string]int{}
		}
		s.markers[string(t.Text)]++
		return
	}
	const longest = 256 // of a value's start, which is enough to know its kind
	start := t.Text[:min(len(t.Text), longest)]
	if s.values == 0 {
		s.readings, s.minLength, s.first, s.firstAt = newReadings(d), len(t.Text), string(start), at
	}
	s.values++
	s.minLength, s.maxLength = min(s.minLength, len(t.Text)), max(s.maxLength, len(t.Text))
	s.recordCharacters(start)
	if t.Kind == value.KindString {
		s.strings++
		s.personal.add(start)
		s.addDateReadings(t.Text)
		if slices.ContainsFunc(s.readings, func(r *reading) bool { return r.spec.Type.Summable() }) {
			s.marks.Add(t.Text)
		}
	}
	s.readings = slices.DeleteFunc(s.readings, func(r *reading) bool {
		r.try(s, t, at)
		return r.misfits > 10 && r.misfits*10 > s.values // too many to be slips
	})
}

func (s *scalar) recordCharacters(text []byte) {
	for _, c := range text {
		switch {
		case 'a' <= c && c <= 'z':
			s.hasLower, s.notHex = true, s.notHex || c > 'f'
		case 'A' <= c && c <= 'Z':
			s.hasUpper, s.notHex = true, s.notHex || c > 'F'
		case c == ' ':
			s.spaces, s.notHex = s.spaces+1, true
		case c < '0' || c > '9':
			s.notHex = true
		}
	}
	if bytes.IndexByte(text, '.') >= 0 {
		s.pointed++
	}
	if bytes.IndexByte(text, ',') >= 0 {
		s.commas++
	}
}

// fitting gives the best reading that is wanted and takes every value, or nil.
func (s *scalar) fitting(wanted func(*reading) bool) *reading {
	for _, r := range s.readings {
		if r.misfits == 0 && wanted(r) {
			return r
		}
	}
	return nil
}

// nearest gives the wanted reading that has the fewest misfits, unless they are too many to be slips.
func (s *scalar) nearest(wanted func(*reading) bool) (best *reading) {
	for _, r := range s.readings {
		slips := r.misfits*10 <= s.values || r.misfits == 1 && s.values > 2
		if slips && (best == nil || r.misfits < best.misfits) && wanted(r) {
			best = r
		}
	}
	return best
}

// isHex reports whether the values are long hex digits of one length and one letter case.
func (s *scalar) isHex() bool {
	const shortest = 16 // less may be a word, a colour or a product code
	return !s.notHex && s.hasLower != s.hasUpper && s.minLength == s.maxLength && s.minLength >= shortest && s.minLength%2 == 0
}

// isProse reports whether the values are sentences rather than names.
func (s *scalar) isProse() bool { return s.spaces > 3*s.values }
