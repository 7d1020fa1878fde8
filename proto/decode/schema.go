package decode

import (
	"fmt"
	"strings"
)

// The attributes that Pub/Sub gives each message of a topic with a schema.
const (
	SchemaNameAttribute     = "googclient_schemaname"
	SchemaRevisionAttribute = "googclient_schemarevisionid"
	SchemaEncodingAttribute = "googclient_schemaencoding"
)

// Schema reads the messages of one Avro or Protobuf definition. It is safe for concurrent use.
type Schema interface {
	// ReadBinary fills an empty tape from one datum in the binary encoding.
	ReadBinary(t *Tape, data []byte) *Error
	// ReadJSON fills an empty tape from an object in the format's JSON encoding.
	ReadJSON(t, object *Tape) *Error
}

// Revisions finds the revisions of a topic's schema. It is safe for concurrent use.
type Revisions interface {
	// Find gives what reads a message that names a revision, or nil if there is nothing. It does not wait.
	Find(m *Message) Schema
}

var (
	errNoSchema = &Error{BadMessage, "binary Avro or Protobuf, but the schema revision that it names is deleted, unusable or not the topic's; " +
		"give that definition as schema: {file: FILE} in the config"}
	errNames = &Error{OverLimit, fmt.Sprintf("more than %d MiB with its schema's field names; split it into several events", MaxExpandedBytes>>20)}
)

// Mismatch is a place where a datum does not fit its schema. The readers of each format fill it as they return.
type Mismatch struct {
	problem string
	limit   *Error
	keys    []string // from the inside out
}

// Misfit says what is wrong with a value, without quoting it.
func Misfit(problem string) *Mismatch { return &Mismatch{problem: problem} }

// Exceeded says that a datum is past a limit.
func Exceeded(limit *Error) *Mismatch { return &Mismatch{limit: limit} }

// In adds the schema's name for a field that the value is inside.
func (m *Mismatch) In(key []byte) *Mismatch {
	m.keys = append(m.keys, string(key))
	return m
}

// Explain gives the Error for a datum in a format such as "binary Avro", or nil if m is nil.
func (m *Mismatch) Explain(format, typeName string) *Error {
	switch {
	case m == nil:
		return nil
	case m.limit != nil:
		return m.limit
	}
	var where strings.Builder
	for i := range m.keys {
		separator := "."
		if i == 0 {
			separator = " in field "
		}
		where.WriteString(separator + m.keys[len(m.keys)-1-i])
	}
	return &Error{BadMessage, fmt.Sprintf("not valid %s for %.100s: %s%.200s; publish one whole datum to a message, "+
		"encoded with that schema and with nothing before it", format, typeName, m.problem, where.String())}
}
