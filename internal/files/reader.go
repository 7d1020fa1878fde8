// Package files reads events from JSON, CSV, Parquet and Avro files, as a stream of records in bounded memory.
package files

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"nestd/proto/spec"
)

// MaxRecord is the size of the largest record, which is that of the largest Pub/Sub message.
const MaxRecord = 10 << 20

// Record is a part of a file that stands for one message: an object, a row, or a message that the file has saved.
type Record struct {
	// Data is a JSON object, a saved message's data, or the raw text if Err is set. Only its outline has been checked:
	// whoever decodes it finds the other faults.
	Data    []byte
	File    string // for messages
	Line    int64  // where the record starts, from 1; in Parquet and Avro, the row's number
	Ordinal int64  // among the file's records, broken ones included, from 0
	ID      ID
	Err     error  // why the record is broken; names file and line
	Saved   *Saved // nil unless the file is one of Pub/Sub messages

	// Types are the fields that the file declares: all that its schema has, or as STRING the columns that a table
	// quotes while it leaves others bare.
	Types     []*spec.Field
	Separator byte // of a table's cells; 0 in other files
}

// Where gives the record's place as FILE:LINE.
func (r *Record) Where() string { return fmt.Sprintf("%s:%d", r.File, r.Line) }

// ID is a hash of a file's records up to and including one. Identical rows of a file differ in it, and so
// do two files from their first difference on. A file keeps its IDs when it is moved, piped, gzipped or
// appended to. The ID of the last record stands for the whole file.
type ID [16]byte

func (id ID) then(data []byte) ID {
	var link [32]byte
	sum := xxh3.Hash128(data)
	copy(link[:], id[:])
	binary.LittleEndian.PutUint64(link[16:], sum.Lo)
	binary.LittleEndian.PutUint64(link[24:], sum.Hi)
	return xxh3.Hash128(link[:]).Bytes()
}

// Options are a Reader's surroundings.
type Options struct {
	Stdin  io.Reader // read for the name "-"
	Stderr io.Writer // takes notes on how files were understood and, if a terminal, a progress bar; may be nil
	// Pipeline is the one that will take the events. It is nil while there is no config.
	Pipeline     *spec.Pipeline
	ParquetTimes Clock
}

// Source gives records as a Reader does.
type Source interface {
	Next() (*Record, error)
	Close()
}

// Reader reads files one after another.
type Reader struct {
	options  Options
	pending  []string
	progress *Progress
	file     io.Closer
	text     window
	format   fileFormat
	record   Record
}

// A fileFormat cuts a file's text into records. It sets Data, Line and Err, and gives io.EOF at the end.
type fileFormat interface {
	next(*Record) error
	close()
}

// Open expands globs, and makes sure that each file is there before any is read.
func Open(patterns []string, options Options) (*Reader, error) {
	paths, size, err := expand(patterns)
	if err != nil {
		return nil, err
	}
	if options.Stderr == nil {
		options.Stderr = io.Discard
	}
	return &Reader{options: options, pending: paths, progress: NewProgress(options.Stderr, "reading", size)}, nil
}

// Next gives the next record, which is valid until the next call, or io.EOF after the last.
// Any other error means that the rest of a file cannot be read.
func (r *Reader) Next() (*Record, error) {
	record := &r.record
	for {
		if r.format == nil {
			if len(r.pending) == 0 {
				r.progress.Clear()
				return nil, io.EOF
			}
			path := r.pending[0]
			r.pending = r.pending[1:]
			if err := r.openFile(path); err != nil {
				return nil, r.fail(err)
			}
		}
		record.Err, record.Saved = nil, nil
		err := r.format.next(record)
		if errors.Is(err, io.EOF) {
			r.closeFile()
			continue
		}
		if err != nil {
			return nil, r.fail(err)
		}
		record.Ordinal++
		record.ID = record.ID.then(record.Data)
		if record.Saved != nil {
			record.ID = record.ID.then(record.Saved.ID)
		}
		if record.Err != nil {
			record.Err = fmt.Errorf("%s: %w", record.Where(), record.Err)
		}
		return record, nil
	}
}

// Close releases the open file and takes the progress bar away.
func (r *Reader) Close() {
	r.closeFile()
	r.pending = nil
	r.progress.Clear()
}

func (r *Reader) openFile(path string) error {
	r.record = Record{File: displayName(path), Ordinal: -1}
	r.text.reset(nil)
	file, err := open(path, r.options.Stdin)
	if err != nil {
		return err
	}
	r.file = file
	content, start, err := unpack(r.progress.Watch(file))
	if err != nil {
		return err
	}
	if strings.HasPrefix(start, parquetMagic) {
		r.format = &parquetFile{file: file, content: content, options: &r.options}
		return nil
	}
	if strings.HasPrefix(start, avroMagic) {
		r.format, err = newAvroFile(content)
		return err
	}
	r.text.reset(asUTF8(content, start))
	if isJSON(&r.text) {
		r.format = &jsonFile{objects: &objects{text: &r.text, holdsEvents: r.holdsEvents}}
		return nil
	}
	r.format, err = newTable(&r.text, r.inform)
	return err
}

// holdsEvents reports whether a large list at this path is one of events. Without a config, any is.
func (r *Reader) holdsEvents(path []string) bool {
	p := r.options.Pipeline
	return p == nil || slices.EqualFunc(p.Events, path, strings.EqualFold)
}

func (r *Reader) closeFile() {
	if r.format != nil {
		r.format.close()
	}
	if r.file != nil {
		r.file.Close()
	}
	r.file, r.format = nil, nil
}

func (r *Reader) inform(text string) {
	r.progress.Clear()
	fmt.Fprintf(r.options.Stderr, "%s: %s\n", r.record.File, text)
}

func (r *Reader) fail(err error) error {
	r.closeFile()
	r.progress.Clear()
	return fmt.Errorf("%s:%d: %w", r.record.File, max(r.text.line, r.record.Line), err)
}
