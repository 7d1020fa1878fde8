package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"nestd/ingest/table"
	"nestd/internal/compact"
	"nestd/internal/dbt"
	"nestd/internal/sql"
	"nestd/proto"
	"nestd/proto/spec"
)

var artifacts = []string{"ddl", "schema", "proto", "views", "compact", "convert", "dbt"}

// printArtifact prints a file, or SQL statements, made from the config alone.
func printArtifact(out io.Writer, what string, layouts []*proto.Layout, from string) error {
	switch {
	case !slices.Contains(artifacts, what):
		return fmt.Errorf("cannot print %q; choose ddl, schema, proto, views, compact, convert or dbt", what)
	case from != "" && what != "convert":
		return errors.New("--from goes only with --print convert")
	case len(layouts) > 1 && slices.Contains([]string{"schema", "proto", "convert"}, what):
		return fmt.Errorf("--print %s is for one table, and the config has several pipelines; choose one with --pipeline, such as %s", what, layouts[0].Pipeline.Name)
	case what == "dbt":
		return dbt.WriteSources(out, layouts)
	case what == "schema":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		return encoder.Encode(layouts[0].Row.Schema())
	case what == "proto":
		_, err := io.WriteString(out, layouts[0].Row.ProtoFile())
		return err
	}
	var all []string
	for _, l := range layouts {
		some, err := statements(what, l, from)
		if err != nil {
			return err
		}
		all = append(all, some...)
	}
	_, err := io.WriteString(out, strings.Join(all, ";\n\n")+";\n")
	return err
}

func statements(what string, l *proto.Layout, from string) (texts []string, err error) {
	name := l.Pipeline.Table
	switch what {
	case "ddl":
		return []string{sql.CreateTable(name, table.Definition(l)), sql.CreateTable(name.With(spec.DeadSuffix), table.DeadDefinition(l))}, nil
	case "views":
		views, err := sql.Views(l, sql.Existing{})
		for _, view := range views {
			texts = append(texts, view.Create())
		}
		return texts, err
	case "compact":
		const note = "-- For yesterday. `nestd compact` first checks that the table has no other columns, which this would empty.\n"
		return []string{note + sql.Compact(l, nil, compact.Recent(l, time.Now()).Last.AddDate(0, 0, -1))}, nil
	default:
		flat, err := flatTable(from, name)
		if err != nil {
			return nil, err
		}
		return []string{sql.Convert(l, flat)}, nil
	}
}

// flatTable reads [[project.]dataset.]table, as SQL or bq writes it. What it leaves out is the same as the target's.
func flatTable(text string, target spec.Table) (spec.Table, error) {
	text = strings.Trim(text, "` ")
	if colon := strings.LastIndex(text, ":"); colon >= 0 && strings.Count(text[colon:], ".") == 1 {
		text = text[:colon] + "." + text[colon+1:]
	}
	parts := strings.Split(text, ".")
	if slices.Contains(parts, "") {
		return target, errors.New("--print convert needs the flat table, as --from dataset.table or --from project.dataset.table")
	}
	if len(parts) < 3 {
		parts = append([]string{target.Project, target.Dataset}[:3-len(parts)], parts...)
	}
	last := len(parts) - 1
	flat := spec.Table{Project: strings.Join(parts[:last-1], "."), Dataset: parts[last-1], Name: parts[last]}
	if flat == target {
		return flat, fmt.Errorf("%s is the pipeline's own table; give --from the flat table, and the pipeline a new one", flat)
	}
	return flat, nil
}
