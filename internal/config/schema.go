package config

import (
	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

func (l *loader) schema(n *yaml.Node) *spec.Schema {
	if n == nil {
		return nil
	}
	s := l.section(n, schemaSection)
	file := l.need(s, "file", "file: with the path of a .proto or .avsc file")
	if file == nil {
		return nil
	}
	schema := &spec.Schema{File: l.text(file)}
	schema.Files = map[string]string{schema.File: string(l.namedFile(file, schema.File))}
	if n := s.values["message"]; n != nil {
		schema.Message = l.text(n)
	}
	return schema
}
