package forget

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"nestd/internal/files"
	"nestd/proto"
)

// ParseEntity reads one entity from arguments of the form COLUMN=VALUE, one for each key column.
func ParseEntity(layout *proto.Layout, arguments []string) (proto.Entity, error) {
	values := map[string]*string{}
	for _, argument := range arguments {
		name, text, ok := strings.Cut(argument, "=")
		name = strings.ToLower(name)
		switch {
		case !ok || !slices.Contains(layout.Key, layout.Row.Child(name)):
			return nil, fmt.Errorf("%q is not COLUMN=VALUE for a key column; the key is %s", argument, keyNames(layout))
		case values[name] != nil:
			return nil, fmt.Errorf("%s is given twice; put several entities in a file, and give it with --file", name)
		}
		values[name] = &text
	}
	return newEntity(layout, values)
}

// ReadEntities reads an entity from each record of JSON or CSV files. Fields that are not key columns are ignored.
func ReadEntities(layout *proto.Layout, patterns []string, options files.Options) (entities []proto.Entity, _ error) {
	reader, err := files.Open(patterns, options)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF) && len(entities) == 0:
			return nil, fmt.Errorf("%s names no entity; a CSV file starts with a line that names the columns", strings.Join(patterns, ", "))
		case errors.Is(err, io.EOF):
			return entities, nil
		case err != nil:
			return nil, err
		case record.Err != nil:
			return nil, record.Err
		}
		entity, err := decodeEntity(layout, record.Data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", record.Where(), err)
		}
		entities = append(entities, entity)
	}
}

func decodeEntity(layout *proto.Layout, object []byte) (proto.Entity, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	values := map[string]*string{}
	for name, raw := range fields {
		if !slices.Contains(layout.Key, layout.Row.Child(name)) {
			continue
		}
		if _, twice := values[strings.ToLower(name)]; twice || raw[0] == '{' || raw[0] == '[' {
			return nil, fmt.Errorf("%s must have a single value", name)
		}
		values[strings.ToLower(name)] = scalarText(raw)
	}
	return newEntity(layout, values)
}

// scalarText is a JSON string's content, nil for null, and any other scalar as it is written.
func scalarText(raw []byte) (text *string) {
	if json.Unmarshal(raw, &text) != nil {
		return new(string(raw))
	}
	return text
}

// newEntity takes values by their columns' names in lower case. It wants all of the key, so that a slip cannot erase more.
func newEntity(layout *proto.Layout, values map[string]*string) (entity proto.Entity, _ error) {
	for _, c := range layout.Key {
		text, given := values[strings.ToLower(c.Name)]
		if !given {
			return nil, fmt.Errorf("no value for %s; an entity has one for each of %s, and NULL is null in a JSON file", c.Name, keyNames(layout))
		} else if text != nil && !utf8.ValidString(*text) {
			return nil, fmt.Errorf("the value of %s is not UTF-8", c.Name)
		}
		entity = append(entity, text)
	}
	_, err := layout.EntityKey(entity)
	return entity, err
}

func keyNames(layout *proto.Layout) string {
	return strings.Join(proto.ColumnPath(layout.Key).Names(), ", ")
}
