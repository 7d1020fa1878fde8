package plan

import (
	"sync"

	"github.com/klauspost/compress/zstd"
)

// batchEvents is the size of the batches that docs/producers.md publishes.
const batchEvents = 100

var compressor = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)) // the option is valid
	return encoder
})

// compressionMeter measures how well the first events of a sample compress in batches.
type compressionMeter struct {
	batch, output     []byte
	events            int
	plain, compressed int64
}

func (m *compressionMeter) add(event []byte) {
	const enoughBytes, maxBatchBytes = 16 << 20, 1 << 20
	if m.plain >= enoughBytes {
		return
	}
	m.batch = append(append(m.batch, event...), '\n')
	m.events++
	if m.events == batchEvents || len(m.batch) >= maxBatchBytes {
		m.flush()
	}
}

func (m *compressionMeter) flush() {
	m.output = compressor().EncodeAll(m.batch, m.output[:0])
	m.plain += int64(len(m.batch) - m.events)
	m.compressed += int64(len(m.output))
	m.batch, m.events = m.batch[:0], 0
}

// estimate gives the compressed size of a whole sample of this many bytes.
func (m *compressionMeter) estimate(sampleBytes int64) int64 {
	if m.events > 0 {
		m.flush()
	}
	return int64(float64(sampleBytes) * float64(m.compressed) / float64(max(m.plain, 1)))
}
