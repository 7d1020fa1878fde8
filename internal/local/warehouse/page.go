package warehouse

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/go-faster/jx"
	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/local/rows"
)

const (
	maxPageRows  = 100_000
	maxPageBytes = 10 << 20
)

// page is the answer of tabledata.list, jobs.query and jobs.getQueryResults.
type page struct {
	Rows      []json.RawMessage `json:"rows,omitempty"`
	TotalRows int               `json:"totalRows,string"`
	PageToken string            `json:"pageToken,omitempty"`

	Schema              *bq.TableSchema   `json:"schema,omitempty"`
	JobReference        *bq.JobReference  `json:"jobReference,omitempty"`
	JobComplete         bool              `json:"jobComplete,omitempty"`
	TotalBytesProcessed int64             `json:"totalBytesProcessed,omitempty,string"`
	NumDmlAffectedRows  int64             `json:"numDmlAffectedRows,omitempty,string"`
	DmlStats            *bq.DmlStatistics `json:"dmlStats,omitempty"`
}

// paging is what a caller asks of a page.
type paging struct {
	start, limit    int
	int64Timestamps bool
}

func pagingOf(r *http.Request) (paging, error) {
	start, startErr := strconv.ParseUint(cmp.Or(r.FormValue("pageToken"), r.FormValue("startIndex"), "0"), 10, 31)
	limit, limitErr := strconv.ParseUint(cmp.Or(r.FormValue("maxResults"), strconv.Itoa(maxPageRows)), 10, 32)
	if startErr != nil || limitErr != nil {
		return paging{}, invalid("Invalid pageToken, startIndex or maxResults")
	}
	return paging{int(start), int(min(limit, maxPageRows)), r.FormValue("formatOptions.useInt64Timestamp") == "true"}, nil
}

func (api restAPI) listData(r *http.Request) (page, error) {
	if r.FormValue("selectedFields") != "" {
		return page{}, invalid("The embedded BigQuery lists whole rows only; leave out selectedFields")
	}
	if d := api.db.Table(tableOf(r)); d != nil && d.Type != "TABLE" {
		return page{}, invalid("Cannot list a table of type " + d.Type + ".")
	}
	p, pagingErr := pagingOf(r)
	c, err := api.db.contents(tableOf(r))
	if err := cmp.Or(pagingErr, err); err != nil {
		return page{}, err
	}
	return p.read(c), nil
}

func (p paging) read(c contents) page {
	result := page{TotalRows: c.count()}
	size := 0
	for i, row := range c.from(p.start) {
		if len(result.Rows) == p.limit || size > maxPageBytes {
			result.PageToken = strconv.Itoa(i)
			break
		}
		var e jx.Encoder
		p.render(&e, c.schema, row)
		result.Rows = append(result.Rows, e.Bytes())
		size += len(e.Bytes())
	}
	return result
}

// render writes the API's form of a value: {"f": [cells]} for a record, and text for a scalar.
func (p paging) render(e *jx.Encoder, c *rows.Column, v *rows.Value) {
	wrap := func(key string, inner func(*jx.Encoder)) {
		e.Obj(func(e *jx.Encoder) { e.Field(key, inner) })
	}
	cell := func(c *rows.Column, v *rows.Value) { wrap("v", func(e *jx.Encoder) { p.render(e, c, v) }) }
	switch {
	case !v.Valid:
		e.Null()
	case c.Type == rows.Struct:
		wrap("f", func(e *jx.Encoder) {
			e.ArrStart()
			for i, inner := range c.Fields {
				if inner.Mode != rows.Repeated {
					cell(inner, &v.Items[i])
					continue
				}
				wrap("v", func(e *jx.Encoder) {
					e.ArrStart()
					for j := range v.Items[i].Items {
						cell(inner, &v.Items[i].Items[j])
					}
					e.ArrEnd()
				})
			}
			e.ArrEnd()
		})
	case c.Type == rows.Timestamp && p.int64Timestamps:
		e.Str(strconv.FormatInt(v.Int, 10))
	case c.Type == rows.Timestamp:
		e.Str(strconv.FormatFloat(float64(v.Int)/1e6, 'E', -1, 64))
	default:
		e.Str(v.Text(c))
	}
}
