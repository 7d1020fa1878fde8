package config

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// BigQuery's limits on a schema.
const (
	maxNameLength = 300
	maxDepth      = 15
	maxColumns    = 10000
)

// columnLoader reads how values are taken from an event: columns, the time and conditions.
type columnLoader struct {
	*nodeReader
	expressions *expressionChecker
}

// scope is the table's top level, or the inside of one STRUCT.
type scope struct {
	names     map[string]string // what holds each name, by lower-case name
	depth     int               // 1 at the top
	inObject  bool              // paths start at an object within the event
	inLatest  bool              // the columns are leaves of latest, or STRUCTs of such
	clearable bool              // an enclosing STRUCT is
	columns   *int              // in the whole table
}

func (s scope) inner() scope {
	s.names = map[string]string{}
	s.depth++
	return s
}

var notInName = regexp.MustCompile(`[^\pL\pN\pM\p{Pc}\p{Pd} &%=+:'<>#|]`)

// declare takes the name in n for a column of the scope.
func (l *columnLoader) declare(n *yaml.Node, in scope) string {
	name := n.Value
	const rename = "rename the column, and read the event's field with from"
	switch holder := in.names[strings.ToLower(name)]; {
	case strings.TrimSpace(name) == "":
		l.fail(n, "a column has no name; give it one")
	case name[0] == '_':
		l.fail(n, "column %s starts with _, which nestd keeps for its own columns; %s", quote(name), rename)
	case notInName.MatchString(name):
		l.fail(n, "column %s has %s in it, which BigQuery refuses; %s", quote(name), quote(notInName.FindString(name)), rename)
	case utf8.RuneCountInString(name) > maxNameLength:
		l.fail(n, "column %s is over BigQuery's 300 characters; %s", quote(name), rename)
	case holder != "":
		l.fail(n, "column %s has the name of %s, and BigQuery ignores letter case; rename one", quote(name), holder)
	}
	in.names[strings.ToLower(name)] = quote(name) + " on line " + strconv.Itoa(n.Line)
	*in.columns++
	if *in.columns == maxColumns+1 {
		l.fail(n, "the table has over 10,000 columns, BigQuery's limit; keep rare fields in a JSON column, or leave them to _extra")
	}
	return name
}

const columnsAndTypes = "columns and their types, such as fare: FLOAT64"

func (l *columnLoader) key(n *yaml.Node, top scope) (fields []*spec.Field) {
	entries := l.entries(n, columnsAndTypes)
	for _, e := range entries {
		before := l.count
		f := l.field(e, entries, top)
		switch {
		case l.count > before:
		case f.Fields != nil || f.Repeated:
			l.fail(e.key, "key column %s is not a single value; give each part of the entity a column of its own, with from", quote(f.Name))
		case !f.Type.Groupable():
			l.fail(e.value, "key column %s cannot be %s, which has no exact equality to group by; use STRING, INT64 or NUMERIC", quote(f.Name), f.Type.String())
		}
		fields = append(fields, f)
	}
	return fields
}

// members reads the fields of a STRUCT.
func (l *columnLoader) members(n *yaml.Node, in scope) []*spec.Field {
	if in.depth > maxDepth {
		l.fail(n, "these columns are nested deeper than BigQuery's 15 levels; flatten them with dotted paths, or use a JSON column")
		return nil
	}
	if isEmpty(n) {
		l.fail(n, "fields is empty; add %s", columnsAndTypes)
	}
	return l.fields(n, in)
}

func (l *columnLoader) fields(n *yaml.Node, in scope) (fields []*spec.Field) {
	entries := l.entries(n, columnsAndTypes)
	for _, e := range entries {
		fields = append(fields, l.field(e, entries, in))
	}
	return fields
}

func (l *columnLoader) field(e entry, beside []entry, in scope) *spec.Field {
	f := &spec.Field{Name: l.declare(e.key, in)}
	s := section{node: e.value, values: map[string]*yaml.Node{"type": e.value}}
	if e.value.Kind == yaml.MappingNode {
		s = l.section(e.value, columnSection)
	}
	f.Description = l.description(s.values["description"])
	if s.values["fields"] != nil {
		l.structField(f, s, in)
		return f
	}
	if n := l.need(s, "type", "type: STRING or another type, or fields for a STRUCT"); n != nil {
		f.Type, f.Repeated = l.columnType(n)
	}
	isArray := f.Repeated
	f.Repeated = l.boolean(s.values["repeated"], isArray)
	if isArray && !f.Repeated {
		l.fail(s.values["repeated"], "an ARRAY is repeated; remove repeated, or the ARRAY<>")
	}
	f.Required = l.boolean(s.values["required"], false)
	f.PolicyTags = l.policyTags(s.values["policy_tags"])
	f.Clearable = l.clearable(s, in.clearable && !f.Required && s.values["expr"] == nil, in)
	if f.Clearable && f.Required {
		l.fail(s.values["clearable"], "a required column is never null, so nothing would clear it; remove one of the two")
	}
	if s.values["expr"] != nil {
		l.computed(f, s)
	} else {
		l.expressions.checkFrom(f.Name, s.values["from"], beside)
		l.source(f, s, in)
	}
	return f
}

func (l *columnLoader) clearable(s section, inherited bool, in scope) bool {
	clearable := l.boolean(s.values["clearable"], inherited)
	if clearable && !in.inLatest {
		l.fail(s.values["clearable"], "only a latest column has an earlier value to clear; remove clearable")
	}
	return clearable && in.inLatest
}

func (l *columnLoader) computed(f *spec.Field, s section) {
	f.Expr = l.text(s.values["expr"])
	l.expressions.nodes[&f.Expr] = s.values["expr"]
	for _, key := range []string{"from", "also", "clearable"} {
		if n := s.values[key]; n != nil {
			l.fail(n, "a column with expr is computed, so it takes no %s; remove one of the two", key)
		}
	}
	if f.Repeated {
		l.fail(s.values["expr"], "an expression gives a single value, not an ARRAY; make the column JSON, which can hold a list")
	}
	l.spelling(f, s)
}

func (l *nodeReader) description(n *yaml.Node) string {
	const maxLength = 1024
	if n == nil {
		return ""
	}
	text := strings.TrimSpace(l.text(n))
	if utf8.RuneCountInString(text) > maxLength {
		l.fail(n, "the description is over BigQuery's 1,024 characters; shorten it")
	}
	return text
}

var policyTagName = regexp.MustCompile(`^projects/[^/]+/locations/[^/]+/taxonomies/[^/]+/policyTags/[^/]+$`)

func (l *columnLoader) policyTags(n *yaml.Node) (tags []string) {
	for i, item := range items(n) {
		tag := l.text(item)
		if i > 0 {
			l.fail(item, "BigQuery allows one policy tag on a column; keep the strictest")
		} else if !policyTagName.MatchString(tag) {
			l.fail(item, "%s is not a policy tag; write its full name, projects/P/locations/L/taxonomies/T/policyTags/ID", quote(tag))
		}
		tags = append(tags, tag)
	}
	return tags
}

func (l *columnLoader) structField(f *spec.Field, s section, in scope) {
	for _, key := range []string{"type", "also", "format", "unit", "required", "currency", "expr", "policy_tags"} {
		if n := s.values[key]; n != nil {
			l.fail(n, "a column with fields is a STRUCT, which takes no %s; remove it, or move it to one of the fields", key)
		}
	}
	f.Repeated = l.boolean(s.values["repeated"], false)
	if n := s.values["from"]; n != nil {
		f.From = []spec.Path{l.path(n)}
		if f.From[0].Meta != "" {
			l.fail(n, "%s is a single value, not an object; remove this from, and give it to one of the fields", string(f.From[0].Meta))
		}
	} else if f.Repeated {
		f.From = []spec.Path{{Keys: []string{f.Name}}}
	}
	clearable := l.clearable(s, in.clearable, in)
	f.Clearable = clearable && f.Repeated // a list is one leaf
	in = in.inner()
	in.clearable = clearable && !f.Repeated
	in.inObject = in.inObject || f.From != nil
	in.inLatest = in.inLatest && !f.Repeated
	f.Fields = l.members(s.values["fields"], in)
}

// source reads where a scalar's values come from and how they are spelled.
func (l *columnLoader) source(f *spec.Field, s section, in scope) {
	from := items(s.values["also"])
	if n := s.values["from"]; n != nil {
		from = append([]*yaml.Node{n}, from...)
	} else {
		f.From = []spec.Path{{Keys: []string{f.Name}}}
	}
	for _, n := range from {
		p := l.path(n)
		switch {
		case p.Meta == "":
		case in.inObject:
			l.fail(n, "%s cannot be read inside a STRUCT whose paths start at an object of the event; move the column out of it", string(p.Meta))
		case f.Repeated:
			l.fail(n, "%s is a single value; give the column a type that is not an ARRAY", string(p.Meta))
		}
		f.From = append(f.From, p)
	}
	l.spelling(f, s)
}

func (l *columnLoader) spelling(f *spec.Field, s section) {
	if n := s.values["format"]; n != nil {
		f.Format = l.text(n)
		l.checkSpec(n, f)
	}
	if n := s.values["unit"]; n != nil {
		f.Unit = l.text(n)
		l.checkSpec(n, f)
	}
	if n := s.values["currency"]; n != nil {
		f.Currency = l.text(n)
		l.checkSpec(n, f)
	}
}

func (l *columnLoader) checkSpec(n *yaml.Node, f *spec.Field) {
	if len(f.From) == 1 && f.From[0].Meta == spec.PublishTime {
		l.fail(n, "@publish_time is already a time; remove the format or unit")
	} else if f.Type != 0 {
		l.check(n, f.Spelling(nil).Check())
	}
}

var arrayType = regexp.MustCompile(`(?i)^ARRAY\s*<\s*(.*?)\s*>$`)

func (l *columnLoader) columnType(n *yaml.Node) (t value.Type, repeated bool) {
	if isNull(n) || n.Kind != yaml.ScalarNode {
		l.fail(n, "the column has no type; write one such as STRING, or ARRAY<STRING> for a list")
		return 0, false
	}
	name := n.Value
	if match := arrayType.FindStringSubmatch(name); match != nil {
		name, repeated = match[1], true
	}
	t, ok := value.ParseType(name)
	if ok && t != 0 {
		return t, repeated
	}
	switch base, _, _ := strings.Cut(strings.ToUpper(name), "<"); base {
	case "INTERVAL", "RANGE":
		l.fail(n, "nestd does not write %s columns; use STRING, or a column for each part", base)
	case "STRUCT", "RECORD":
		l.fail(n, "a STRUCT is declared by its fields; write {fields: {name: STRING}}, and add repeated: true for a list of objects")
	case "ARRAY":
		l.fail(n, "an ARRAY holds one scalar type, and no other ARRAY; write ARRAY<STRING> or the like, or JSON for nested lists")
	default:
		l.fail(n, "unknown type %s; %s", quote(name), choose(name, typeNames()))
	}
	return 0, repeated
}

func typeNames() (names []string) {
	for t := value.String; t <= value.JSON; t++ {
		names = append(names, t.String())
	}
	return names
}
