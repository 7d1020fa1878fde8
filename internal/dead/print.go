package dead

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"nestd/proto"
	"nestd/proto/decode"
)

const timeLayout = "2006-01-02 15:04:05 MST"

// Printer shows letters. Producers choose their data and parts of their reasons, so nothing reaches
// a terminal that could act on it.
type Printer struct {
	Out  io.Writer
	Zone *time.Location
	Data bool // with each letter's data and attributes
}

// Counts prints the most frequent reasons.
func (p Printer) Counts(counts []Count) error {
	const shown = 20
	table := tabwriter.NewWriter(p.Out, 0, 0, 2, ' ', 0)
	for _, c := range counts[:min(len(counts), shown)] {
		last := ""
		if !c.Last.IsZero() {
			last = "last " + c.Last.In(p.Zone).Format(timeLayout) + "\t"
		}
		fmt.Fprintf(table, "%8d\t%s\t%s%s\n", c.Number, visible(string(c.Cause)), last, visible(c.Reason))
	}
	if len(counts) > shown {
		fmt.Fprintf(table, "and %d rarer reasons; narrow them down with --reason\n", len(counts)-shown)
	}
	return table.Flush()
}

// Text prints a letter for a person.
func (p Printer) Text(l DeadLetter) error {
	text := fmt.Sprintf("%s  message %s, position %d\n  %s: %s\n",
		l.Time.In(p.Zone).Format(timeLayout), visible(string(l.ID)), l.Position, visible(string(l.Cause)), visible(l.Reason))
	if p.Data && len(l.Attributes) > 0 {
		attributes, _ := json.Marshal(l.Attributes) // strings cannot fail
		text += "  attributes: " + visible(string(attributes)) + "\n"
	}
	if p.Data {
		text += "  data: " + visible(string(decode.Readable(l.Data, l.Attributes))) + "\n"
	}
	_, err := io.WriteString(p.Out, text)
	return err
}

// JSON prints a letter as one line. Data that is not UTF-8 goes in data_base64.
func (p Printer) JSON(l DeadLetter) error {
	line := struct {
		Time        time.Time         `json:"time"`
		Cause       proto.Cause       `json:"cause"`
		Reason      string            `json:"reason"`
		MessageID   string            `json:"message_id"`
		Position    int               `json:"position"`
		PublishTime time.Time         `json:"publish_time,omitzero"`
		Attributes  map[string]string `json:"attributes,omitempty"`
		Data        *string           `json:"data,omitempty"`
		Binary      []byte            `json:"data_base64,omitempty"`
	}{Time: l.Time, Cause: l.Cause, Reason: l.Reason, MessageID: string(l.ID), Position: l.Position, PublishTime: l.PublishTime}
	if p.Data {
		line.Attributes = l.Attributes
		if utf8.Valid(l.Data) {
			line.Data = new(string(l.Data))
		} else {
			line.Binary = l.Data
		}
	}
	text, err := json.Marshal(line)
	_, writeErr := fmt.Fprintln(p.Out, visible(string(text)))
	return cmp.Or(err, writeErr)
}

// visible escapes all that is not printable. It uses JSON's escapes, so JSON on one line keeps its meaning.
func visible(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case r == '\n':
			out.WriteString(`\n`)
		case strconv.IsGraphic(r):
			out.WriteRune(r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		}
		text = text[size:]
	}
	return out.String()
}
