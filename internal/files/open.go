package files

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
)

const stdinName = "-"

func displayName(path string) string {
	if path == stdinName {
		return "stdin"
	}
	return path
}

// expand gives the files that patterns name, and their total size, or -1 if one is a stream.
func expand(patterns []string) (paths []string, size int64, err error) {
	if len(patterns) == 0 {
		return nil, 0, errors.New("no file to read: name one, or - for standard input")
	}
	for _, pattern := range patterns {
		matches, err := match(pattern)
		if err != nil {
			return nil, 0, err
		}
		paths = append(paths, matches...)
	}
	streamed := false
	for _, path := range paths {
		if path == stdinName {
			streamed = true
			continue
		}
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, 0, fmt.Errorf("%s: no such file; check the name and the working directory", path)
		case err != nil:
			return nil, 0, err
		case info.IsDir():
			return nil, 0, fmt.Errorf("%s is a directory: name its files, as in %s", path, filepath.Join(path, "*"))
		}
		streamed = streamed || !info.Mode().IsRegular()
		size += info.Size()
	}
	if streamed {
		size = -1
	}
	return paths, size, nil
}

func match(pattern string) ([]string, error) {
	if _, err := os.Lstat(pattern); err == nil {
		return []string{pattern}, nil // even if it is spelled like a glob
	}
	if strings.Contains(pattern, "://") {
		return nil, fmt.Errorf("%s is not a local file: pipe it in and name -, as in `gcloud storage cat URL | nestd … -`", pattern)
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{pattern}, nil
	}
	matches, err := filepath.Glob(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; a glob takes *, ? and [a-z]", pattern, err)
	}
	if len(matches) == 0 {
		return nil, fmt.Errorf("%s matches no file; check the pattern and the working directory", pattern)
	}
	return matches, nil
}

func open(path string, stdin io.Reader) (io.ReadCloser, error) {
	if path != stdinName {
		return os.Open(path)
	}
	if stdin == nil {
		return nil, errors.New("standard input is not available here: name a file")
	}
	return io.NopCloser(stdin), nil
}

const parquetMagic = "PAR1\x15"

// foreign lists files that people have at hand, by their first bytes, and how to get at the events.
var foreign = []struct{ magic, advice string }{
	{"PK\x03\x04", "an .xlsx workbook or a zip archive: save the sheet as CSV UTF-8, or unzip it"},
	{"\xd0\xcf\x11\xe0", "an .xls workbook: save the sheet as CSV UTF-8"},
	{"BZh9", "compressed with bzip2: pipe it in with `bzip2 -dc FILE | nestd … -`"},
	{"\xfd7zXZ", "compressed with xz: pipe it in with `xz -dc FILE | nestd … -`"},
	{"%PDF-", "a PDF document: export the events as JSON Lines or CSV"},
	{"SQLite format 3\x00", "an SQLite database: export the table as JSON Lines or CSV"},
	{"version https://git-lfs", "a Git LFS pointer, not the file itself: fetch that with `git lfs pull`"},
}

// unpack removes gzip or zstd, and refuses content that holds no events. It also gives the content's first bytes.
func unpack(file io.Reader) (content io.Reader, start string, err error) {
	in := bufio.NewReaderSize(file, 64<<10)
	if start, err = peek(in); err != nil {
		return nil, "", err
	}
	var packed unpacker
	switch {
	case strings.HasPrefix(start, "\x1f\x8b"):
		packed.name = "gzip data"
		packed.in, err = gzip.NewReader(in)
	case strings.HasPrefix(start, "\x28\xb5\x2f\xfd"):
		packed.name = "zstd data"
		packed.in, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1)) // so that it has no goroutine to stop
	}
	if err != nil {
		return nil, "", damaged(packed.name, err)
	}
	if packed.in != nil {
		in = bufio.NewReader(packed)
		if start, err = peek(in); err != nil {
			return nil, "", err
		}
	}
	return in, start, refuseForeign(start)
}

func refuseForeign(start string) error {
	for _, kind := range foreign {
		if strings.HasPrefix(start, kind.magic) {
			return errors.New("this is " + kind.advice)
		}
	}
	switch kind := http.DetectContentType([]byte(strings.TrimPrefix(start, bom))); {
	case strings.HasPrefix(kind, "text/html"):
		return errors.New("this is a web page (HTML), which a download gives after a sign-in or an error: get the data file itself")
	case strings.HasPrefix(kind, "text/xml"):
		return errors.New("this is XML: export it as JSON Lines or CSV")
	}
	return nil
}

// asUTF8 converts content that starts with a UTF-16 byte order mark.
func asUTF8(content io.Reader, start string) io.Reader {
	if strings.HasPrefix(start, "\xff\xfe") || strings.HasPrefix(start, "\xfe\xff") {
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Reader(content)
	}
	return content
}

// peek gives the first bytes: those that have arrived, and enough for a magic number.
func peek(in *bufio.Reader) (string, error) {
	if _, err := in.Peek(len(parquetMagic)); err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	start, err := in.Peek(min(in.Buffered(), 512))
	return string(start), err
}

// unpacker reads compressed data, and explains its errors.
type unpacker struct {
	name string
	in   io.Reader
}

func (u unpacker) Read(p []byte) (int, error) {
	n, err := u.in.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(u.name, err)
	}
	return n, err
}

func damaged(what string, err error) error {
	return fmt.Errorf("the %s is cut short or damaged (%v): copy or export the file again", what, err) //nolint:errorlint // must not pass for io.EOF
}
