package config

import (
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"nestd/proto/decode/schema"
	"nestd/proto/spec"
)

func (l *pipelineLoader) schema(n *yaml.Node) *spec.Schema {
	if n == nil {
		return nil
	}
	s := l.section(n, schemaSection)
	file := l.need(s, "file", "file: with the path of a .proto or .avsc file")
	if file == nil {
		return nil
	}
	path, message := l.text(file), ""
	if !filepath.IsAbs(path) {
		path = filepath.Join(l.folder, path)
	}
	if n := s.values["message"]; n != nil {
		message = l.text(n)
	}
	definition, err := schema.ReadFile(path, message)
	l.check(file, err)
	return definition
}
