package backfill

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"nestd/internal/files"
)

const historyFile = "history.json"

// history is what backfills have written to one table. It is a stored format, and holds no event's contents.
type history struct {
	Table string `json:"table"` // its identity: a table that was made again has no history
	// Files go by the id of their first record, so a file is known under any name. The longest is last.
	Files map[uint64][]version `json:"files"`
	// Samples are hashes of some records' text, which detect old records in other files or places.
	Samples map[uint64]bool `json:"samples"`
}

// version is as much of a file as was written.
type version struct {
	Name    string `json:"name"`
	Records int64  `json:"records"`
	Last    uint64 `json:"last"` // the id of its last record, which stands for them all
}

func newHistory(table string) *history {
	return &history{Table: table, Files: map[uint64][]version{}, Samples: map[uint64]bool{}}
}

func loadHistory(space *workspace, table string) (*history, error) {
	saved := newHistory("")
	text, err := space.readFile(historyFile)
	if err == nil {
		err = json.Unmarshal(text, saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot tell what earlier backfills wrote: %w; restore or delete %s and name only new files", err, space.describe(historyFile))
	}
	if saved.Table != table {
		return newHistory(table), nil
	}
	return saved, nil
}

func (h *history) save(space *workspace) error {
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return space.writeFile(historyFile, text)
}

// input is the records of a job, as the history sees them.
type input struct {
	reader *files.Reader
	known  *history
	again  bool

	record  *files.Record // the one at hand; nil after the last
	count   int64         // of the records before it
	chain   uint64        // a hash of those
	earlier int64         // how many of those the history has

	written []version // the history's files that start like the one at hand
	proven  bool      // its records so far are those of one of them, or more
	files   []seen
	samples []uint64
}

// seen is a file of the job.
type seen struct {
	first uint64
	version
}

// newInput reads the first record.
func newInput(reader *files.Reader, known *history) (*input, error) {
	in := &input{reader: reader, known: known, proven: true}
	return in, in.fetch()
}

func short(id files.ID) uint64 { return binary.LittleEndian.Uint64(id[:]) }

// head stands for the start of the input.
func (in *input) head() uint64 {
	if in.record == nil {
		return 0
	}
	return short(in.record.ID)
}

// isNew reports whether no backfill has written the record at hand.
func (in *input) isNew() bool {
	return in.again || in.written == nil || in.record.Ordinal >= in.longest().Records
}

func (in *input) longest() *version { return &in.written[len(in.written)-1] }

// next moves on by one record.
func (in *input) next() error {
	record, file := in.record, &in.files[len(in.files)-1]
	file.Records, file.Last = record.Ordinal+1, short(record.ID)
	if !in.isNew() {
		in.proven = slices.ContainsFunc(in.written, func(v version) bool { return v.Last == file.Last })
		in.earlier++
		if !in.proven && file.Records == in.longest().Records {
			return in.changed()
		}
	}
	in.count, in.chain = in.count+1, xxh3.HashSeed(record.ID[:], in.chain)
	return in.fetch()
}

func (in *input) fetch() (err error) {
	if in.record, err = in.reader.Next(); errors.Is(err, io.EOF) {
		in.record = nil
	} else if err != nil {
		return err
	}
	if in.record != nil && in.record.Ordinal > 0 {
		return nil
	}
	if !in.proven {
		return in.changed()
	}
	if in.record != nil {
		in.written, in.files = in.known.Files[in.head()], append(in.files, seen{in.head(), version{Name: in.record.File}})
	}
	return nil
}

const againAdvice = "give only the records that are new, and add --again to have them written unchecked"

func (in *input) changed() error {
	return refusal(fmt.Sprintf("%s starts like %s, whose %d records an earlier backfill wrote, but does not go on like it, "+
		"so its new records cannot be told from the old; %s", in.files[len(in.files)-1].Name, in.longest().Name, in.longest().Records, againAdvice))
}

// sample keeps the hash of each file's first record, of a job's first hundred or so, and then of ever fewer,
// down to one in 4,096. It reports whether the history has that of the record at hand.
func (in *input) sample() (known bool) {
	const dense, sparsest = 128, 4096
	sum := xxh3.Hash(in.record.Data)
	if oneIn := uint64(min(in.count/dense+1, sparsest)); in.record.Ordinal == 0 || sum <= math.MaxUint64/oneIn {
		in.samples = append(in.samples, sum)
	}
	return !in.again && in.known.Samples[sum]
}

func (in *input) repeated() error {
	return refusal(in.record.Where() + ": an earlier backfill wrote this same record from another file or place, " +
		"so these files probably repeat more of it; " + againAdvice)
}

// history adds the input, which has been read to its end, to what was known.
func (in *input) history(table string) *history {
	h := in.known
	h.Table = table
	for _, file := range in.files {
		alike := slices.DeleteFunc(h.Files[file.first], func(v version) bool { return v.Last == file.Last })
		alike = append(alike, file.version)
		slices.SortFunc(alike, func(a, b version) int { return cmp.Compare(a.Records, b.Records) })
		h.Files[file.first] = alike
	}
	for _, sum := range in.samples {
		h.Samples[sum] = true
	}
	return h
}
