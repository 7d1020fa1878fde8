package infer

import (
	"fmt"
	"math"
	"strconv"

	"github.com/zeebo/xxh3"

	"nestd/proto"
	"nestd/proto/spec"
)

// Outcome is what the encoder made of the sample, with a row for each key and day.
type Outcome struct {
	Events, Rows, Duplicates, Dead int
	proto.Size
	FlatAsText int64 // Flat, had the hex columns stayed STRING
}

// Summary says what the outcome saves.
func (o Outcome) Summary() string {
	text := fmt.Sprintf("%s became %s", count(o.Events, "event"), count(o.Rows, "row"))
	if o.Duplicates > 0 {
		text += ", " + count(o.Duplicates, "duplicate")
	}
	text += fmt.Sprintf(" and %s.\nLogical bytes: %s than a flat table of the same columns", count(o.Dead, "dead letter"), change(o.Nested, o.Flat))
	if o.FlatAsText > o.Flat {
		text += fmt.Sprintf(", %s than one with hex as STRING", change(o.Nested, o.FlatAsText))
	}
	if text += "."; float64(o.Nested) > (1-worthwhile)*float64(o.Flat) {
		text += "\nNesting does not pay on this sample. It needs several events for each key and day: sample whole days."
	}
	return text
}

func change(nested, flat int64) string {
	percent, direction := 100*(1-float64(nested)/float64(flat)), "fewer"
	if percent < 0 {
		direction = "more"
	}
	return fmt.Sprintf("%.1f%% %s", math.Abs(percent), direction)
}

// proof runs events through the encoder and the folder, and keeps only hashes of them.
type proof struct {
	Outcome
	folder       *proto.Folder
	shared       map[uint64]int64  // by row: the bytes that its events have in common
	fingerprints map[uint64]uint64 // by row and id; nil if ids are known to be unique
	row          []byte
	dead, reused tally
	old          int
}

func (d *design) prove(pipeline *spec.Pipeline) (Outcome, error) {
	layout, err := proto.NewLayout(pipeline, proto.Numbering{})
	if err != nil {
		return Outcome{}, err
	}
	p := proof{folder: layout.NewFolder(), shared: map[uint64]int64{}}
	if d.ID != "" {
		p.fingerprints = map[uint64]uint64{}
	}
	encoder, streamable := layout.NewMapper(), layout.Streamable(d.Now)
	message := proto.Message{PublishTime: d.Now}
	var batch proto.Batch
	err = d.sample.each("trying the config", func(data []byte, at place) error {
		p.Events++
		message.Data, message.ID = data, strconv.AppendInt(message.ID[:0], int64(p.Events), 10)
		batch.Reset(d.Now, proto.AllDays)
		if encoder.Map(&message, &batch); len(batch.Letters) > 0 {
			p.dead.add(at.String() + ": " + batch.Letters[0].Reason)
			return nil
		}
		event := &batch.Events[0]
		if event.Day < streamable.First {
			p.old++
		}
		return p.add(event, at)
	})
	switch {
	case err != nil:
		return Outcome{}, err
	case p.reused.n > 0:
		return Outcome{}, fmt.Errorf("--id %s is not unique: %s with other values would be dead letters, the first at %s; "+
			"name another field, or leave --id out", d.id.label(), count(p.reused.n, "repeat"), p.reused.first)
	case p.dead.n*2 > p.Events:
		return Outcome{}, fmt.Errorf("%s (%s in all)", p.dead.first, count(p.dead.n, "such event"))
	case p.dead.n > 0:
		d.warn(fmt.Sprintf("%s would be dead letters. The first is %s", count(p.dead.n, "event"), p.dead.first))
	}
	if p.old > 0 {
		d.warn("BigQuery's Write API takes no day older than ten years; nestd backfill loads those (" + count(p.old, "event") + " here)")
	}
	p.Rows, p.Dead, p.FlatAsText = len(p.shared), p.dead.n, p.Flat
	for c := range leaves(d.columns) {
		if c.spec.Format == "hex" && p.dead.n+p.Duplicates == 0 {
			p.FlatAsText += int64(c.scalar.values * c.scalar.maxLength / 2)
		}
	}
	return p.Outcome, nil
}

// add counts an event's bytes without holding its row. Folding an event twice shows what an element adds,
// and so what the row's events share.
func (p *proof) add(event *proto.Event, at place) (err error) {
	row := xxh3.Hash(event.Key)
	if p.fingerprints != nil {
		id := mix(row, event.ID)
		if earlier, seen := p.fingerprints[id]; seen {
			if p.Duplicates++; !p.folder.Repeats(event.Key, event.Body, earlier) {
				p.reused.add(at.String())
			}
			return nil
		}
		p.fingerprints[id] = p.folder.Fingerprint(event.Body)
	}
	var once, twice proto.Size
	if p.row, once, err = p.folder.Fold(p.row[:0], event.Key, [][]byte{event.Body}, 0); err != nil {
		return err
	}
	shared, seen := p.shared[row]
	p.Nested, p.Flat = p.Nested+once.Nested-shared, p.Flat+once.Flat
	if !seen {
		p.row, twice, err = p.folder.Fold(p.row[:0], event.Key, [][]byte{event.Body, event.Body}, 0)
		p.shared[row] = 2*once.Nested - twice.Nested
	}
	return err
}
