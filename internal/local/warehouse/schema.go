package warehouse

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"cloud.google.com/go/bigquery/storage/apiv1/storagepb"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local/rows"
)

const (
	maxNesting        = 15
	maxColumns        = 10_000
	maxColumnName     = 300
	maxClusterColumns = 4
	maxDescription    = 1024
	maxViewQuery      = 256 << 10
)

type columnType = storagepb.TableFieldSchema_Type

var (
	columnName     = regexp.MustCompile(`^[\pL\pM\pN\p{Pc}\p{Pd}\s&%=+:'<>#|]+$`)
	bannedPrefixes = []string{"_TABLE_", "_FILE_", "_PARTITION", "_ROW_TIMESTAMP", "__ROOT__", "_COLIDENTIFIER", "_CHANGE_SEQUENCE_NUMBER", "_CHANGE_TYPE", "_CHANGE_TIMESTAMP"}

	// legacyNames are what the REST API answers with, whichever spelling it was given.
	legacyNames = map[columnType]string{rows.Int64: "INTEGER", rows.Float64: "FLOAT", rows.Bool: "BOOLEAN", rows.Struct: "RECORD"}
	typeAliases = map[string]string{
		"INTEGER": "INT64", "FLOAT": "DOUBLE", "FLOAT64": "DOUBLE", "BOOLEAN": "BOOL", "RECORD": "STRUCT",
		"DECIMAL": "NUMERIC", "BIGDECIMAL": "BIGNUMERIC",
	}

	timeTypes    = []columnType{rows.Date, rows.Timestamp, rows.Datetime}
	clusterTypes = append([]columnType{rows.String, rows.Int64, rows.Numeric, rows.BigNumeric, rows.Bool, rows.Geography, rows.Range}, timeTypes...)
)

// checkDefinition gives a table's schema, and sets the definition's type and spellings.
func checkDefinition(d *bq.Table) (*rows.Column, error) {
	schema, respelled, err := parseSchema(d.Schema)
	if err != nil {
		return nil, err
	}
	d.Schema = respelled
	switch {
	case d.View != nil:
		d.Type = "VIEW"
		if utf8.RuneCountInString(d.View.Query) > maxViewQuery {
			return nil, invalid("The view's query is too large. The maximum length is 256K characters.")
		}
		return schema, checkQuery(d.View.Query)
	case d.MaterializedView != nil:
		d.Type = "MATERIALIZED_VIEW"
		return schema, checkQuery(d.MaterializedView.Query)
	}
	d.Type = "TABLE"
	return schema, cmp.Or(checkPartitioning(d, schema), checkClustering(d.Clustering, schema))
}

func checkQuery(sql string) error {
	if strings.TrimSpace(sql) == "" {
		return invalid("Required parameter is missing: query")
	}
	return nil
}

// parseSchema also gives the schema as the REST API would spell it.
func parseSchema(s *bq.TableSchema) (*rows.Column, *bq.TableSchema, error) {
	root := &rows.Column{Type: rows.Struct}
	if s == nil {
		return root, nil, nil
	}
	columns := 0
	fields, err := parseFields(root, s.Fields, 1, &columns)
	return root, &bq.TableSchema{Fields: fields}, err
}

func parseFields(parent *rows.Column, fields []*bq.TableFieldSchema, depth int, columns *int) (respelled []*bq.TableFieldSchema, err error) {
	seen := map[string]bool{}
	for _, given := range fields {
		*columns++
		if *columns > maxColumns {
			return nil, invalid(fmt.Sprintf("Too many total leaf fields; the most allowed is %d", maxColumns))
		}
		f := *cmp.Or(given, &bq.TableFieldSchema{})
		c, err := parseField(&f)
		if err != nil {
			return nil, err
		}
		if seen[strings.ToLower(f.Name)] {
			return nil, invalid("Field " + f.Name + " already exists in schema")
		}
		seen[strings.ToLower(f.Name)] = true
		if c.Type == rows.Struct && depth > maxNesting {
			return nil, invalid(fmt.Sprintf("Field %s is nested more than %d levels deep", f.Name, maxNesting))
		}
		if f.Fields, err = parseFields(c, f.Fields, depth+1, columns); err != nil {
			return nil, err
		}
		f.Type = cmp.Or(legacyNames[c.Type], c.Type.String())
		parent.Fields, respelled = append(parent.Fields, c), append(respelled, &f)
	}
	return respelled, nil
}

func parseField(f *bq.TableFieldSchema) (*rows.Column, error) {
	typeName := strings.ToUpper(f.Type)
	c := &rows.Column{
		Name: f.Name,
		Type: columnType(storagepb.TableFieldSchema_Type_value[cmp.Or(typeAliases[typeName], typeName)]),
		Mode: storagepb.TableFieldSchema_Mode(storagepb.TableFieldSchema_Mode_value[cmp.Or(strings.ToUpper(f.Mode), "NULLABLE")]),
	}
	switch {
	case !columnName.MatchString(f.Name) || utf8.RuneCountInString(f.Name) > maxColumnName:
		return nil, invalid(fmt.Sprintf("Invalid field name %q. Fields must contain the allowed characters, and be at most %d characters long.", f.Name, maxColumnName))
	case slices.ContainsFunc(bannedPrefixes, func(p string) bool { return strings.HasPrefix(strings.ToUpper(f.Name), p) }):
		return nil, invalid(fmt.Sprintf("Invalid field name %q. Field names are not allowed to start with the (case-insensitive) prefixes %s.", f.Name, strings.Join(bannedPrefixes, ", ")))
	case utf8.RuneCountInString(f.Description) > maxDescription:
		return nil, invalid(fmt.Sprintf("The description for field %s is too long. The maximum length is %d characters.", f.Name, maxDescription))
	case f.PolicyTags != nil && (len(f.PolicyTags.Names) > 1 || len(f.PolicyTags.Names) == 1 && c.Type == rows.Struct):
		return nil, invalid("Field " + f.Name + " may have one policy tag at most, and a RECORD none")
	case c.Type == 0 || c.Mode == 0:
		return nil, invalid(fmt.Sprintf("Field %s has an invalid type %q or mode %q", f.Name, f.Type, f.Mode))
	case (c.Type == rows.Struct) != (len(f.Fields) > 0):
		return nil, invalid("Field " + f.Name + " must have fields of its own if, and only if, it is a RECORD")
	}
	return c, nil
}

// checkAdditive allows new optional columns and relaxed modes, and nothing else.
func checkAdditive(old, updated *rows.Column, prefix string) error {
	for _, was := range old.Fields {
		path := prefix + was.Name
		i := rows.Find(updated, was.Name)
		if i < 0 {
			return invalid("Field " + path + " is missing in new schema")
		}
		is := updated.Fields[i]
		if is.Type != was.Type {
			return invalid(fmt.Sprintf("Field %s has changed type from %s to %s", path, was.Type, is.Type))
		}
		if relaxed := was.Mode == rows.Required && is.Mode == rows.Nullable; is.Mode != was.Mode && !relaxed {
			return invalid(fmt.Sprintf("Field %s has changed mode from %s to %s", path, was.Mode, is.Mode))
		}
		if err := checkAdditive(was, is, path+"."); err != nil {
			return err
		}
	}
	for _, is := range updated.Fields {
		if is.Mode == rows.Required && len(old.Fields) > 0 && rows.Find(old, is.Name) < 0 {
			return invalid("Cannot add required fields to an existing schema. (field: " + prefix + is.Name + ")")
		}
	}
	return nil
}

// partitionSpec is the part of a table's partitioning that cannot change.
type partitionSpec struct{ column, unit string }

func partitioning(d *bq.Table) partitionSpec {
	switch {
	case d.TimePartitioning != nil:
		return partitionSpec{d.TimePartitioning.Field, cmp.Or(d.TimePartitioning.Type, "DAY")}
	case d.RangePartitioning != nil:
		return partitionSpec{d.RangePartitioning.Field, "RANGE"}
	}
	return partitionSpec{}
}

func checkPartitioning(d *bq.Table, schema *rows.Column) error {
	switch p := partitioning(d); {
	case d.TimePartitioning != nil && d.RangePartitioning != nil:
		return invalid("A table cannot have both time and range partitioning")
	case d.RangePartitioning != nil:
		return checkKeyColumn("range partitioning", p.column, schema, []columnType{rows.Int64})
	case d.TimePartitioning == nil && d.RequirePartitionFilter:
		return invalid("Cannot require a partition filter on a table that is not partitioned")
	case d.TimePartitioning == nil:
		return nil
	case !slices.Contains([]string{"HOUR", "DAY", "MONTH", "YEAR"}, p.unit) || d.TimePartitioning.ExpirationMs < 0:
		return invalid("Invalid time partitioning type or expiration")
	case p.column == "":
		return nil // by ingestion time
	case p.unit == "HOUR":
		return checkKeyColumn("hourly partitioning", p.column, schema, []columnType{rows.Timestamp, rows.Datetime})
	default:
		return checkKeyColumn("time partitioning", p.column, schema, timeTypes)
	}
}

func checkClustering(clustering *bq.Clustering, schema *rows.Column) error {
	if clustering == nil {
		return nil
	}
	if n := len(clustering.Fields); n > maxClusterColumns {
		return invalid(fmt.Sprintf("%d clustering fields specified, exceeding the limit of %d", n, maxClusterColumns))
	}
	for i, name := range clustering.Fields {
		if slices.Contains(clustering.Fields[:i], name) {
			return invalid("The field " + name + " is specified for clustering twice")
		}
		if err := checkKeyColumn("clustering", name, schema, clusterTypes); err != nil {
			return err
		}
	}
	return nil
}

func checkKeyColumn(purpose, name string, schema *rows.Column, allowed []columnType) error {
	i := rows.Find(schema, name)
	if i < 0 {
		return invalid(fmt.Sprintf("The field specified for %s cannot be found among the schema's top-level fields: %s", purpose, name))
	}
	if c := schema.Fields[i]; c.Mode == rows.Repeated || !slices.Contains(allowed, c.Type) {
		return invalid(fmt.Sprintf("The field specified for %s must be a non-repeated one of %v, but %s is %s %s", purpose, allowed, name, c.Mode, c.Type))
	}
	return nil
}
