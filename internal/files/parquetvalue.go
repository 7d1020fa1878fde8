package files

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/twpayne/go-geom/encoding/wkb"
	"github.com/twpayne/go-geom/encoding/wkbcommon"
	"github.com/twpayne/go-geom/encoding/wkt"

	"nestd/proto/value"
)

// parquetLeaf writes a column's values as JSON that a column of its BigQuery type reads without loss.
type parquetLeaf struct {
	typ   value.Type
	write func(*jx.Writer, parquet.Value) error
}

func logicalType(t parquet.Type) format.LogicalTypeValue {
	if logical := t.LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func leafOf(t parquet.Type, isUTC func() (bool, error)) (parquetLeaf, error) {
	switch logical := logicalType(t).(type) {
	case *format.StringType, *format.EnumType:
		return parquetLeaf{value.String, writeText}, nil
	case *format.NullType: // it has no value, and so no type
		return parquetLeaf{value.String, writeText}, nil
	case *format.JsonType:
		return parquetLeaf{value.JSON, writeJSON}, nil
	case *format.GeographyType, *format.GeometryType:
		return parquetLeaf{value.Geography, writeGeometry}, nil
	case *format.DecimalType:
		return decimalLeaf(logical), nil
	case *format.UUIDType:
		return textLeaf(value.String, func(v parquet.Value) string { return uuid.UUID(v.ByteArray()).String() }), nil
	case *format.DateType:
		return timeLeaf(value.Date, time.DateOnly, func(v parquet.Value) time.Time { return time.Unix(int64(v.Int32())*86400, 0) }), nil
	case *format.TimeType:
		return timeLeaf(value.Time, "15:04:05.999999999", countOf(logical.Unit)), nil
	case *format.TimestampType:
		utc, err := logical.IsAdjustedToUTC, error(nil)
		if !utc {
			utc, err = isUTC()
		}
		if utc {
			return timeLeaf(value.Timestamp, time.RFC3339Nano, countOf(logical.Unit)), err
		}
		return timeLeaf(value.Timestamp, "2006-01-02T15:04:05.999999999", countOf(logical.Unit)), err
	case *format.IntType:
		if !logical.IsSigned {
			return unsignedLeaf(t.Kind()), nil
		}
	}
	return physicalLeaf(t.Kind()), nil
}

func physicalLeaf(kind parquet.Kind) parquetLeaf {
	switch kind {
	case parquet.Boolean:
		return rawLeaf(value.Bool, func(dst []byte, v parquet.Value) []byte { return strconv.AppendBool(dst, v.Boolean()) })
	case parquet.Int32:
		return rawLeaf(value.Int64, func(dst []byte, v parquet.Value) []byte { return strconv.AppendInt(dst, int64(v.Int32()), 10) })
	case parquet.Int64:
		return rawLeaf(value.Int64, func(dst []byte, v parquet.Value) []byte { return strconv.AppendInt(dst, v.Int64(), 10) })
	case parquet.Float:
		return rawLeaf(value.Float64, func(dst []byte, v parquet.Value) []byte { return appendDouble(dst, float64(v.Float())) })
	case parquet.Double:
		return rawLeaf(value.Float64, func(dst []byte, v parquet.Value) []byte { return appendDouble(dst, v.Double()) })
	case parquet.Int96: // Spark's and Hive's timestamp: nanoseconds, then a Julian day
		return timeLeaf(value.Timestamp, time.RFC3339Nano, func(v parquet.Value) time.Time {
			const julian1970 = 2440588
			words := v.Int96()
			return time.Unix((int64(words[2])-julian1970)*86400, int64(words[1])<<32|int64(words[0]))
		})
	}
	return parquetLeaf{value.Bytes, func(out *jx.Writer, v parquet.Value) error {
		out.Base64(append([]byte{}, v.ByteArray()...)) // nil would be written as null
		return nil
	}}
}

func appendDouble(dst []byte, f float64) []byte {
	return value.Typed{Form: value.FormDouble, Bits: math.Float64bits(f)}.AppendText(dst)
}

func unsignedLeaf(kind parquet.Kind) parquetLeaf {
	if kind == parquet.Int32 {
		return rawLeaf(value.Int64, func(dst []byte, v parquet.Value) []byte { return strconv.AppendUint(dst, uint64(v.Uint32()), 10) })
	}
	return rawLeaf(value.Numeric, func(dst []byte, v parquet.Value) []byte { return strconv.AppendUint(dst, v.Uint64(), 10) })
}

func decimalLeaf(t *format.DecimalType) parquetLeaf {
	typ := value.Numeric
	if t.Scale > 9 || t.Precision-t.Scale > 29 {
		typ = value.BigNumeric
	}
	const maxScale = 100 // no writer goes past 76, and a damaged file must not ask for a huge power
	scale := min(max(int(t.Scale), 0), maxScale)
	divisor := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return rawLeaf(typ, func(dst []byte, v parquet.Value) []byte {
		var n big.Int
		switch v.Kind() {
		case parquet.Int32:
			n.SetInt64(int64(v.Int32()))
		case parquet.Int64:
			n.SetInt64(v.Int64())
		default: // big-endian two's complement
			raw := v.ByteArray()
			n.SetBytes(raw)
			if len(raw) > 0 && raw[0] >= 0x80 {
				n.Sub(&n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
			}
		}
		text := new(big.Rat).SetFrac(&n, divisor).FloatString(scale)
		if scale > 0 {
			text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
		}
		return append(dst, text...)
	})
}

func rawLeaf(typ value.Type, appendJSON func([]byte, parquet.Value) []byte) parquetLeaf {
	return parquetLeaf{typ, func(out *jx.Writer, v parquet.Value) error {
		out.Buf = appendJSON(out.Buf, v)
		return nil
	}}
}

func textLeaf(typ value.Type, text func(parquet.Value) string) parquetLeaf {
	return rawLeaf(typ, func(dst []byte, v parquet.Value) []byte { return strconv.AppendQuote(dst, text(v)) })
}

func timeLeaf(typ value.Type, layout string, timeOf func(parquet.Value) time.Time) parquetLeaf {
	return textLeaf(typ, func(v parquet.Value) string { return timeOf(v).UTC().Format(layout) })
}

// countOf reads a count of the unit as a time since 1970.
func countOf(unit format.TimeUnit) func(parquet.Value) time.Time {
	return func(v parquet.Value) time.Time {
		switch unit.Value.(type) {
		case *format.MilliSeconds:
			return time.UnixMilli(v.Int64())
		case *format.MicroSeconds:
			return time.UnixMicro(v.Int64())
		}
		return time.Unix(0, v.Int64())
	}
}

func writeText(out *jx.Writer, v parquet.Value) error {
	if !utf8.Valid(v.ByteArray()) {
		return errors.New("the text is not UTF-8: export it as bytes")
	}
	out.ByteStr(v.ByteArray())
	return nil
}

func writeJSON(out *jx.Writer, v parquet.Value) error {
	if !jx.Valid(v.ByteArray()) {
		return errors.New("the value is not valid JSON: export it as a string")
	}
	out.Raw(v.ByteArray())
	return nil
}

func writeGeometry(out *jx.Writer, v parquet.Value) error {
	geometry, err := wkb.Unmarshal(v.ByteArray(), wkbcommon.WKBOptionEmptyPointHandling(wkbcommon.EmptyPointHandlingNaN))
	if err != nil {
		return fmt.Errorf("the geometry is damaged: %w", err)
	}
	text, err := wkt.Marshal(geometry)
	if err == nil {
		out.Str(text)
	}
	return err
}
