package proto

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dgryski/go-farm"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/proto/value"
)

// Cause is the kind of fault that made a dead letter.
type Cause string

// The values of the dead-letter table's cause column.
const (
	BadJSON      Cause = "bad_json"
	BadMessage   Cause = "bad_message"
	BadValue     Cause = "bad_value"
	MissingValue Cause = "missing_value"
	RepeatedKey  Cause = "repeated_key"
	BadDay       Cause = "bad_day"
	NoArray      Cause = "no_array"
	OverLimit    Cause = "over_limit"
	ReusedID     Cause = "reused_id"
	Rejected     Cause = "rejected"
)

// Causes lists every Cause.
var Causes = []Cause{BadJSON, BadMessage, BadValue, MissingValue, RepeatedKey, BadDay, NoArray, OverLimit, ReusedID, Rejected}

// eventError is why an event is a dead letter. Its reason names the field and the fix, and quotes no value.
type eventError struct {
	cause  Cause
	reason string
}

func (f *eventError) Error() string { return f.reason }

// eventErrorf fills the format's %s verbs with names.
func eventErrorf(cause Cause, format string, names ...string) error {
	var reason strings.Builder
	for _, name := range names {
		const maxName = 200
		before, after, _ := strings.Cut(format, "%s")
		reason.WriteString(before)
		reason.WriteString(name[:min(len(name), maxName)])
		format = after
	}
	return &eventError{cause, reason.String() + format}
}

// DeadLetter is a dead letter, ready for its table.
type DeadLetter struct {
	ID     uint64 // the same for each delivery of the message
	Group  uint64 // likewise, and mostly the same for messages that were published together
	Cause  Cause
	Reason string
	Row    []byte // a message of DeadRow's fields
}

// DeadRow has the columns of every dead-letter table. Its field numbers are a stored format.
var DeadRow = &Column{}

// DeadTime is the column that partitions the dead-letter table: when nestd gave up on the event.
var DeadTime = deadColumn(1, "time", value.Timestamp)

var (
	deadCause       = deadColumn(2, "cause", value.String)
	deadReason      = deadColumn(3, "reason", value.String)
	deadData        = deadColumn(4, "data", value.Bytes)
	deadMessageID   = deadColumn(5, "message_id", value.String)
	deadPosition    = deadColumn(6, "position", value.Int64)
	deadPublishTime = deadColumn(7, "publish_time", value.Timestamp)
	deadAttributes  = deadColumn(8, "attributes", value.JSON)
)

func deadColumn(number protowire.Number, name string, kind value.Type) *Column {
	column := DeadRow.add(&Column{Name: name, Type: kind})
	column.setNumber(number)
	return column
}

// neighbourhood is shared by a thousand message ids that count up. Only speed depends on their doing so.
func neighbourhood(messageID []byte) uint64 {
	return farm.Fingerprint64(messageID[:max(len(messageID)-3, 0)])
}

// appendLetters gives one letter, or several if data is more than Pub/Sub would carry and one append can.
func appendLetters(dst []byte, letters []DeadLetter, now time.Time, m *Message, cause Cause, reason string) ([]byte, []DeadLetter) {
	const maxData, maxReason = 10_200_000, 2000
	data, position := m.Data, m.Position
	var attributes []byte
	if len(m.Attributes) > 0 {
		attributes, _ = json.Marshal(m.Attributes) // strings cannot fail
	}
	pieces := [][]byte{data}
	if room := max(maxData-len(attributes), maxData/2); len(data) > room {
		pieces = slices.Collect(slices.Chunk(data, room))
	}
	for i, piece := range pieces {
		reason := strings.ToValidUTF8(reason[:min(len(reason), maxReason)], "\uFFFD")
		if len(pieces) > 1 {
			reason += fmt.Sprintf(" (data: piece %d of %d)", i+1, len(pieces))
		}
		start := len(dst)
		dst = DeadTime.appendInt(dst, now.UnixMicro())
		dst = protowire.AppendString(deadCause.appendTag(dst), string(cause))
		dst = protowire.AppendString(deadReason.appendTag(dst), reason)
		dst = deadData.appendWire(dst, piece)
		dst = deadMessageID.appendWire(dst, m.ID)
		dst = deadPosition.appendInt(dst, int64(position))
		if !m.PublishTime.IsZero() {
			dst = deadPublishTime.appendInt(dst, m.PublishTime.UnixMicro())
		}
		if attributes != nil {
			dst = deadAttributes.appendWire(dst, attributes)
		}
		letters = append(letters, DeadLetter{originHash(m.ID, position) + uint64(i), neighbourhood(m.ID), cause, reason, dst[start:]})
	}
	return dst, letters
}
