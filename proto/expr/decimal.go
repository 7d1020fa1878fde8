package expr

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/cockroachdb/apd/v3"

	"nestd/proto/value"
)

// decimal is an exact number in an expression: the value of a NUMERIC or BIGNUMERIC column, or a result of one.
type decimal struct{ apd.Decimal }

var decimalType = types.NewOpaqueType("numeric").WithTraits(traits.ComparerType | traits.NegatorType)

// decimals has the digits of the product of two BIGNUMERICs, and rounds halves away from zero as BigQuery does.
var decimals = &apd.Context{Precision: 160, MaxExponent: 400, MinExponent: -400, Traps: apd.DefaultTraps, Rounding: apd.RoundHalfUp}

// quotients has two more digits than a BIGNUMERIC. Division is slower for each digit that it keeps.
var quotients = decimals.WithPrecision(79)

func isDecimal(t value.Type) bool { return t == value.Numeric || t == value.BigNumeric }

// scale is the number of digits that a NUMERIC or BIGNUMERIC has after the point.
func scale(t value.Type) int32 {
	if t == value.BigNumeric {
		return 38
	}
	return 9
}

// decimalOfWire reads little-endian two's complement bytes.
func decimalOfWire(wire []byte, t value.Type) *decimal {
	d := &decimal{apd.Decimal{Exponent: -scale(t), Negative: wire[len(wire)-1] >= 0x80}}
	var buffer [32]byte
	digits := append(buffer[:0], wire...)
	slices.Reverse(digits)
	d.Coeff.SetBytes(digits)
	if d.Negative {
		var modulus apd.BigInt
		d.Coeff.Sub(modulus.Lsh(apd.NewBigInt(1), uint(8*len(wire))), &d.Coeff)
	}
	return d
}

// toDecimal converts a number, or a string that spells one. A double gives the shortest decimal that means it, so 0.1 is 0.1.
func toDecimal(v ref.Val) (*decimal, bool) {
	if d, ok := v.(*decimal); ok {
		return d, true
	}
	d := &decimal{}
	var err error
	switch v := v.(type) {
	case types.Int:
		d.SetInt64(int64(v))
	case types.Uint:
		d.Coeff.SetUint64(uint64(v))
	case types.Double:
		_, err = d.SetFloat64(float64(v))
	case types.String:
		_, _, err = decimals.SetString(&d.Decimal, string(v))
	default:
		return nil, false
	}
	return d, err == nil && d.Form == apd.Finite
}

// rounded keeps this many digits after the point, or with a negative number drops digits before it.
func (d *decimal) rounded(digits int32, how apd.Rounder) ref.Val {
	if d.Exponent >= -digits {
		return d
	}
	context, out := *decimals, &decimal{}
	context.Rounding = how
	if _, err := context.Quantize(&out.Decimal, &d.Decimal, -digits); err != nil {
		return overflow()
	}
	return out
}

// appendText appends the number without an exponent or zeros at the end of its fraction.
func (d *decimal) appendText(dst []byte) []byte {
	var reduced apd.Decimal
	reduced.Reduce(&d.Decimal)
	return reduced.Append(dst, 'f')
}

func overflow() ref.Val { return types.NewErr("integer overflow") }

// Compare orders the decimal and any number.
func (d *decimal) Compare(other ref.Val) ref.Val {
	if double, ok := other.(types.Double); ok && math.IsInf(float64(double), 0) {
		return types.Double(0).Compare(double)
	}
	o, ok := toDecimal(other)
	if !ok || !isNumber(other) {
		return types.NewErr("no such overload")
	}
	return types.Int(d.Cmp(&o.Decimal))
}

// Equal reports whether other is a number of the same value.
func (d *decimal) Equal(other ref.Val) ref.Val { return types.Bool(d.Compare(other) == types.IntZero) }

// Negate changes the sign.
func (d *decimal) Negate() ref.Val {
	out := &decimal{}
	out.Neg(&d.Decimal)
	return out
}

// ConvertToType is what int(), double(), string() and type() do. As for a double, int() drops the fraction.
func (d *decimal) ConvertToType(t ref.Type) ref.Val {
	switch t {
	case types.StringType:
		return types.String(d.appendText(nil))
	case types.DoubleType:
		if f, err := d.Float64(); err == nil {
			return types.Double(f)
		}
	case types.IntType:
		var whole, fraction apd.Decimal
		d.Modf(&whole, &fraction)
		if n, err := whole.Int64(); err == nil {
			return types.Int(n)
		}
	case types.TypeType:
		return decimalType
	}
	return overflow()
}

var errNotNative = errors.New("type conversion error")

// ConvertToNative, Type and Value complete ref.Val.
func (d *decimal) ConvertToNative(reflect.Type) (any, error) { return nil, errNotNative }
func (d *decimal) Type() ref.Type                            { return decimalType }
func (d *decimal) Value() any                                { return d }
