package table

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	bq "google.golang.org/api/bigquery/v2"
	"google.golang.org/api/googleapi"

	"nestd/ingest/fault"
	"nestd/proto"
	"nestd/proto/spec"
	"nestd/proto/value"
)

func hasStatus(err error, code int) bool {
	rest, ok := errors.AsType[*googleapi.Error](err)
	return ok && rest.Code == code
}

func reference(name spec.Table) *bq.TableReference {
	return &bq.TableReference{ProjectId: name.Project, DatasetId: name.Dataset, TableId: name.Name}
}

// get returns nil if there is no such table.
func (c *Client) get(ctx context.Context, name spec.Table) (*bq.Table, error) {
	table, err := c.REST.Tables.Get(name.Project, name.Dataset, name.Name).Context(ctx).Do()
	if hasStatus(err, http.StatusNotFound) {
		return nil, nil
	}
	return table, explain(name, "read", err)
}

// Prepare implements ingest.Table. It adds what is missing, and never drops or retypes anything.
func (t *Table) Prepare(ctx context.Context, layout *proto.Layout) (identity string, err error) {
	const races = 5
	var table *bq.Table
	for range races { // replicas may be doing the same
		table, err = t.createOrWiden(ctx, t.define(layout))
		if !hasStatus(err, http.StatusConflict) && !hasStatus(err, http.StatusPreconditionFailed) {
			break
		}
	}
	if err != nil {
		return "", err
	}
	return t.name.String() + "@" + strconv.FormatInt(table.CreationTime, 10), nil
}

func (t *Table) createOrWiden(ctx context.Context, want *bq.Table) (*bq.Table, error) {
	table, err := t.get(ctx, t.name)
	if err != nil {
		return nil, err
	} else if table == nil {
		return t.create(ctx, want)
	}
	if err := t.checkPermission(ctx); err != nil {
		return nil, err
	}
	fields, widened, err := t.fit(table, want)
	if err != nil || !widened {
		return table, err
	}
	patch := t.REST.Tables.Patch(t.name.Project, t.name.Dataset, t.name.Name, &bq.Table{Schema: &bq.TableSchema{Fields: fields}})
	patch.Header().Set("If-Match", table.Etag)
	_, err = patch.Context(ctx).Do()
	return table, explain(t.name, "add columns to", err)
}

func (t *Table) create(ctx context.Context, table *bq.Table) (*bq.Table, error) {
	table.TableReference = reference(t.name)
	insert := func() (*bq.Table, error) {
		return t.REST.Tables.Insert(t.name.Project, t.name.Dataset, table).Context(ctx).Do()
	}
	created, err := insert()
	if hasStatus(err, http.StatusNotFound) {
		dataset := &bq.Dataset{DatasetReference: &bq.DatasetReference{ProjectId: t.name.Project, DatasetId: t.name.Dataset}}
		if _, err = t.REST.Datasets.Insert(t.name.Project, dataset).Context(ctx).Do(); err != nil && !hasStatus(err, http.StatusConflict) {
			return nil, explain(t.name, "create the dataset of", err)
		}
		created, err = insert()
	}
	return created, explain(t.name, "create", err)
}

// checkPermission finds out now, and not when the first window closes, that rows could not be appended.
// If BigQuery does not say, the append will.
func (t *Table) checkPermission(ctx context.Context) error {
	const permission = "bigquery.tables.updateData"
	if t.permitted {
		return nil
	}
	granted, err := t.REST.Tables.TestIamPermissions(t.path(), &bq.TestIamPermissionsRequest{Permissions: []string{permission}}).Context(ctx).Do()
	if t.permitted = err != nil || slices.Contains(granted.Permissions, permission); !t.permitted {
		return explain(t.name, "write to", &googleapi.Error{Code: http.StatusForbidden, Message: permission + " is missing"})
	}
	return nil
}

// Check changes nothing. It returns a fault.Mismatch if the table exists and Prepare could not make it fit.
func (t *Table) Check(ctx context.Context, layout *proto.Layout) (exists bool, err error) {
	table, err := t.get(ctx, t.name)
	if table != nil {
		_, _, err = t.fit(table, t.define(layout))
	}
	return table != nil, err
}

// fit gives the table's columns with those that it lacks.
func (t *Table) fit(table, want *bq.Table) (fields []*bq.TableFieldSchema, widened bool, err error) {
	if table.Type != "" && table.Type != "TABLE" {
		return nil, false, fault.Mismatch(fmt.Sprintf("%s is a %s, not a table; name another table", t.name, table.Type))
	}
	if table.Schema != nil {
		fields = table.Schema.Fields
	}
	if fields, widened, err = widen(fields, want.Schema.Fields, ""); err != nil {
		return nil, false, fmt.Errorf("table %s: %w", t.name, err)
	}
	return fields, widened, nil
}

func widen(have, want []*bq.TableFieldSchema, prefix string) (_ []*bq.TableFieldSchema, widened bool, err error) {
	unused := make(map[string]*bq.TableFieldSchema, len(have))
	for _, h := range have {
		unused[strings.ToLower(h.Name)] = h
	}
	for _, w := range want {
		h := unused[strings.ToLower(w.Name)]
		if delete(unused, strings.ToLower(w.Name)); h == nil {
			have, widened = append(have, w), true
			continue
		}
		if typeName(h) != typeName(w) {
			return nil, false, fault.Mismatch(fmt.Sprintf("column %s is %s, but the config makes it %s; nestd retypes nothing, "+
				"so correct the config, or name another column or table", prefix+h.Name, typeName(h), typeName(w)))
		}
		var inner bool
		if h.Fields, inner, err = widen(h.Fields, w.Fields, prefix+h.Name+"."); err != nil {
			return nil, false, err
		}
		widened = widened || inner
	}
	for _, h := range have {
		if unused[strings.ToLower(h.Name)] != nil && h.Mode == "REQUIRED" && h.DefaultValueExpression == "" {
			return nil, false, fault.Mismatch(fmt.Sprintf("column %s is REQUIRED, but the config does not fill it; "+
				"add it to the config, or make it NULLABLE", prefix+h.Name))
		}
	}
	return have, widened, nil
}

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
