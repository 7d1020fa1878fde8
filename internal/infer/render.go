package infer

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"nestd/internal/config"
	"nestd/proto/spec"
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

func (d *design) render() []byte {
	name, taken := pipelineName(d.sample.files[0]), nameColumns(d.columns)
	y := &document{}
	y.line(0, "# Written by nestd init from "+count(d.sample.events, "sample event")+". Set project, subscription and table to your own.")
	y.line(0, "project: my-project")
	y.line(0, "state: ${NESTD_STATE:-/var/lib/nestd}  # a directory on a persistent disk, or none")
	y.line(0, "\npipelines:")
	if slices.Contains(config.Keys(), name) {
		name += "_events"
	}
	y.line(1, quote(name)+":")
	y.line(2, "subscription: "+quote(strings.ReplaceAll(name, "_", "-")))
	y.line(2, "table: analytics."+name)
	d.renderTime(y)
	if taken["day"] {
		y.line(2, "day: "+taken.claim("event_day")+"  # the partition column; the events have a field named day")
	}
	d.renderID(y)
	if len(d.nulls) > 0 {
		y.section("These strings stand among typed values. They mean NULL in every field;", "to keep one, remove it and make its columns STRING.")
		y.line(2, "nulls: "+list(d.nulls))
	}
	y.section("The entity: a row holds one day of its events.", d.keyNote)
	if d.keyHint != "" {
		y.line(2, "# "+d.keyHint)
	}
	if len(d.key) > 0 {
		y.line(2, "key:")
		y.columns(3, d.key)
	}
	if len(d.latest) > 0 {
		y.section("Constant within each row of the sample, so stored once. Only a row's newest value is kept:",
			"if one can change during a day, move its line to the array's fields.")
		y.line(2, "latest:")
		y.columns(3, d.latest)
	}
	y.section("An element for each event. Fields that have no column here are kept in its _extra.")
	y.line(2, "arrays:")
	y.line(3, taken.claim("events")+":")
	y.line(4, "fields:")
	elements := slices.DeleteFunc(slices.Clone(d.columns), func(c *column) bool {
		return slices.Contains(d.key, c) || slices.Contains(d.latest, c)
	})
	y.columns(5, elements)
	if len(elements) == 0 {
		y.line(5, taken.claim("message_id")+`: {type: STRING, from: "@message_id"}  # an array needs a column`)
	}
	return y.Bytes()
}

func (d *design) renderTime(y *document) {
	if d.time == nil {
		y.section("Events are timed by their messages. If they have a time of their own, name its field here.")
		y.line(2, "time: "+quote(string(spec.PublishTime)))
	} else {
		y.section("The event's time picks its day. Name another field with --time.")
		parts, comment := []string{"from: " + path(d.time.path)}, ""
		if format := d.time.spec.Format; format != "" {
			parts = append(parts, "format: "+quote(format))
		}
		if d.missing(d.time) > 0 {
			parts = append(parts, "also: "+list([]string{string(spec.PublishTime)}))
			comment = "  # some events have no time; without also, they are dead letters"
		}
		if len(parts) == 1 && !strings.HasPrefix(path(d.time.path), "[") {
			y.line(2, "time: "+path(d.time.path))
		} else {
			y.line(2, "time: {"+strings.Join(parts, ", ")+"}"+comment)
		}
	}
	y.line(2, "timezone: UTC  # days end in this zone, and times without a zone are read in it")
}

func (d *design) renderID(y *document) {
	if d.id == nil {
		y.section("No field is a unique id of the event, so identical events stay separate, and only Pub/Sub's",
			"redeliveries are dropped. If there is one, add id: FIELD to drop repeated publishes too.")
		return
	}
	why := "Unique in the sample."
	if d.ID != "" {
		why = "As given by --id."
	}
	y.section(why+" An event that repeats an id is dropped, or is a dead letter if it differs.",
		"Remove this line to tell events apart by their messages.")
	id := path(d.id.path)
	if strings.HasPrefix(id, "[") {
		id = "[" + id + "]" // a bare list would be an id of several paths
	}
	y.line(2, "id: "+id)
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
		if c.spec.Format != "" {
			options = append(options, "format: "+quote(c.spec.Format))
		}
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
	if strings.HasPrefix(keys[0], "@") || slices.ContainsFunc(keys, func(key string) bool { return key == "" || strings.Contains(key, ".") }) {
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
