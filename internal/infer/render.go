package infer

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// document is YAML being written. Users' text enters it only through quote.
type document struct{ bytes.Buffer }

func (y *document) line(depth int, text string) {
	y.WriteString(strings.Repeat("  ", depth) + text + "\n")
}

// section starts a part of the pipeline with its comment.
func (y *document) section(comments ...string) {
	y.WriteByte('\n')
	for _, comment := range comments {
		y.line(2, "# "+comment)
	}
}

func (p *proposal) render() []byte {
	name, taken := pipelineName(p.source), nameColumns(p.columns)
	origin := count(p.events, "sample event")
	if p.events == 0 {
		origin = "a schema"
	}
	y := &document{}
	y.line(0, "# Written by nestd init from "+origin+". Set project, state, subscription and table to your own.")
	y.line(0, "project: my-project")
	y.line(0, "\n# Open windows wait here. A bucket is the cheapest place that outlasts the machine, and nestd plan prices the others:")
	y.line(0, "# a directory on a persistent disk, or none.")
	y.line(0, "state: ${NESTD_STATE:-gs://my-bucket/nestd}")
	y.line(0, "\npipelines:")
	y.line(1, quote(name)+":")
	y.line(2, "subscription: "+quote(strings.ReplaceAll(name, "_", "-")))
	y.line(2, "table: analytics."+name)
	y.messages(p.options.Schema, p.envelope)
	y.time(p.time, p.time.column != nil && p.missing(p.time.column) > 0)
	y.line(2, "timezone: "+quote(p.options.Zone)+"  # days end in this zone, and times without a zone are read in it")
	if taken["day"] {
		y.line(2, "day: "+taken.claim("event_day")+"  # the partition column; the events have a field named day")
	}
	y.id(p.id)
	if len(p.nulls) > 0 {
		y.section("These strings stand among typed values. They mean NULL in every field;", "to keep one, remove it and make its columns STRING.")
		y.line(2, "nulls: "+list(p.nulls))
	}
	y.personal(p.personal)
	y.key(p.key, p.constants)
	y.arrays(slices.DeleteFunc(slices.Clone(p.columns), func(c *column) bool { return slices.Contains(p.key, c) }), p.group, taken)
	return y.Bytes()
}

func (y *document) messages(schema *Schema, envelope []string) {
	if schema != nil {
		y.section("Reads messages whose topic has no schema. A relative path starts at this file's folder.")
		parts := "file: " + quote(schema.path)
		if schema.message != "" {
			parts += ", message: " + quote(schema.message)
		}
		y.line(2, "schema: {"+parts+"}")
	}
	if envelope != nil {
		y.section("Each object of this list is an event, and inherits the fields around the list. Turn that off with --events none.")
		y.line(2, "events: "+path(envelope))
	}
}

func (y *document) time(t eventTime, sometimesMissing bool) {
	if t.column == nil {
		y.section("Events are timed by their messages. If they have a time of their own, name its field here.")
		y.line(2, "time: "+quote(string(spec.PublishTime)))
		return
	}
	y.section("The event's time picks its day. Name another field with --time.")
	if sometimesMissing {
		y.line(2, `# An event without one is a dead letter. To time it by its message, write {from: …, also: ["@publish_time"]}.`)
	}
	parts := spelling(t.spec)
	if t.clock != nil {
		parts = append(parts, "time_of_day: "+source(t.clock, spelling(t.clock.spec)))
	}
	y.line(2, "time: "+source(t.column, parts))
}

// source writes a column's path, as a mapping if there is more to say.
func source(c *column, more []string) string {
	from := path(c.path)
	if len(more) == 0 && !strings.HasPrefix(from, "[") {
		return from
	}
	return "{" + strings.Join(append([]string{"from: " + from}, more...), ", ") + "}"
}

func spelling(s value.Spec) (options []string) {
	for _, option := range [][2]string{{"format", s.Format}, {"unit", s.Unit}, {"currency", s.Currency}} {
		if option[1] != "" {
			options = append(options, option[0]+": "+quote(option[1]))
		}
	}
	return options
}

func (y *document) id(id *column) {
	if id == nil {
		y.section("No field is a unique id of the event, so identical events stay separate, and only Pub/Sub's",
			"redeliveries are dropped. If there is one, add id: FIELD to drop repeated publishes too.")
		return
	}
	y.section("An event that repeats an id is dropped, or is a dead letter if it differs.",
		"Remove this line to tell events apart by their messages.")
	text := path(id.path)
	if strings.HasPrefix(text, "[") {
		text = "[" + text + "]" // a bare list would be an id of several paths
	}
	y.line(2, "id: "+text)
}

func (y *document) personal(fields []personalField) {
	var paths []string
	for _, f := range fields {
		paths = append(paths, path(f.path))
	}
	if paths != nil {
		y.section("These fields seem to hold email addresses, phone numbers or IP addresses, and are stored as they come.",
			"To store a keyed hash instead, uncomment the next two lines. To store nothing, remove their columns and use ignore.",
			"hash: ["+strings.Join(paths, ", ")+"]", "hash_key: {env: NESTD_HASH_KEY}")
	}
}

func (y *document) key(key, constants []*column) {
	if len(key) == 0 {
		y.section("There is no key, so each day's events share a row. Name an entity, such as a user or a device, with --key.")
	} else {
		y.section("The entity: a row holds one day of its events. Name another with --key.")
		y.line(2, "key:")
		y.columns(3, key)
	}
	if len(constants) > 0 {
		y.section("These never changed within a row of the sample: "+labels(constants)+".",
			"To store one once a row, move its line to key, where a change starts another row.",
			"Under latest it would be stored once too, but a change would replace the earlier value.")
	}
}

func (y *document) arrays(columns []*column, g *group, taken namespace) {
	const perEvent = "An element for each event. Fields that have no column here are kept in its _extra."
	depth := 2
	if g == nil {
		y.section(perEvent)
	} else {
		y.section("An element for each "+g.key[0].name+", with the fields that never changed inside one in the sample.",
			"If one of them does change, that starts another element, so no value is lost.")
		y.line(2, "arrays:")
		y.line(3, taken.claim(g.name)+":")
		y.line(4, "key:")
		y.columns(5, g.key)
		y.line(4, "# "+perEvent)
		depth, columns = 4, slices.DeleteFunc(columns, func(c *column) bool { return slices.Contains(g.key, c) })
	}
	y.line(depth, "arrays:")
	y.line(depth+1, taken.claim("events")+":")
	y.line(depth+2, "fields:")
	y.columns(depth+3, columns)
	if len(columns) == 0 {
		y.line(depth+3, taken.claim("message_id")+`: {type: STRING, from: "@message_id"}  # an array needs a column`)
	}
}

func (y *document) columns(depth int, columns []*column) {
	for _, c := range columns {
		name, from := quote(c.name)+":", "from: "+path(c.path)
		if c.fields != nil {
			y.line(depth, name)
			y.line(depth+1, from)
			y.line(depth+1, "repeated: true")
			y.line(depth+1, "fields:")
			y.columns(depth+2, c.fields)
			continue
		}
		definition := c.spec.Type.String()
		if c.repeated {
			definition = "ARRAY<" + definition + ">"
		}
		var options []string
		if !slices.Equal(c.path, []string{c.name}) {
			options = append(options, from)
		}
		options = append(options, spelling(c.spec)...)
		if options != nil {
			definition = fmt.Sprintf("{type: %s, %s}", definition, strings.Join(options, ", "))
		}
		if c.note != "" {
			definition += "  # " + c.note
		}
		y.line(depth, name+" "+definition)
	}
}

// path writes keys as a dotted path where that cannot be misread, and else as a list.
func path(keys []string) string {
	if keys[0] == attributesKey {
		return quote(string(spec.Attribute) + "." + keys[1])
	}
	special := func(key string) bool { return !plainKey.MatchString(key) }
	if strings.HasPrefix(keys[0], "@") || slices.ContainsFunc(keys, special) {
		return list(keys)
	}
	return quote(strings.Join(keys, "."))
}

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

var (
	plainKey = regexp.MustCompile(`^[\pL\pN_$ ]+$`) // in a dotted path, other keys may pass for several or for an expression
	bareText = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	yamlWord = regexp.MustCompile(`^(?i:null|true|false|yes|no|on|off|y|n)$`)
)

// quote writes text so that neither YAML nor the config's ${VAR} reads anything into it.
// YAML's double quotes know every escape that Go's do.
func quote(text string) string {
	if bareText.MatchString(text) && !yamlWord.MatchString(text) {
		return text
	}
	return strconv.Quote(strings.ReplaceAll(text, "${", "$${"))
}
