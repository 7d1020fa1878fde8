package proto

import (
	"fmt"
	"regexp"
	"slices"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Entity is the text of each key column's value, in the columns' order, spelled as the table shows it. nil is NULL.
type Entity []*string

// EntityKey gives the key columns of an entity, as Mapper.Key does for its events.
func (l *Layout) EntityKey(entity Entity) (key []byte, _ error) {
	if len(entity) != len(l.Key) {
		return nil, fmt.Errorf("an entity has %d values, and the key %d columns", len(entity), len(l.Key))
	}
	for i, c := range l.Key {
		if entity[i] == nil {
			continue
		}
		token := value.Token{Kind: value.KindString, Text: []byte(*entity[i])}
		wire, err := value.NewParser(value.Spec{Type: c.Type, Zone: l.Zone}).Append(nil, token)
		if err != nil {
			return nil, fmt.Errorf("%s is not a valid %s: %w", c.Name, c.Type, err)
		}
		key = c.appendWire(key, wire)
	}
	return key, nil
}

var hashText = regexp.MustCompile(`^[0-9a-f]{64}$`)

// HashEntities gives the entities as the table has them: with the values of hashed columns hashed.
// A value that looks like a hash may be one already, so its entity is given both ways.
func (l *Layout) HashEntities(entities []Entity) []Entity {
	privacy := newPrivacy(l)
	for i, c := range l.Key {
		if privacy.hash == nil || !slices.ContainsFunc(c.Field.From, func(from spec.Path) bool { return slices.ContainsFunc(privacy.hash.Paths, from.Under) }) {
			continue
		}
		var next []Entity
		for _, entity := range entities {
			if entity[i] == nil || hashText.MatchString(*entity[i]) {
				next = append(next, entity)
			}
			if entity[i] != nil {
				hashed := slices.Clone(entity)
				hashed[i] = new(string(privacy.appendHash(nil, []byte(*entity[i]))))
				next = append(next, hashed)
			}
		}
		entities = next
	}
	return entities
}
