package value

import (
	"errors"
	"fmt"
	"time"
)

// Spec says how a column's values are spelled.
type Spec struct {
	Type         Type
	Format, Unit string
	Currency     string         // the only currency that amounts may carry, such as $ or EUR
	Zone         *time.Location // reads times that have no zone; nil is UTC
}

// Check reports a format, unit or currency that does not fit the type.
func (s Spec) Check() error {
	if s.Type == 0 {
		return errors.New("a value needs a scalar type: set one, such as STRING")
	}
	for _, err := range []error{s.checkUnit(), s.checkCurrency(), s.checkFormat()} {
		if err != nil {
			return err
		}
	}
	return nil
}

func (s Spec) checkUnit() error {
	_, countsSeconds := unitScales[s.Unit]
	switch {
	case s.Unit == "":
	case s.Type != Timestamp && s.Type != Date:
		return fmt.Errorf("unit is for TIMESTAMP and DATE, not %s: remove it or change the type", s.Type)
	case !countsSeconds && s.Unit != UnitDays && s.Unit != UnitSpreadsheet:
		return fmt.Errorf("unknown unit %q: use s, ms, us or ns, d for days since 1970, or spreadsheet", s.Unit)
	}
	return nil
}

func (s Spec) checkCurrency() error {
	switch {
	case s.Currency == "":
	case !s.Type.Summable():
		return fmt.Errorf("currency is for numbers, not %s: remove it or change the type", s.Type)
	case !isCurrency([]byte(s.Currency)):
		return fmt.Errorf(`unknown currency %q: write it as the amounts do, such as "$", € or USD`, s.Currency)
	}
	return nil
}

func (s Spec) checkFormat() (err error) {
	switch {
	case s.Format == "":
	case s.Type.Summable():
		_, err = newNumberStyle(s)
	case s.Type.temporal():
		_, err = compileLayout(s.Format, s.Type)
	case s.Type != Bytes:
		err = fmt.Errorf("%s takes no format: remove it or change the type", s.Type)
	case s.Format != "hex" && s.Format != "base64":
		err = fmt.Errorf("unknown format %q for BYTES: use hex or base64", s.Format)
	}
	return err
}
