package infer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"nestd/internal/files"
	"nestd/proto/value"
)

// typer gives each scalar column the type that its values allow and its name suggests.
type typer struct {
	table      bool // the sample is a CSV table, so a string may as well be a number
	semicolons bool
	mark       files.Mark // of columns whose own numbers leave it open
	warnings   *warnings
}

// chooseTypes types the columns, and gives the strings that stand for NULL among their values.
func chooseTypes(columns []*column, s *sample, mark files.Mark, w *warnings) (nulls []string, _ error) {
	t := typer{table: s.table, semicolons: s.semicolons, mark: mark, warnings: w}
	if mark == "" {
		t.mark = t.sampleMark(columns)
	}
	for c := range leaves(columns) {
		if err := t.chooseType(c); err != nil {
			return nil, err
		}
	}
	return chooseNulls(columns), nil
}

// sampleMark gives the decimal mark that the sample's columns of numbers show.
func (t *typer) sampleMark(columns []*column) files.Mark {
	var all files.MarkVotes
	for c := range leaves(columns) {
		own := c.scalar.marks.Winner()
		isNumber := func(r *reading) bool { return r.mark == own && r.spec.Type.Summable() }
		if c.scalar.strings < c.scalar.values && c.scalar.pointed > 0 {
			all.Points++
		} else if own != "" && !c.mayBeCode() && c.scalar.nearest(isNumber) != nil {
			all.Points, all.Commas = all.Points+c.scalar.marks.Points, all.Commas+c.scalar.marks.Commas
		}
	}
	if all.Points > 0 && !t.semicolons {
		return files.Point // so "1,2" is a list
	}
	return all.Winner()
}

// mayBeCode reports whether the field's digits name something, so that their spelling matters.
func (c *column) mayBeCode() bool { return c.words.isCode() || c.scalar.personal.addresses > 0 }

func (t *typer) chooseType(c *column) error {
	s := c.scalar
	c.read(nil)
	switch declared := c.declaredType(); {
	case declared > value.String && declared != value.Int64 && (declared != value.Float64 || !c.words.isID()), declared != 0 && s.values == 0:
		c.spec.Type = declared
		return nil
	case s.values == 0:
		c.note = "no value in the sample; set its real type"
	case c.repeated && s.blanks > 0:
		return nil // other types read a blank as NULL, which an ARRAY cannot hold
	}
	if t.semicolons && t.markOf(c) == "" && s.marks.Ambiguous != "" && !c.mayBeCode() && s.fitting(hasMark) != nil {
		return fmt.Errorf("%s in %s may have decimals or thousands: name the decimal mark with --decimal comma or --decimal point",
			s.marks.Ambiguous, c.label())
	}
	if r := s.fitting(func(r *reading) bool { return t.suits(c, r) }); r != nil {
		c.read(r)
		return nil
	}
	t.explainText(c)
	return nil
}

func hasMark(r *reading) bool { return r.mark != "" }

// explainText says why a column that is close to another type stays STRING.
func (t *typer) explainText(c *column) {
	s := c.scalar
	switch nearMiss := s.nearest(func(r *reading) bool { return t.suits(c, r) }); {
	case s.isHex():
		c.note = "hex: as BYTES with format: hex it takes half the space"
	case c.words.isID() || c.mayBeCode():
	case nearMiss != nil:
		t.warnings.add("%s is STRING rather than %s because of %s, the first at %s; if that is a slip, correct it and run init again",
			c.label(), nearMiss.spec.Type, count(nearMiss.misfits, "value"), nearMiss.firstMisfit)
	case s.fitting(func(r *reading) bool { return r.spec.Type == value.Float64 && r.mark == "" }) != nil && t.markOf(c) != files.Comma:
		c.note = "digits that may be a code; if they are a quantity, use INT64 or FLOAT64"
	case s.fitting(hasMark) != nil:
		c.note = "to store numbers, use FLOAT64 and format: decimal_point or decimal_comma"
		t.warnings.add("%s is STRING, since its commas or points may mark thousands or decimals; say which with --decimal", c.label())
	}
}

// markOf gives the decimal mark of a column's numbers, or none if that is open.
func (t *typer) markOf(c *column) files.Mark {
	own := c.scalar.marks.Winner()
	switch {
	case own == files.Comma && t.mark == files.Point && !t.semicolons && c.scalar.currency == "":
		return files.Point
	case own != "":
		return own
	case c.words.isID() || c.scalar.strings == 0:
		return ""
	}
	return t.mark
}

// suits weighs what the values allow against what the field's name suggests.
func (t *typer) suits(c *column, r *reading) bool {
	switch {
	case r.use == forEpochs:
		return c.words.isTime()
	case r.use == forDayCount:
		return r.spec.Unit == value.UnitSpreadsheet && c.words.endsIn(instantEndings)
	case r.use == forClock:
		return r.spec.Format == "" && c.words.mentions(clockWords)
	case r.spec.Type.Summable():
		return t.suitsNumber(c, r)
	case r.order != "" && !r.hasClock && len(c.scalar.dateText) <= len("01-02-03") && !strings.Contains(c.scalar.dateText, "/"):
		return c.words.isTime() // or it may be a bank's sort code
	}
	return true
}

func (t *typer) suitsNumber(c *column, r *reading) bool {
	s, mark := c.scalar, t.markOf(c)
	if r.mark != mark && (r.mark != "" || mark == files.Comma) {
		return false
	}
	if r.use == forMoney {
		return s.currency != "" || s.bracketed && s.marks.Winner() != ""
	}
	fractions := s.pointed > 0
	if mark == files.Comma {
		fractions = s.commas > 0
	}
	quoted := s.strings == s.values && (!t.table || c.declaredType() == value.String)
	switch {
	case c.mayBeCode() && (s.strings > 0 || c.words.mentions(codeWords)):
		return false
	case c.words.isMeasure():
	case quoted && (!fractions && s.marks.Winner() == "" || c.words.isID() || mark == files.Comma && !t.table), s.bareExponent && !fractions:
		return false
	case mark == files.Comma && s.marks.Commas == 0 && s.pointed == s.values:
		return false // 2.100 may be a version, where other columns have decimal commas
	}
	if r.spec.Type != value.Int64 {
		return !c.words.isID()
	}
	// 4.0 today is 4.5 tomorrow.
	mayGetFractions := !c.words.isID() && c.declaredType() != value.Int64 && (fractions || c.words.endsIn(amountWords))
	return !mayGetFractions || s.fitting(func(other *reading) bool { return other.spec.Type == value.Float64 && other.mark == r.mark }) == nil
}

// read gives the column a reading, or with nil makes it text.
func (c *column) read(r *reading) {
	c.reading, c.spec, c.note = r, value.Spec{Type: value.String}, ""
	if r == nil {
		return
	}
	c.spec = r.spec
	switch {
	case r.spec.Type == value.Timestamp && !r.hasClock:
		c.spec.Type = value.Date
	case r.spec.Type == value.Timestamp && r.use != always:
		c.note = "numbers that fit a time; INT64 or FLOAT64 keeps them as numbers"
	case r.use == forMoney && c.scalar.currency == "":
		c.note = "amounts in brackets are negative; STRING keeps them as written"
	case r.use == forMoney:
		c.spec.Currency, c.spec.Format = c.scalar.currency, strings.TrimSpace(strings.TrimPrefix(r.spec.Format, "currency"))
		c.note = "an amount in another currency is a dead letter"
	case r.spec.Type == value.Numeric || r.spec.Type == value.BigNumeric:
		c.note = "INT64 and FLOAT64 would lose digits"
	case r.spec.Type == value.Int64 && c.scalar.pointed > 0 && r.mark != files.Comma:
		c.note = "whole numbers, though written with a point; use NUMERIC if fractions may come"
	}
}

// makeExact gives a column of floats a type whose values can be compared for equality.
func (c *column) makeExact() {
	if c.spec.Type.Groupable() {
		return
	}
	c.read(c.scalar.fitting(func(r *reading) bool {
		return r.use == always && r.mark == "" && c.spec.Format == "" && (r.spec.Type == value.Int64 || r.spec.Type == value.Numeric)
	}))
	c.note = ""
}

// mayBeCountries reports whether the values are short capitals, among which NA is Namibia or North America.
func (s *scalar) mayBeCountries() bool {
	return s.maxLength <= 4 && s.minLength <= 2 && s.hasUpper && !s.hasLower
}

// chooseNulls lists the markers that stand among typed values. The list holds for every field, so a marker
// that may be real text somewhere is left out, and its columns stay text.
func chooseNulls(columns []*column) (nulls []string) {
	wanted, real := map[string]bool{}, map[string]bool{}
	for c := range leaves(columns) {
		for marker := range c.scalar.markers {
			switch {
			case c.scalar.values == 0:
			case c.reading != nil:
				wanted[marker] = true
			case slices.Contains(weakMarkers, marker), marker == "NA" && c.scalar.mayBeCountries():
				real[marker] = true
			}
		}
	}
	for _, marker := range slices.Sorted(maps.Keys(wanted)) {
		if !real[marker] {
			nulls = append(nulls, marker)
			continue
		}
		for c := range leaves(columns) {
			if c.reading != nil && c.scalar.markers[marker] > 0 {
				was := c.spec.Type
				c.read(nil)
				c.note = fmt.Sprintf("%s but for %q, which another field has as text; list it under nulls to use that type", was, marker)
			}
		}
	}
	return nulls
}
