package value

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/itchyny/timefmt-go"
)

func pow10(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// bigScaled is the integer that t stores for text, by math/big; nil if t refuses its fraction.
func bigScaled(t Type, text string) *big.Int {
	r, _ := new(big.Rat).SetString(text)
	r.Mul(r, new(big.Rat).SetInt(pow10(map[Type]int{Numeric: 9, BigNumeric: 38}[t])))
	if t == Int64 && !r.IsInt() {
		return nil
	}
	n, _ := new(big.Int).SetString(r.FloatString(0), 10) // rounds halves away from zero
	return n
}

// bigWire is the wire of n, or nil if t cannot hold it.
func bigWire(t Type, n *big.Int) []byte {
	if n == nil || t == Int64 && !n.IsInt64() || t == Numeric && n.CmpAbs(pow10(38)) >= 0 {
		return nil
	}
	if t == Int64 {
		return binary.AppendUvarint(nil, uint64(n.Int64()))
	}
	for size := 1; size <= 32; size++ {
		if top := new(big.Int).Rsh(n, uint(8*size-1)); top.Sign() == 0 || top.Cmp(big.NewInt(-1)) == 0 {
			wire := new(big.Int).Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size))).FillBytes(make([]byte, size))
			slices.Reverse(wire)
			return wire
		}
	}
	return nil
}

var plainNumber = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// oracle gives the wire of tok by the standard library, nil for a refusal, if the library has an opinion.
func oracle(t Type, tok Token) (wire []byte, known bool) {
	text := string(tok.Text)
	switch {
	case t == String && tok.Kind == KindString:
		return tok.Text, true
	case t == Float64 && plainNumber.MatchString(text) && len(text) < maxFloatText:
		f, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return nil, true
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)), f != 0
	case t.Summable() && t != Float64 && plainNumber.MatchString(text):
		return bigWire(t, bigScaled(t, text)), true
	case t == Bool:
		b, err := strconv.ParseBool(text)
		return map[bool][]byte{false: {0}, true: {1}}[b], err == nil
	case t == Bytes && tok.Kind == KindString:
		b, err := base64.StdEncoding.DecodeString(text)
		return b, err == nil && base64.StdEncoding.EncodeToString(b) == text
	case t == JSON && tok.Kind > KindString && !strings.Contains(strings.ToLower(text), `\ud`):
		var compact bytes.Buffer
		err := json.Compact(&compact, tok.Text)
		return compact.Bytes(), err == nil
	case t == Timestamp:
		v, err := time.Parse(time.RFC3339, text)
		_, offset := v.Zone()
		usual := v.Year() > 1 && v.Year() < 9999 && max(offset, -offset) <= 14*3600 && !strings.HasSuffix(text, ":60")
		return binary.AppendUvarint(nil, uint64(v.UnixMicro())), err == nil && usual
	case t == Date:
		v, err := time.Parse(time.DateOnly, text)
		return binary.AppendUvarint(nil, uint64(v.Unix()/86400)), err == nil && v.Year() > 0
	case t == Datetime:
		v, err := time.Parse(time.DateTime, text)
		return packed(v, v.Year()<<9|int(v.Month())<<5|v.Day()), err == nil && v.Year() > 0
	case t == Time:
		v, err := time.Parse(time.TimeOnly, text)
		return packed(v, 0), err == nil
	}
	return nil, false
}

func packed(clock time.Time, date int) []byte {
	seconds := uint64(((date<<5|clock.Hour())<<6|clock.Minute())<<6 | clock.Second())
	return binary.AppendUvarint(nil, seconds<<20|uint64(clock.Nanosecond()/1000))
}

// checkToken holds one token to the oracle, and to the promises that Append makes for every input.
func checkToken(t *testing.T, p *Parser, tok Token) {
	t.Helper()
	wire, err := p.Append(nil, tok)
	if want, known := oracle(p.spec.Type, tok); known && p.spec.Format == "" && !bytes.Equal(wire, want) {
		t.Fatalf("%s %q: got %x, %v; want %x", p.spec.Type, tok.Text, wire, err, want)
	}
	if err == nil {
		checkRoundTrip(t, p, wire)
	} else if len(wire) > 0 {
		t.Fatalf("%+v %q: %x came with the error %v", p.spec, tok.Text, wire, err)
	}
}

func randomNumber(r *rand.Rand) string {
	digits := func() string {
		b := make([]byte, 1+r.IntN(1+r.IntN(45)))
		for i := range b {
			b[i] = "00099945123678"[r.IntN(14)]
		}
		return string(b)
	}
	text := []string{"", "-"}[r.IntN(2)] + digits()
	if r.IntN(2) == 0 {
		text += "." + digits()
	}
	if r.IntN(3) == 0 {
		text += fmt.Sprint("e", r.IntN(90)-45)
	}
	return text
}

func TestNumbersAgreeWithBig(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, typ := range []Type{Int64, Float64, Numeric, BigNumeric} {
		p := NewParser(Spec{Type: typ})
		for range 5000 {
			checkToken(t, p, Token{KindString, []byte(randomNumber(r))})
		}
	}
}

func TestSumAndCompareAgreeWithBig(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for typ, bits := range map[Type]int{Int64: 63, Numeric: 126, BigNumeric: 255} {
		overflows := 0
		for range 500 {
			var s Sum
			total, previous := new(big.Int), new(big.Int)
			for range 6 {
				n := new(big.Int)
				for i := range []int{bits, r.IntN(bits)}[r.IntN(2)] {
					n.SetBit(n, i, r.UintN(2))
				}
				if r.IntN(2) == 0 {
					n.Neg(n)
				}
				if got := typ.Compare(bigWire(typ, n), bigWire(typ, previous)); got != n.Cmp(previous) {
					t.Fatalf("%s: comparing %v with %v gave %d", typ, n, previous, got)
				}
				s.Add(typ, bigWire(typ, n))
				total.Add(total, n)
				previous = n
			}
			got, err := s.Append(nil, typ)
			if want := bigWire(typ, total); !bytes.Equal(got, want) || errors.Is(err, ErrOverflow) != (want == nil) {
				t.Fatalf("%s: total %v came out as %x, %v", typ, total, got, err)
			} else if err != nil {
				overflows++
			}
		}
		if overflows == 0 {
			t.Errorf("%s: no total overflowed", typ)
		}
	}
}

func TestTimesAgreeWithTime(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	const format = "%d/%m/%Y %I:%M:%S %p"
	for _, name := range []string{"UTC", "America/Chicago", "Europe/Berlin", "Australia/Lord_Howe", "Pacific/Apia"} {
		p := parser(t, "TIMESTAMP;zone="+name)
		formatted := parser(t, "TIMESTAMP;format="+format+";zone="+name)
		read := func(p *Parser, text string) time.Time {
			return time.UnixMicro(intOf(wireOf(t, p, strconv.Quote(text)))).In(p.spec.Zone)
		}
		for i := range 1000 {
			v := time.Unix(r.Int64N(4e9), 0).In(p.spec.Zone)
			if _, change := v.ZoneBounds(); i%2 == 0 && !change.IsZero() {
				v = change.Add(time.Duration(r.IntN(14400)-7200) * time.Second)
			}
			for _, layout := range []string{time.RFC1123Z, time.RubyDate, "20060102T150405Z07:00:00", "2006-01-02 15:04:05 -0700 MST"} {
				if got := read(p, v.Format(layout)); !got.Equal(v) {
					t.Fatalf("%s: got %v", v.Format(layout), got)
				}
			}
			// A repeated reading gives its first instant, so it may be earlier than v but never later.
			wall := v.Format(time.DateTime)
			for _, got := range []time.Time{read(p, wall), read(p, v.Format(time.ANSIC)), read(formatted, timefmt.Format(v, format))} {
				if got.Format(time.DateTime) != wall || got.After(v) {
					t.Fatalf("%v: got %v", v, got)
				}
			}
		}
	}
	for typ, layout := range map[Type]string{
		Timestamp: time.RFC3339Nano, Date: time.DateOnly, Datetime: time.DateTime + ".999999999", Time: "15:04:05.999",
	} {
		p := NewParser(Spec{Type: typ})
		for range 3000 {
			v := time.Unix((firstDay+r.Int64N(lastDay-firstDay))*secondsPerDay, r.Int64N(24*int64(time.Hour))).UTC()
			checkToken(t, p, Token{KindString, []byte(v.Format(layout))})
		}
	}
}

// FuzzParser gives the text to every column of spellings.txt: as a string and, if it is JSON, as that value.
func FuzzParser(f *testing.F) {
	parsers := map[string]*Parser{"DATE": parser(f, "DATE")}
	eachSpelling(f, func(column, text, _ string) {
		parsers[column] = parser(f, column)
		f.Add(string(token(f, text).Text))
	})
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			t.Skip()
		}
		for _, p := range parsers {
			checkToken(t, p, Token{KindString, []byte(text)})
			if json.Valid([]byte(text)) {
				checkToken(t, p, token(t, strings.TrimSpace(text)))
			}
		}
	})
}
