package plan

import (
	"fmt"
	"time"

	"nestd/internal/sql"
	"nestd/proto"
)

// Query is the logical bytes that one question about the sample bills.
type Query struct {
	Name      string `json:"name"` // narrow or wide
	Question  string `json:"question"`
	FlatBytes int64  `json:"flat_bytes"` // on a flat table that is partitioned by the events' time
	Bills     []Bill `json:"bills"`
}

// Bill is a question's bytes on the pipeline's table, or on one of its views.
type Bill struct {
	Table string `json:"table"`
	Bytes int64  `json:"bytes"`
}

// queryMeter adds up the bytes of each column of the rows that it is shown.
type queryMeter struct {
	layout *proto.Layout
	stored map[*proto.Column]int64
	// repeated counts the row's own values once for each of its events, as a flat table holds them.
	repeated map[*proto.Column]int64
	row      map[*proto.Column]int64
}

func newQueryMeter(l *proto.Layout) *queryMeter {
	return &queryMeter{l, map[*proto.Column]int64{}, map[*proto.Column]int64{}, map[*proto.Column]int64{}}
}

func (m *queryMeter) add(row []byte, events int) {
	clear(m.row)
	m.layout.Row.AddLeafBytes(m.row, row)
	for column, size := range m.row {
		m.stored[column] += size
		m.repeated[column] += size * int64(events)
	}
}

// queries prices the narrow and the wide question, given what the rows' events come to.
func (m *queryMeter) queries(written Outcome) ([]Query, error) {
	probes, err := sql.Probes(m.layout, sql.Existing{}, time.Time{})
	queries := make([]Query, len(probes))
	for i, probe := range probes {
		q := Query{Name: probe.Name, Question: probe.Question, FlatBytes: written.FlatBytes}
		if probe.Value != nil {
			const timeBytes = 8
			q.FlatBytes = m.flatBytes(probe.Key) + m.flatBytes(probe.Value) + timeBytes*written.Written
		}
		for _, reading := range probe.Readings {
			bill := Bill{Table: m.layout.Pipeline.Table.Name + reading.Suffix}
			for _, path := range reading.Columns {
				bill.Bytes += m.stored[m.find(path)]
			}
			q.Bills = append(q.Bills, bill)
		}
		queries[i] = q
	}
	return queries, err
}

func (m *queryMeter) flatBytes(path proto.ColumnPath) int64 {
	if len(path) > 0 && !path[0].Repeated {
		return m.repeated[m.find(path)]
	}
	return m.stored[m.find(path)]
}

// find gives the layout's column of a path's names.
func (m *queryMeter) find(path proto.ColumnPath) *proto.Column {
	column := m.layout.Row
	for _, name := range path.Names() {
		column = column.Child(name)
	}
	return column
}

func (r *Report) querySection() section {
	s := section{Title: "Bytes that a query of the sample bills", Head: []string{"table"}, Rows: []row{{Cells: []string{"flat table"}}}}
	for _, bill := range r.Queries[0].Bills {
		s.Rows = append(s.Rows, row{Cells: []string{bill.Table}})
	}
	questions := ""
	for _, q := range r.Queries {
		s.Head, questions = append(s.Head, q.Name, "times flat"), questions+fmt.Sprintf("The %s query reads %s. ", q.Name, q.Question)
		s.Rows[0].Cells = append(s.Rows[0].Cells, bytesOf(q.FlatBytes), "")
		for i, bill := range q.Bills {
			s.Rows[i+1].Cells = append(s.Rows[i+1].Cells, bytesOf(bill.Bytes), fmt.Sprintf("%.2f", float64(bill.Bytes)/float64(q.FlatBytes)))
		}
	}
	s.Notes = []string{questions + "Both filter on the day, and rows hold whole days. BigQuery bills at least 10 MiB a query."}
	return s
}
