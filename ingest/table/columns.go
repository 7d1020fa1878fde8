package table

import (
	"fmt"
	"slices"
	"strings"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/ingest/fault"
	"nestd/proto/value"
)

// merger fits a table's columns to those that the config wants.
type merger struct {
	keepTags bool // a column's own policy tags are never replaced
}

// merge adds to a table's columns those that it lacks, at every depth, and gives them the wanted
// descriptions and policy tags. It changes have in place. prefix is the path of the columns' parent.
func (m merger) merge(have, want []*bq.TableFieldSchema, prefix string) (merged []*bq.TableFieldSchema, changed bool, err error) {
	unfilled := make(map[string]*bq.TableFieldSchema, len(have))
	for _, h := range have {
		unfilled[strings.ToLower(h.Name)] = h
	}
	for _, w := range want {
		name := strings.ToLower(w.Name)
		h := unfilled[name]
		if h == nil {
			have, changed = append(have, w), true
			continue
		}
		delete(unfilled, name)
		if typeName(h) != typeName(w) {
			return nil, false, fault.Mismatch(fmt.Sprintf("column %s is %s, but the config makes it %s; nestd retypes nothing, "+
				"so correct the config, or name another column or table", prefix+h.Name, typeName(h), typeName(w)))
		}
		var fieldsChanged bool
		h.Fields, fieldsChanged, err = m.merge(h.Fields, w.Fields, prefix+h.Name+".")
		if err != nil {
			return nil, false, err
		}
		annotated := m.annotate(h, w)
		changed = changed || fieldsChanged || annotated
	}
	for _, h := range have {
		if unfilled[strings.ToLower(h.Name)] != nil && h.Mode == "REQUIRED" && h.DefaultValueExpression == "" {
			return nil, false, fault.Mismatch(fmt.Sprintf("column %s is REQUIRED, but the config does not fill it; "+
				"add it to the config, or make it NULLABLE", prefix+h.Name))
		}
	}
	return have, changed, nil
}

// annotate copies the description and the policy tags that want has. Where it has none, the column keeps its own,
// so that deleting a line of the config never exposes a column.
func (m merger) annotate(column, want *bq.TableFieldSchema) (changed bool) {
	if want.Description != "" && column.Description != want.Description {
		column.Description, changed = want.Description, true
	}
	have, tags := policyTags(column), policyTags(want)
	if len(tags) > 0 && (len(have) == 0 || !m.keepTags && !slices.Equal(have, tags)) {
		column.PolicyTags, changed = want.PolicyTags, true
	}
	return changed
}

func policyTags(column *bq.TableFieldSchema) []string {
	if column.PolicyTags == nil {
		return nil
	}
	return column.PolicyTags.Names
}

// typeName spells a column's type as GoogleSQL does, whichever spelling the API used.
func typeName(f *bq.TableFieldSchema) string {
	name := f.Type
	if t, scalar := value.ParseType(name); scalar {
		name = t.String()
	} else if name == "RECORD" {
		name = "STRUCT"
	}
	if f.Mode == "REPEATED" {
		return "ARRAY<" + name + ">"
	}
	return name
}
