// Package schema compiles Avro and Protobuf definitions into readers of their messages.
package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"nestd/proto/decode"
	"nestd/proto/decode/avro"
	"nestd/proto/decode/protobuf"
	"nestd/proto/spec"
)

// Compiled reads the messages of a definition, and describes their fields as columns.
type Compiled interface {
	decode.Schema
	Fields() []*spec.Field
}

// Compile prepares a definition. It reads no file.
func Compile(definition *spec.Schema) (Compiled, error) {
	if isProtobuf(definition.File) {
		message, err := Descriptor(definition)
		if err != nil {
			return nil, err
		}
		return protobuf.New(message), nil
	}
	if definition.Message != "" {
		return nil, errors.New("message is for Protobuf, and an Avro file has one schema; remove it")
	}
	s, err := avro.Parse(definition.Files[definition.File])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", definition.File, err)
	}
	return s, nil
}

func isProtobuf(file string) bool { return strings.EqualFold(filepath.Ext(file), ".proto") }

// Descriptor gives the message type of a Protobuf definition.
func Descriptor(definition *spec.Schema) (protoreflect.MessageDescriptor, error) {
	file, err := compileProto(definition.File, protocompile.SourceAccessorFromMap(definition.Files))
	if err != nil {
		return nil, err
	}
	return findMessage(file, definition.Message)
}

// DescriptorFromSet gives a message type of a compiled FileDescriptorSet.
func DescriptorFromSet(compiled []byte, message string) (protoreflect.MessageDescriptor, error) {
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(compiled, &set); err != nil {
		return nil, fmt.Errorf("not a FileDescriptorSet: %w", err)
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, fmt.Errorf("not a whole FileDescriptorSet: %w", err)
	}
	for _, full := range []bool{true, false} {
		for file := range files.RangeFiles {
			if found, err := findMessage(file, message); err == nil && (!full || string(found.FullName()) == message) {
				return found, nil
			}
		}
	}
	return nil, fmt.Errorf("the FileDescriptorSet has no message %.100q", message)
}

func compileProto(name string, open func(string) (io.ReadCloser, error)) (protoreflect.FileDescriptor, error) {
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: open}),
		MaxParallelism: 1,
	}
	files, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, fmt.Errorf("not a valid Protobuf definition: %w", err)
	}
	return files[0], nil
}

// findMessage takes a name with or without its package. With no name, the file must have one top-level message.
func findMessage(file protoreflect.FileDescriptor, name string) (protoreflect.MessageDescriptor, error) {
	top := file.Messages()
	if name == "" && top.Len() == 1 {
		return top.Get(0), nil
	}
	local := strings.TrimPrefix(strings.TrimPrefix(name, "."), string(file.Package())+".")
	var found protoreflect.MessageDescriptor
	scope := top
	for part := range strings.SplitSeq(local, ".") {
		found = scope.ByName(protoreflect.Name(part))
		if found == nil {
			break
		}
		scope = found.Messages()
	}
	if found != nil {
		return found, nil
	}
	var names []string
	for i := range min(top.Len(), 20) {
		names = append(names, string(top.Get(i).Name()))
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s defines no message; give the file that defines the event", file.Path())
	case name == "":
		return nil, fmt.Errorf("%s defines several messages; name the one that is published: %s", file.Path(), strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("%s has no message %.100q; name one of %s", file.Path(), name, strings.Join(names, ", "))
}

// ReadFile reads a .proto file and its imports, or an Avro schema, and checks that the definition compiles.
// An import is looked for in the file's folder, and then in each folder above that.
func ReadFile(path, message string) (*spec.Schema, error) {
	definition := &spec.Schema{File: filepath.Base(path), Message: message, Files: map[string]string{}}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	definition.Files[definition.File] = text
	if isProtobuf(path) {
		if err := readImports(definition, filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	if _, err := Compile(definition); err != nil {
		return nil, err
	}
	return definition, nil
}

func readImports(definition *spec.Schema, folder string) error {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	_, err = compileProto(definition.File, func(name string) (_ io.ReadCloser, err error) {
		text, ok := definition.Files[name]
		if !ok {
			if text, err = readImport(folder, name); err != nil {
				return nil, err
			}
			definition.Files[name] = text
		}
		return io.NopCloser(strings.NewReader(text)), nil
	})
	return err
}

func readImport(folder, name string) (string, error) {
	for ; filepath.IsLocal(name); folder = filepath.Dir(folder) {
		if text, err := readText(filepath.Join(folder, name)); !errors.Is(err, fs.ErrNotExist) {
			return text, err
		}
		if folder == filepath.Dir(folder) {
			break
		}
	}
	return "", fmt.Errorf("cannot find the import %.200q; put it in the folder of the .proto file, or in one above that", name)
}

func readText(path string) (string, error) {
	const maxBytes = 4 << 20
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(text) > maxBytes {
		return "", fmt.Errorf("%s is over 4 MiB; check that this is the right file", path)
	}
	return string(text), err
}
