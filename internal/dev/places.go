package dev

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"nestd/internal/files"
)

// places is a file of where each record came from. A dead letter for a reused id has kept only its message id.
type places struct {
	file  *os.File
	out   *bufio.Writer
	names []string
}

// An entry is a hash of a message's id, the index of its file's name, and its line.
const entrySize = 8 + 4 + 8

func newPlaces(dir string) (*places, error) {
	file, err := os.Create(filepath.Join(dir, "places"))
	if err != nil {
		return nil, err
	}
	return &places{file: file, out: bufio.NewWriterSize(file, 1<<16)}, nil
}

func (p *places) add(messageID []byte, record *files.Record) error {
	if len(p.names) == 0 || p.names[len(p.names)-1] != record.File {
		p.names = append(p.names, record.File)
	}
	entry := binary.LittleEndian.AppendUint64(p.out.AvailableBuffer(), xxh3.Hash(messageID))
	entry = binary.LittleEndian.AppendUint32(entry, uint32(len(p.names)-1))
	_, err := p.out.Write(binary.LittleEndian.AppendUint64(entry, uint64(record.Line)))
	return err
}

// each visits the records in the order that they were read. They have only File and Line.
func (p *places) each(visit func(messageHash uint64, record *files.Record)) error {
	if err := p.out.Flush(); err != nil {
		return err
	}
	in := bufio.NewReaderSize(io.NewSectionReader(p.file, 0, 1<<62), 1<<16)
	var entry [entrySize]byte
	var record files.Record
	for {
		if _, err := io.ReadFull(in, entry[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		record.File = p.names[binary.LittleEndian.Uint32(entry[8:])]
		record.Line = int64(binary.LittleEndian.Uint64(entry[12:]))
		visit(binary.LittleEndian.Uint64(entry[:]), &record)
	}
}
