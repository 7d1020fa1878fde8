package files

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Clock says what a Parquet file's times without a zone are. The zero Clock is unknown. It serves as a flag's value.
type Clock string

// The clocks that a time without a zone may be on.
const (
	UTC   Clock = "utc"
	Local Clock = "local" // the pipeline's timezone
)

func (c *Clock) String() string { return string(*c) }

// Type names the flag's values.
func (c *Clock) Type() string { return "utc|local" }

// Set takes the flag's argument.
func (c *Clock) Set(text string) error {
	*c = Clock(text)
	if *c != UTC && *c != Local {
		return errors.New("write utc or local")
	}
	return nil
}

// parquetFile turns the rows of a Parquet file into JSON objects.
type parquetFile struct {
	file    io.Reader // as opened
	content io.Reader // the same, or what it unpacks to
	options *Options

	copy   *TempFile // if the content has no random access
	root   *parquetNode
	types  []*spec.Field
	groups []parquet.RowGroup // not yet opened
	rows   parquet.Rows       // of the current group
	batch  []parquet.Row
	unread []parquet.Row
	writer rowWriter
	line   int64
}

func (p *parquetFile) next(record *Record) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // the library panics on some damaged pages
			err = damagedParquet(fmt.Errorf("%v", cause))
		}
	}()
	if p.root == nil {
		if err := p.open(); err != nil {
			return err
		}
	}
	for len(p.unread) == 0 {
		if err := p.readBatch(); err != nil {
			return err
		}
	}
	p.line++
	record.Data, record.Err = p.writer.writeRow(p.root, p.unread[0])
	record.Line, record.Types, p.unread = p.line, p.types, p.unread[1:]
	if len(record.Data) > MaxRecord {
		return errTooLarge
	}
	return nil
}

func (p *parquetFile) open() error {
	input, size, err := p.randomAccess()
	if err != nil {
		return err
	}
	file, err := parquet.OpenFile(input, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return damagedParquet(err)
	}
	clock := p.options.ParquetTimes
	if clock == "" && marksInstants(file) {
		clock = Local
	}
	root, err := newParquetNode(file.Root(), func(path []string) (bool, error) { return p.isUTC(path, clock) }, nil)
	if err != nil {
		return err
	}
	p.root, p.types, p.groups, p.batch = root, root.describe().Fields, file.RowGroups(), make([]parquet.Row, 64)
	return nil
}

// randomAccess gives the content as a file, because Parquet has its schema at the end.
func (p *parquetFile) randomAccess() (_ io.ReaderAt, size int64, err error) {
	if file, ok := p.file.(*os.File); ok {
		var start [len(parquetMagic)]byte
		info, statErr := file.Stat()
		if _, err := file.ReadAt(start[:], 0); err == nil && statErr == nil && string(start[:]) == parquetMagic {
			return file, info.Size(), nil
		}
	}
	if p.copy, err = NewTempFile(); err != nil {
		return nil, 0, err
	}
	size, err = io.Copy(p.copy, p.content)
	return p.copy, size, err
}

// marksInstants reports whether the file's writer is known to mark the times that are in UTC. BigQuery does not: it
// documents that it exports TIMESTAMP and DATETIME alike, as times without a zone.
func marksInstants(file *parquet.File) bool {
	_, fromArrow := file.Lookup("ARROW:schema")
	writer := file.Metadata().CreatedBy
	return fromArrow || slices.ContainsFunc([]string{"DuckDB", "parquet-mr", "parquet-go", "fastparquet", "Polars"},
		func(name string) bool { return strings.Contains(writer, name) })
}

// isUTC decides whether the times without a zone at a path are in UTC. That matters only to a TIMESTAMP
// column of a pipeline in another zone.
func (p *parquetFile) isUTC(path []string, clock Clock) (bool, error) {
	pipeline, matters := p.options.Pipeline, false
	if pipeline == nil || pipeline.Zone == "UTC" {
		return false, nil
	}
	for _, r := range append(pipeline.Readers(), spec.Reader{Field: pipeline.Time}) {
		matters = matters || r.Type == value.Timestamp &&
			slices.ContainsFunc(r.From, func(from spec.Path) bool { return slices.EqualFunc(from.Keys, path, strings.EqualFold) })
	}
	if matters && clock == "" {
		return false, fmt.Errorf("the file does not say whether the times in %q are in UTC or in %s: "+
			"use --parquet-times utc if BigQuery exported them from a TIMESTAMP column, or else --parquet-times local",
			strings.Join(path, "."), pipeline.Zone)
	}
	return matters && clock == UTC, nil
}

// readBatch reads the next rows, which may be none at the end of a row group.
func (p *parquetFile) readBatch() error {
	if p.rows == nil {
		if len(p.groups) == 0 {
			return io.EOF
		}
		p.rows, p.groups = p.groups[0].Rows(), p.groups[1:]
	}
	n, err := p.rows.ReadRows(p.batch)
	p.unread = p.batch[:n]
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return damagedParquet(err)
	case n == 0: // only now, since the rows point into the group's buffers
		p.rows.Close()
		p.rows = nil
	}
	return nil
}

func (p *parquetFile) close() {
	if p.rows != nil {
		p.rows.Close()
	}
	if p.copy != nil {
		p.copy.Discard()
	}
}

func damagedParquet(err error) error { return damaged("Parquet file", err) }
