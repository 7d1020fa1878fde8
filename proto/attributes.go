package proto

import (
	"maps"
	"slices"
	"strings"

	"nestd/proto/decode"
	"nestd/proto/spec"
)

// schemaAttributes starts the names of the attributes in which Pub/Sub says how a message is encoded.
const schemaAttributes = "googclient_schema"

// attributeKeeper decides which of a message's attributes go into its records and dead letters.
type attributeKeeper struct {
	names    []string // those that the config reads
	all      bool     // an expression may read any
	repeated int      // bytes of attributes in the dead letters of the message at hand
}

func newAttributeKeeper(l *Layout) *attributeKeeper {
	k := &attributeKeeper{}
	for _, path := range pathsOf(l.readers()) {
		if path.Meta == spec.Attribute && !slices.Contains(k.names, path.Keys[0]) {
			k.names = append(k.names, path.Keys[0])
		}
	}
	for _, p := range l.programs {
		k.all = k.all || p.ReadsAttributes
	}
	return k
}

// appendRead appends to an origin the attributes that a replay needs to give the same record.
func (k *attributeKeeper) appendRead(origin []byte, m *Message) []byte {
	if k.all {
		for name, text := range m.Attributes {
			origin = appendAttribute(origin, name, text)
		}
		return origin
	}
	for _, name := range k.names {
		if text, ok := m.Attribute(name); ok {
			origin = appendAttribute(origin, name, text)
		}
	}
	return origin
}

// forLetter gives the attributes for another dead letter of the message at hand. Each letter repeats them,
// so past a limit a letter keeps only those that a replay needs.
func (k *attributeKeeper) forLetter(attributes map[string]string) map[string]string {
	const maxRepeated = 16 << 20
	if k.repeated <= maxRepeated || k.all {
		for name, text := range attributes {
			k.repeated += len(name) + len(text)
		}
		return attributes
	}
	needed := maps.Clone(attributes)
	maps.DeleteFunc(needed, func(name, _ string) bool {
		read := slices.ContainsFunc(k.names, func(read string) bool { return strings.EqualFold(read, name) })
		return !read && name != decode.DecodedAttribute && name != HashedAttribute && !strings.HasPrefix(name, schemaAttributes)
	})
	return needed
}
