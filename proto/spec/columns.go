package spec

import (
	"time"

	"nestd/proto/value"
)

// Field is a column. It is one of:
//   - a scalar, or with Repeated an ARRAY of scalars: Type is set, and From defaults to the name;
//   - a computed scalar: Type and Expr are set, and From is empty;
//   - a STRUCT that gathers fields of the enclosing object: Fields is set and From is empty;
//   - a STRUCT with From set: its fields' paths start at that object, or with Repeated at each object of that list.
type Field struct {
	Name     string     `json:"name,omitempty"`
	Type     value.Type `json:"type,omitempty"`
	Repeated bool       `json:"repeated,omitempty"`
	From     []Path     `json:"from,omitempty"` // from, then each of also
	Format   string     `json:"format,omitempty"`
	Unit     string     `json:"unit,omitempty"`
	Required bool       `json:"required,omitempty"`
	Fields   []*Field   `json:"fields,omitempty"`

	Currency  string `json:"currency,omitempty"`
	Expr      string `json:"expr,omitempty"`
	Clearable bool   `json:"clearable,omitempty"` // under latest: an explicit null replaces the value
	Annotations
}

// Spelling says how the field's values are written, with times in this zone unless they name their own.
func (f *Field) Spelling(zone *time.Location) value.Spec {
	return value.Spec{Type: f.Type, Format: f.Format, Unit: f.Unit, Currency: f.Currency, Zone: zone}
}

// Annotations are what a table's schema says of a column besides its name and type.
type Annotations struct {
	Description string   `json:"description,omitempty"`
	PolicyTags  []string `json:"policy_tags,omitempty"`
}

// Array is a repeated STRUCT column for the events that match When. With Fields, it has an element for each event.
// Otherwise it is a group: it has an element for each Key, and a new one after each pause longer than Gap.
type Array struct {
	Name   string   `json:"name"`
	When   Match    `json:"when,omitempty"`
	Fields []*Field `json:"fields"`

	Key     []*Field      `json:"key,omitempty"`
	Gap     time.Duration `json:"gap,omitempty"`
	Latest  []*Field      `json:"latest,omitempty"`
	Arrays  []*Array      `json:"arrays,omitempty"`
	Rollups []Rollup      `json:"rollups,omitempty"`

	Description string `json:"description,omitempty"`
}

// IsGroup reports whether an element may stand for several events.
func (a *Array) IsGroup() bool { return len(a.Key) > 0 || a.Gap > 0 }

// Root gives the pipeline's own columns as a group without a name, for code that treats every level alike.
func (p *Pipeline) Root() *Array {
	return &Array{Key: p.Key, Latest: p.Latest, Arrays: p.Arrays, Rollups: p.Rollups}
}

// Match holds if all of its conditions do. Conditions are sorted by path and their values sorted,
// so equal matches are deeply equal.
type Match []Condition

// Condition compares the text at Path with each of Values; AnyValue matches whatever is not NULL.
// One that has Expr or Otherwise instead is alone in its Match.
type Condition struct {
	Path   Path     `json:"path"`
	Values []string `json:"values"`

	Expr      string `json:"expr,omitempty"`
	Otherwise bool   `json:"otherwise,omitempty"` // holds if no other array of the same level matches
}

// TestsPath reports whether the condition has a Path and Values.
func (c Condition) TestsPath() bool { return c.Expr == "" && !c.Otherwise }

// Expr gives the match's expression, or "" if it has none.
func (m Match) Expr() string {
	if len(m) == 0 {
		return ""
	}
	return m[0].Expr
}

// Otherwise reports whether the match is `when: otherwise`.
func (m Match) Otherwise() bool { return len(m) > 0 && m[0].Otherwise }

// AnyValue stands in a Condition for every value but NULL.
const AnyValue = "*"

// Rollup is a column of a row or a group that is computed over its elements.
type Rollup struct {
	Name string   `json:"name"`
	Op   Op       `json:"op"`
	Of   []string `json:"of"` // column names, from an array down

	Description string `json:"description,omitempty"`
}

// Op is what a Rollup computes.
type Op string

// Count counts an array's elements or a column's non-NULL values, and Distinct the different ones among those values.
// The others are NULL when there is no value.
const (
	Count    Op = "count"
	Sum      Op = "sum"
	Min      Op = "min"
	Max      Op = "max"
	Distinct Op = "distinct"
	First    Op = "first"
	Last     Op = "last"
)

// Ops lists every Op.
var Ops = []Op{Count, Sum, Min, Max, Distinct, First, Last}

// Result gives the type of the rollup of a column that has this type.
func (op Op) Result(of value.Type) value.Type {
	if op == Count || op == Distinct {
		return value.Int64
	}
	return of
}
