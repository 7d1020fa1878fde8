package files

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro/ocf"

	"nestd/proto/decode"
	"nestd/proto/decode/avro"
	"nestd/proto/spec"
)

const (
	avroMagic    = "Obj\x01"
	maxAvroBlock = 256 << 20
)

// avroFile turns the records of an Avro container file into JSON objects. It reads the container's blocks itself,
// so that records go through the reader of Avro messages and mean the same.
type avroFile struct {
	in     *bufio.Reader
	schema *avro.Schema
	types  []*spec.Field
	codec  ocf.Codec // nil if blocks are not compressed
	sync   [16]byte

	block []byte // unread
	left  int64  // the records in it
	tape  decode.Tape
	text  []byte
	line  int64
}

func newAvroFile(content io.Reader) (fileFormat, error) {
	a := &avroFile{in: bufio.NewReader(content)}
	metadata, err := a.readHeader()
	if err != nil {
		return nil, damaged("Avro file", err)
	}
	if a.schema, err = avro.Parse(metadata["avro.schema"]); err != nil {
		return nil, fmt.Errorf("the Avro file's schema: %w", err)
	}
	a.types = a.schema.Fields()
	switch codec := metadata["avro.codec"]; codec {
	case "", "null":
	case "deflate":
		a.codec = ocf.DeflateCodec(flate.DefaultCompression)
	case "snappy":
		a.codec = ocf.SnappyCodec()
	case "zstandard":
		a.codec, err = ocf.ZstdCodec(nil, nil)
	default:
		err = fmt.Errorf("the Avro file is compressed with %.20q: export it with deflate, snappy or zstandard", codec)
	}
	if err != nil {
		return nil, err
	}
	return a, nil
}

func (a *avroFile) readHeader() (map[string]string, error) {
	if _, err := a.in.Discard(len(avroMagic)); err != nil {
		return nil, err
	}
	metadata := map[string]string{}
	for {
		n, err := binary.ReadVarint(a.in)
		if err == nil && n < 0 { // the entries' size follows
			n = -n
			_, err = binary.ReadVarint(a.in)
		}
		if err != nil {
			return nil, err
		}
		if n == 0 {
			_, err := io.ReadFull(a.in, a.sync[:])
			return metadata, err
		}
		for range n {
			key, keyErr := a.readBytes()
			text, textErr := a.readBytes()
			if keyErr != nil || textErr != nil {
				return nil, io.ErrUnexpectedEOF
			}
			metadata[string(key)] = string(text)
		}
	}
}

// readBytes reads a length and that many bytes. Its memory follows what is there, not what the length claims.
func (a *avroFile) readBytes() ([]byte, error) {
	size, err := binary.ReadVarint(a.in)
	if err != nil {
		return nil, err
	}
	if size < 0 || size > maxAvroBlock {
		return nil, fmt.Errorf("a block's size is not between 0 and %d MiB", maxAvroBlock>>20)
	}
	var data bytes.Buffer
	_, err = io.CopyN(&data, a.in, size)
	return data.Bytes(), err
}

func (a *avroFile) next(record *Record) error {
	for a.left == 0 {
		if _, err := a.in.Peek(1); err != nil && len(a.block) == 0 {
			return err
		}
		if err := a.readBlock(); err != nil {
			return damaged("Avro file", err)
		}
	}
	a.tape.Reset()
	rest, fault := a.schema.ReadDatum(&a.tape, a.block)
	if fault != nil { // the next record's start is unknown
		return fmt.Errorf("record %d: %w", a.line+1, fault)
	}
	a.block, a.left, a.line = rest, a.left-1, a.line+1
	a.text = a.tape.AppendJSON(a.text[:0], 0, nil)
	record.Data, record.Line, record.Types = a.text, a.line, a.types
	if len(a.text) > MaxRecord {
		return errTooLarge
	}
	return nil
}

func (a *avroFile) readBlock() (err error) {
	if len(a.block) > 0 {
		return errors.New("a block has more than its records")
	}
	if a.left, err = binary.ReadVarint(a.in); err != nil {
		return err
	}
	if a.block, err = a.readBytes(); err != nil {
		return err
	}
	var sync [16]byte
	if _, err := io.ReadFull(a.in, sync[:]); err != nil || sync != a.sync {
		return errors.New("a block does not end with the file's marker")
	}
	if bounded, ok := a.codec.(ocf.BoundedDecompressor); ok { // as each of the library's codecs is
		a.block, err = bounded.DecompressBounded(a.block, maxAvroBlock)
	}
	if err == nil && (a.left < 0 || a.left > int64(len(a.block))+decode.MaxMessageEvents) {
		return errors.New("a block's count of records is wrong")
	}
	return err
}

func (a *avroFile) close() {
	if a.codec != nil {
		a.codec.Close()
	}
}
