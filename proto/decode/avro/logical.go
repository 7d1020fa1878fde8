package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// logical is what a logical type makes of its underlying value. The zero logical leaves it as it is.
type logical struct {
	as        value.Type    // the BigQuery type
	unit      time.Duration // of a time
	formatted bool          // a uuid or a duration, whose bytes become text
}

var units = map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": time.Nanosecond}

// logicalOf ignores a logical type that does not fit its underlying type, as the specification asks.
func logicalOf(from *avro.SchemaNode, n *node) logical {
	name := from.LogicalType
	dash := strings.LastIndexByte(name, '-')
	family, unit := name[:max(dash, 0)], units[name[dash+1:]]
	switch {
	case name == "date" && n.kind == kindInt:
		return logical{as: value.Date}
	case name == "time-millis" && n.kind == kindInt, name == "time-micros" && n.kind == kindLong:
		return logical{as: value.Time, unit: unit}
	case family == "timestamp" && unit != 0 && n.kind == kindLong:
		return logical{as: value.Timestamp, unit: unit}
	case family == "local-timestamp" && unit != 0 && n.kind == kindLong:
		return logical{as: value.Datetime, unit: unit}
	case name == "decimal" && (n.kind == kindBytes || n.kind == kindFixed) && n.precision > 0:
		return logical{as: value.Numeric}
	case n.kind == kindFixed && (name == "uuid" && n.size == 16 || name == "duration" && n.size == 12):
		return logical{as: value.String, formatted: true}
	case n.kind == kindString: // BigQuery's exports mark the types that they write as text
		sqlType, _ := from.Props["sqlType"].(string)
		if name == "datetime" {
			sqlType = name
		}
		t, _ := value.ParseType(sqlType)
		return logical{as: t}
	}
	return logical{}
}

// addInteger appends an int or a long. One that is outside its logical type's range stays a number.
func (n *node) addInteger(t *decode.Tape, key []byte, v int64) {
	as, unit := n.logical.as, n.logical.unit
	switch {
	case as == 0:
		t.AddInt(key, v)
	case as == value.Timestamp && unit == time.Microsecond:
		t.AddTimestamp(key, v)
	case as == value.Date && v == int64(int32(v)):
		t.AddDate(key, int32(v))
	case as == value.Date, as == value.Time && (v < 0 || v >= int64(24*time.Hour/unit)),
		unit == time.Millisecond && (v > math.MaxInt64/1000 || v < math.MinInt64/1000):
		t.AddInt(key, v)
	default:
		perSecond := int64(time.Second / unit)
		addTime(t, key, as, time.Unix(v/perSecond, v%perSecond*int64(unit)).UTC())
	}
}

func addTime(t *decode.Tape, key []byte, as value.Type, v time.Time) {
	switch as {
	case value.Timestamp:
		t.AddTime(key, v)
	case value.Time:
		t.Add(key, value.KindString, t.Keep(v.AppendFormat(t.Spare(), "15:04:05.999999")))
	default:
		t.Add(key, value.KindString, t.Keep(v.AppendFormat(t.Spare(), "2006-01-02T15:04:05.999999999")))
	}
}

// maxDecimalBytes is far above any column's precision. Finding the digits of a longer decimal would be slow.
const maxDecimalBytes = 256

// addBytes appends a bytes or a fixed.
func (n *node) addBytes(t *decode.Tape, key, v []byte) {
	switch {
	case n.logical.as == value.Numeric && len(v) <= maxDecimalBytes:
		t.Add(key, value.KindNumber, t.Keep(appendDecimal(t.Spare(), v, n.scale)))
	case n.logical.formatted && len(v) == 16:
		t.Add(key, value.KindString, []byte(uuid.UUID(v).String()))
	case n.logical.formatted && len(v) == 12:
		months, days, millis := binary.LittleEndian.Uint32(v), binary.LittleEndian.Uint32(v[4:]), binary.LittleEndian.Uint32(v[8:])
		t.Add(key, value.KindString, t.Keep(fmt.Appendf(t.Spare(), "P%dM%dDT%d.%03dS", months, days, millis/1000, millis%1000)))
	default:
		t.AddBytes(key, v)
	}
}

// appendDecimal spells a big-endian two's complement integer, divided by 10^scale, as a JSON number.
func appendDecimal(dst, unscaled []byte, scale int) []byte {
	const maxZeros = 40
	first := len(dst)
	dst = appendSigned(dst, unscaled)
	if dst[first] == '-' {
		first++
	}
	switch zeros := scale + 1 - (len(dst) - first); {
	case scale == 0:
		return dst
	case zeros > maxZeros:
		return strconv.AppendInt(append(dst, 'e'), int64(-scale), 10)
	default:
		for range zeros {
			dst = slices.Insert(dst, first, '0')
		}
		return slices.Insert(dst, len(dst)-scale, '.')
	}
}

func appendSigned(dst, twos []byte) []byte {
	var small int64
	if len(twos) > 0 && twos[0] >= 0x80 {
		small = -1
	}
	negative := small < 0
	for _, b := range twos {
		if small != small<<8>>8 { // it needs more than 64 bits
			large := new(big.Int).SetBytes(twos)
			if negative {
				large.Sub(large, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twos))))
			}
			return large.Append(dst, 10)
		}
		small = small<<8 | int64(b)
	}
	return strconv.AppendInt(dst, small, 10)
}
