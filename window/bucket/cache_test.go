package bucket_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"nestd/internal/local/cloudstorage"
)

// openTables writes tables of random bytes, and opens them in a new instance.
func (w *world) openTables(sizes ...int) (contents [][]byte, files []io.ReaderAt) {
	writer, source := w.takeOver("writer"), rand.NewChaCha8([32]byte{})
	for i, size := range sizes {
		contents = append(contents, make([]byte, size))
		_, _ = source.Read(contents[i])
		w.save(writer, fmt.Sprintf("p/%d.sst", i), string(contents[i]))
	}
	reader := w.takeOver("reader")
	for i := range sizes {
		f, err := reader.Remote().Open(fmt.Sprintf("p/%d.sst", i))
		w.must(err)
		files = append(files, f)
	}
	return contents, files
}

func TestAnyReadGivesTheTablesBytes(t *testing.T) {
	for _, capacity := range []int64{1, 300 << 10, 8 << 20} {
		test(t, func(w *world) {
			w.cacheBytes = capacity
			contents, files := w.openTables(1, 64<<10, 64<<10+1, 200_000, 1_500_000)
			random, next := rand.New(rand.NewPCG(uint64(capacity), 0)), make([]int, len(files))
			for range 2000 {
				i := random.IntN(len(files))
				if next[i] >= len(contents[i]) || random.IntN(5) == 0 {
					next[i] = random.IntN(len(contents[i]))
				}
				got := make([]byte, 1+random.IntN(1<<random.IntN(18)))
				n, err := files[i].ReadAt(got, int64(next[i]))
				want := contents[i][next[i]:min(next[i]+len(got), len(contents[i]))]
				if !bytes.Equal(got[:n], want) || (err == nil) != (n == len(got)) {
					w.Fatalf("table %d: %d bytes at %d gave %d, %v", i, len(got), next[i], n, err)
				}
				next[i] += n
			}
		})
	}
}

// Reading block by block would take 50 ms for each 32 KiB, which is 77 s. The cache is as tight as at a hundred tables.
func TestTablesThatAreMergedAreReadAheadTogether(t *testing.T) {
	const total, block = 48 << 20, 32 << 10
	for _, c := range []struct{ tables, mostReads int }{{1, 30}, {24, 330}} {
		test(t, func(w *world) {
			w.cacheBytes = 14 << 20
			sizes := make([]int, c.tables)
			for i := range sizes {
				sizes[i] = total / c.tables
			}
			_, files := w.openTables(sizes...)
			w.bucket.SetFaults(func(cloudstorage.Method, string) cloudstorage.Fault {
				time.Sleep(50 * time.Millisecond)
				return cloudstorage.None
			})
			began, reads, buffer := time.Now(), w.bucket.Calls(cloudstorage.Get), make([]byte, block)
			random := rand.New(rand.NewPCG(1, 1))
			for offset := 0; offset < sizes[0]; offset += block {
				random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
				for _, f := range files {
					_, err := f.ReadAt(buffer, int64(offset))
					w.must(err)
				}
			}
			if took, made := time.Since(began), w.bucket.Calls(cloudstorage.Get)-reads; took > 1500*time.Millisecond || made > c.mostReads {
				w.Errorf("%d tables took %v and %d reads", c.tables, took, made)
			}
		})
	}
}
