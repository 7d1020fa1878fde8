package proto

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"nestd/proto/decode"
)

const plainPipeline = `
time: "@publish_time"
key: {k: STRING}
arrays:
  e:
    fields: {text: STRING, numbers: ARRAY<BIGNUMERIC>}`

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

func list(element string, n int) string {
	return "[" + strings.Repeat(element+",", n-1) + element + "]"
}

func TestLimits(t *testing.T) {
	l := newLayout(t, plainPipeline)
	text := func(n int) string { return `{"text":"` + strings.Repeat("x", n) + `"}` }
	for _, c := range []struct{ name, within, past, reason string }{
		{"depth", nested(decode.MaxDepth), nested(decode.MaxDepth + 1), "100 levels"},
		{"depth past the JSON library's own limit", "{}", nested(1_000_000), "100 levels"},
		{"values", `{"a":` + list("0", decode.MaxValues-1) + "}", `{"a":` + list("0", decode.MaxValues) + "}", "1000000 fields"},
		{"size", text(MaxEventBytes - 100), text(MaxEventBytes), "9000000 bytes"},
		{"size that encoding multiplies", "{}", `{"numbers":` + list("1e38", 300_000) + "}", "9000000 bytes"},
		{"events in a message", list("{}", decode.MaxMessageEvents), list("{}", decode.MaxMessageEvents+1), "500000 events"},
		{"lines in a message", "{}", "{}\n" + strings.Repeat("?\n", decode.MaxMessageEvents), "500000 events"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if out := encodeText(l, c.within); len(out.Letters) > 0 {
				t.Errorf("within the limit: %s", out.Letters[0].Reason)
			}
			out := encodeText(l, c.past)
			if len(out.Events) > 0 || len(out.Letters) != 1 {
				t.Fatalf("%d events and %d letters, want one letter", len(out.Events), len(out.Letters))
			}
			letter := out.Letters[0]
			checkReason(t, letter)
			if letter.Cause != OverLimit || !strings.Contains(letter.Reason, c.reason) {
				t.Errorf("%s: %s", letter.Cause, letter.Reason)
			}
			if string(readLetter(t, letter).Data) != c.past {
				t.Error("the letter lacks the whole event")
			}
		})
	}
}

func TestEventPastLimitSparesItsNeighbours(t *testing.T) {
	l := newLayout(t, plainPipeline)
	for _, message := range []string{"[{}," + nested(decode.MaxDepth+1) + ",{}]", "{}\n" + nested(100_000) + "\n{}", "[{},{\"text\":\"\xff\"},{}]"} {
		if out := encodeText(l, message); len(out.Events) != 2 || len(out.Letters) != 1 {
			t.Errorf("%.30q gives %d events and %d letters", message, len(out.Events), len(out.Letters))
		}
	}
}

// Each of these would run for hours if any step took time in proportion to the square of its input.
func TestAwkwardMessagesEnd(t *testing.T) {
	var wide strings.Builder
	for i := range 200_000 {
		fmt.Fprintf(&wide, `"field%d":1,`, 200_000-i)
	}
	l := newLayout(t, plainPipeline)
	for name, message := range map[string]string{
		"blank lines":         "{bad" + strings.Repeat("\n", 5<<20),
		"unclosed lists":      strings.Repeat("[", 5<<20),
		"many unknown fields": "{" + wide.String() + `"k":"k"}`,
		"a long key":          `{"` + strings.Repeat("k", 1<<20) + `":{` + wide.String() + `"k":"k"}}`,
	} {
		if out := encodeText(l, message); len(out.Events)+len(out.Letters) != 1 {
			t.Errorf("%s: %d events and %d letters", name, len(out.Events), len(out.Letters))
		}
	}
}

func escapedAttributes() map[string]string {
	attributes := map[string]string{}
	for i := range 100 {
		attributes[fmt.Sprint("name", i)] = strings.Repeat("<", 1024)
	}
	return attributes
}

func TestLargestLetterFitsAppends(t *testing.T) {
	const maxRequest = 10_400_000
	data := bytes.Repeat([]byte("?"), 10<<20)
	out := encodeMessage(newLayout(t, plainPipeline), Message{ID: []byte("m"), Data: data, Attributes: escapedAttributes()})
	var joined []byte
	for i, letter := range out.Letters {
		if len(letter.Row) > maxRequest-100 || i > 0 && letter.ID == out.Letters[i-1].ID {
			t.Errorf("piece %d has %d bytes and id %d", i, len(letter.Row), letter.ID)
		}
		joined = append(joined, readLetter(t, letter).Data...)
	}
	if !bytes.Equal(joined, data) {
		t.Errorf("the pieces have %d bytes of %d", len(joined), len(data))
	}
}

func TestLettersOfNeighbouringMessagesShareAGroup(t *testing.T) {
	layout := newLayout(t, plainPipeline)
	group := func(id string) uint64 {
		return encodeMessage(layout, Message{ID: []byte(id), Data: []byte("?")}).Letters[0].Group
	}
	if group("7000") != group("7999") || group("7999") == group("8000") || group("") != group("1") {
		t.Error("groups do not go by the thousand")
	}
}

func TestLettersDoNotMultiplyAttributes(t *testing.T) {
	const letters = 2000
	attributes := map[string]string{}
	for name, text := range escapedAttributes() {
		attributes[name] = strings.Repeat("a", len(text))
	}
	out := encodeMessage(newLayout(t, plainPipeline), Message{Data: []byte("{}" + strings.Repeat(" 1", letters)), PublishTime: testNow, Attributes: attributes})
	size := 0
	for _, letter := range out.Letters {
		size += len(letter.Row)
	}
	if len(out.Letters) != letters || size > 20<<20 {
		t.Errorf("%d letters of %d bytes in all", len(out.Letters), size)
	}
}

func TestUnmappedFieldsAreTalliedWithinBounds(t *testing.T) {
	encoder, out := newLayout(t, plainPipeline).NewMapper(), &Batch{}
	out.Reset(testNow, AllDays)
	for i := range 1000 {
		encoder.Map(&Message{Data: fmt.Appendf(nil, `{"always":1,"never":null,"once%d":1}`, i), PublishTime: testNow}, out)
	}
	if counts := encoder.Unmapped.Counts(); len(counts) != 101 || counts["always"] != 1000 || counts["never"] != 0 || counts[OtherPaths] != 901 {
		t.Errorf("%d paths; always %d, others %d", len(counts), counts["always"], counts[OtherPaths])
	}
}
