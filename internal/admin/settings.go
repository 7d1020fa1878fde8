package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"nestd/internal/config"
	"nestd/proto/spec"
)

// setting is a key of the config in force, with its default filled in.
type setting struct{ Key, Value string }

func settingsOf(p *spec.Pipeline) []setting {
	w, keep := p.Window, "never"
	if p.Partition.Expire > 0 {
		keep = config.FormatDuration(p.Partition.Expire)
	}
	window := fmt.Sprintf("grace %s, max_age %s, max_bytes %s, remember %s", config.FormatDuration(w.Grace), config.FormatDuration(w.MaxAge), humanize.IBytes(uint64(w.MaxBytes)), config.FormatDuration(w.Remember))
	if w.Idle > 0 {
		window += ", idle " + config.FormatDuration(w.Idle)
	}
	if w.MaxEvents > 0 {
		window += fmt.Sprint(", max_events ", w.MaxEvents)
	}
	all := []setting{
		{"subscription", p.Subscription}, {"table", p.Table.String()}, {"window", window},
		{"id", cmp.Or(paths(p.ID), "the message id and the position in it")},
		{"events", strings.Join(p.Events, ".")}, {"time", paths(p.Time.From)}, {"order", paths(p.Order)}, {"timezone", p.Zone}, {"day", p.Day},
	}
	if p.Hash != nil {
		all = append(all, setting{"hash", paths(p.Hash.Paths)})
	}
	all = append(appendArray(all, "", p.Root()),
		setting{"ignore", paths(p.Ignore)}, setting{"skip", match(p.Skip)}, setting{"nulls", strings.Join(p.Nulls, ", ")},
		setting{"cluster_by", strings.Join(p.ClusterBy, ", ")},
		setting{"partition", fmt.Sprintf("require_filter %t, expire %s", p.Partition.RequireFilter, keep)})
	if p.Summary != nil {
		all = append(all, setting{"summary", "by " + strings.Join(append([]string{p.Day}, p.Summary.By...), ", ")})
	}
	for i := range all {
		all[i] = setting{p.Redact(all[i].Key), p.Redact(all[i].Value)}
	}
	return slices.DeleteFunc(all, func(s setting) bool { return s.Value == "" })
}

// appendArray adds the settings of an array, a group or the row itself, with their keys under prefix.
func appendArray(all []setting, prefix string, a *spec.Array) []setting {
	all = append(all, setting{prefix + "when", match(a.When)}, setting{prefix + "key", columns(a.Key)},
		setting{prefix + "latest", columns(a.Latest)}, setting{prefix + "fields", columns(a.Fields)})
	if a.Gap > 0 {
		all = append(all, setting{prefix + "gap", config.FormatDuration(a.Gap)})
	}
	for _, inner := range a.Arrays {
		all = appendArray(all, prefix+"arrays."+inner.Name+".", inner)
	}
	return append(all, setting{prefix + "rollups", list(a.Rollups, func(r spec.Rollup) string {
		return fmt.Sprintf("%s = %s(%s)", r.Name, r.Op, strings.Join(r.Of, "."))
	})})
}

func columns(fields []*spec.Field) string { return list(fields, column) }

func column(f *spec.Field) string {
	kind := "STRUCT<" + columns(f.Fields) + ">"
	if f.Fields == nil {
		kind = f.Type.String()
	}
	if f.Repeated {
		kind = "ARRAY<" + kind + ">"
	}
	if from := paths(f.From); from != "" && from != f.Name {
		kind += " (from " + from + ")"
	}
	if f.Expr != "" {
		kind += " = " + f.Expr
	}
	return f.Name + " " + kind
}

func paths(all []spec.Path) string { return list(all, spec.Path.String) }

func match(m spec.Match) string {
	if m.Otherwise() {
		return "otherwise"
	} else if m.Expr() != "" {
		return m.Expr()
	}
	return list(m, func(c spec.Condition) string { return c.Path.String() + " is " + strings.Join(c.Values, " or ") })
}

func list[Item spec.Path | spec.Condition | spec.Rollup | *spec.Field](items []Item, text func(Item) string) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, text(item))
	}
	return strings.Join(texts, ", ")
}
