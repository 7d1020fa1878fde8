package ingest

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto"
)

// WrappedReason is the reason of a dead letter that BigQuery rejected as it was. Its data is the whole of that row, as a
// message of proto.DeadRow's fields, since BigQuery never looks inside BYTES. This is a stored format.
const WrappedReason = "BigQuery rejected this dead letter, so data holds all of its columns; nestd dead list and nestd dead replay unpack it"

// wrapDeadLetter gives a row with the same cause, and otherwise only values that nestd chooses.
func wrapDeadLetter(row []byte, now time.Time) []byte {
	dst := appendInt(nil, proto.DeadTime, now.UnixMicro())
	for _, field := range [...]struct {
		column string
		value  []byte
	}{
		{"cause", []byte(ReadDeadLetter(row).Cause)},
		{"reason", []byte(WrappedReason)},
		{"data", row},
		{"message_id", strconv.AppendUint([]byte("wrapped-"), xxh3.Hash(row), 16)},
	} {
		dst = protowire.AppendTag(dst, proto.DeadRow.Child(field.column).Number, protowire.BytesType)
		dst = protowire.AppendBytes(dst, field.value)
	}
	return appendInt(dst, proto.DeadRow.Child("position"), 0)
}

func appendInt(dst []byte, c *proto.Column, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, c.Number, protowire.VarintType), uint64(v))
}

// DeadLetter is a row of a dead-letter table, taken apart.
type DeadLetter struct {
	Time time.Time
	Reason
	proto.Message
}

// ReadDeadLetter reads a message of proto.DeadRow's fields, whose bytes the result shares. It gives the zero
// DeadLetter for anything else.
func ReadDeadLetter(row []byte) (l DeadLetter) {
	texts, numbers := map[protowire.Number][]byte{}, map[protowire.Number]int64{}
	for len(row) > 0 {
		number, kind, size := protowire.ConsumeField(row)
		if size < 0 {
			return DeadLetter{}
		}
		_, _, tagSize := protowire.ConsumeTag(row)
		if kind == protowire.BytesType {
			texts[number], _ = protowire.ConsumeBytes(row[tagSize:size])
		} else {
			v, _ := protowire.ConsumeVarint(row[tagSize:size])
			numbers[number] = int64(v)
		}
		row = row[size:]
	}
	text := func(column string) []byte { return texts[proto.DeadRow.Child(column).Number] }
	number := func(column string) int64 { return numbers[proto.DeadRow.Child(column).Number] }
	l.Time, l.Reason = time.UnixMicro(number("time")).UTC(), Reason{proto.Cause(text("cause")), string(text("reason"))}
	l.Data, l.ID, l.Position = text("data"), text("message_id"), int(number("position"))
	if micros := number("publish_time"); micros != 0 {
		l.PublishTime = time.UnixMicro(micros).UTC()
	}
	if attributes := text("attributes"); attributes != nil && json.Unmarshal(attributes, &l.Attributes) != nil {
		return DeadLetter{}
	}
	return l
}
