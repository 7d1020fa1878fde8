package decode

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

var (
	errGzip     = &Error{BadMessage, "not valid gzip: it is cut short or damaged; close the gzip writer before publishing its bytes"}
	errZstd     = &Error{BadMessage, "not valid zstd: it is cut short, damaged or needs a dictionary; publish whole frames, made without one"}
	errExpanded = &Error{OverLimit, fmt.Sprintf("more than %d MiB once its gzip or zstd is expanded; publish smaller batches", MaxExpandedBytes>>20)}
)

// zstdDecoder is shared, and serves as many goroutines at once as there are processors.
var zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true)) // the options are valid
	return d
})

// expander undoes gzip and zstd, into a buffer that it reuses.
type expander struct {
	buffer []byte
	input  bytes.Reader
	gzip   gzip.Reader
}

// expand gives data itself unless its first bytes show it to be compressed.
func (x *expander) expand(data []byte) ([]byte, *Error) {
	switch {
	case len(data) < 4:
		return data, nil
	case data[0] == 0x1f && data[1] == 0x8b:
		return x.expandGzip(data)
	case string(data[:4]) == "\x28\xb5\x2f\xfd", data[0]>>4 == 5 && string(data[1:4]) == "\x2a\x4d\x18": // a frame, or one to skip
		return x.expandZstd(data)
	}
	return data, nil
}

func (x *expander) expandGzip(data []byte) ([]byte, *Error) {
	x.input.Reset(data)
	if x.gzip.Reset(&x.input) != nil {
		return nil, errGzip
	}
	out := x.buffer[:0]
	for {
		if len(out) == cap(out) {
			out = append(larger(out), out...)
		}
		n, err := x.gzip.Read(out[len(out):cap(out)])
		out = out[:len(out)+n]
		switch {
		case len(out) > MaxExpandedBytes:
			return nil, errExpanded
		case errors.Is(err, io.EOF):
			x.buffer = out
			return out, nil
		case err != nil:
			return nil, errGzip
		}
	}
}

// expandZstd starts again each time that the buffer proves too small. The library would grow it in small steps.
func (x *expander) expandZstd(data []byte) ([]byte, *Error) {
	for {
		out, err := zstdDecoder().DecodeAll(data, x.buffer[:0])
		tooSmall := errors.Is(err, zstd.ErrDecoderSizeExceeded)
		switch {
		case len(out) > MaxExpandedBytes, tooSmall && cap(x.buffer) > MaxExpandedBytes:
			return nil, errExpanded
		case tooSmall:
			x.buffer = larger(x.buffer)
		case err != nil:
			return nil, errZstd
		default:
			return out, nil
		}
	}
}

// larger gives an empty buffer four times the size, which keeps the garbage to a third of the result.
// The largest has room to go past the limit by a zstd block.
func larger(buffer []byte) []byte {
	const block = 128 << 10
	size := max(4*cap(buffer), 256<<10)
	if size >= MaxExpandedBytes {
		size = MaxExpandedBytes + block
	}
	return make([]byte, 0, size)
}
