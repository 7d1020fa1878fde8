package infer

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	plainName   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
	notInName   = regexp.MustCompile(`[^\pL\pN\pM]+`)
	latinAccent = regexp.MustCompile(`([A-Za-z])\pM+`)
	afterName   = regexp.MustCompile(`[^a-z]*(\..*)?$`)
)

// namespace hands out column names that differ in more than letter case.
type namespace map[string]bool

func (taken namespace) claim(name string) string {
	free := name
	for i := 2; taken[strings.ToLower(free)]; i++ {
		free = name + "_" + strconv.Itoa(i)
	}
	taken[strings.ToLower(free)] = true
	return free
}

// nameColumns lets fields that have a legal name keep it, and then names the others.
// The _flat view calls a column by its field where it can, so the others avoid every field's name too.
func nameColumns(columns []*column) namespace {
	taken := namespace{}
	for _, c := range columns {
		if name := columnName(c.path); len(c.path) == 1 && name == c.path[0] && !taken[strings.ToLower(name)] {
			c.name = taken.claim(name)
		}
	}
	owners := map[string]int{}
	for _, c := range columns {
		owners[strings.ToLower(c.flatName())]++
	}
	for _, c := range columns {
		if c.name == "" {
			c.name = taken.claim(columnName(c.path))
		}
		for owners[strings.ToLower(c.name)] > 0 && !strings.EqualFold(c.name, c.flatName()) {
			c.name = taken.claim(columnName(c.path))
		}
		nameColumns(c.fields)
	}
	for name := range owners {
		taken[name] = true
	}
	return taken
}

// flatName is the top-level name that the _flat view would like to give the column's field.
func (c *column) flatName() string {
	if c.isAttribute() {
		return c.path[1]
	}
	return c.path[0]
}

func columnName(path []string) string {
	const longest = 120 // leaves room for prefixes and suffixes in BigQuery's 300
	name := strings.TrimPrefix(strings.Join(path, "_"), attributesKey+"_")
	if !plainName.MatchString(name) {
		name = norm.NFC.String(latinAccent.ReplaceAllString(norm.NFD.String(name), "$1"))
		name = strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "_"), "_")
	}
	if name == "" || strings.ContainsAny(name[:1], digits) {
		name = strings.TrimSuffix("field_"+name, "_")
	}
	runes := []rune(name)
	return string(runes[:min(len(runes), longest)])
}

// pipelineName makes a name for the pipeline, subscription and table out of the sample's.
func pipelineName(file string) string {
	name := columnName([]string{afterName.ReplaceAllString(strings.ToLower(filepath.Base(file)), "")})
	if !plainName.MatchString(name) || len(name) < 3 || len(name) > 60 || name == "stdin" || strings.HasPrefix(name, "goog") || strings.HasPrefix(name, "field") {
		return "events"
	}
	return name
}
