package infer

import (
	"nestd/proto/decode"
	"nestd/proto/decode/schema"
)

// Schema is the Avro or Protobuf definition of the events.
type Schema struct {
	path, message string
	compiled      schema.Compiled
}

// ReadSchema reads a .proto or .avsc file. The message may be empty unless the file defines several.
func ReadSchema(path, message string) (*Schema, error) {
	definition, err := schema.ReadFile(path, message)
	if err != nil {
		return nil, err
	}
	compiled, err := schema.Compile(definition)
	if err != nil {
		return nil, err
	}
	return &Schema{path, message, compiled}, nil
}

// decoder gives what reads the messages, which is nil if s is.
func (s *Schema) decoder() decode.Schema {
	if s == nil {
		return nil
	}
	return s.compiled
}
