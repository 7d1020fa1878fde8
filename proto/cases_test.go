package proto

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

// TestCases plays each file of testdata, section by section:
//
//	pipeline  a config; a later one is a reload
//	messages  one a line, with ⏎ for a line feed; each has the attribute Region=eu
//	letters   those of the messages before, as "cause | part of the reason | data"
//	rows      of all events so far, in any order; a section of letters must have claimed every letter
func TestCases(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no cases: ", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			c := &caseRun{T: t, windows: map[string][]Event{}}
			for _, section := range archive.Files {
				lines := strings.Split(strings.TrimSpace(string(section.Data)), "\n")
				switch section.Name {
				case "pipeline":
					c.layout = nextLayout(t, c.layout, string(section.Data))
				case "messages":
					c.publish(lines)
				case "letters":
					c.checkLetters(lines)
				case "rows":
					c.checkLetters(nil)
					c.checkRows(lines)
				default:
					t.Fatal("unknown section ", section.Name)
				}
			}
		})
	}
}

type caseRun struct {
	*testing.T
	layout   *Layout
	messages int
	windows  map[string][]Event
	letters  []DeadLetter
}

func (c *caseRun) publish(lines []string) {
	// One encoder and one batch for all, so that anything that an event leaves behind in them shows.
	encoder, out := c.layout.NewMapper(), &Batch{}
	out.Reset(testNow, c.layout.Streamable(testNow))
	for _, line := range lines {
		c.messages++
		encoder.Map(&Message{
			ID: fmt.Appendf(nil, "m%d", c.messages), Data: []byte(strings.ReplaceAll(line, "⏎", "\n")),
			PublishTime: testNow, Attributes: map[string]string{"Region": "eu"},
		}, out)
	}
	for _, e := range out.Events {
		checkRebuilt(c, c.layout, e)
		c.windows[string(e.Key)] = append(c.windows[string(e.Key)], e)
	}
	c.letters = append(c.letters, out.Letters...)
}

func (c *caseRun) checkLetters(want []string) {
	for i, l := range c.letters {
		checkReason(c, l)
		data := strings.ReplaceAll(string(readLetter(c, l).Data), "\n", "⏎")
		if i < len(want) {
			parts := strings.SplitN(want[i], " | ", 3)
			if parts[0] == string(l.Cause) && strings.Contains(l.Reason, parts[1]) && parts[2] == data {
				continue
			}
		}
		c.Errorf("unexpected letter %d: %s | %s | %s", i+1, l.Cause, l.Reason, data)
	}
	if len(c.letters) < len(want) {
		c.Errorf("%d letters, want %d", len(c.letters), len(want))
	}
	c.letters = nil
}

func (c *caseRun) checkRows(want []string) {
	var got []string
	d := decoderOf(c, c.layout.Row)
	for events := range maps.Values(c.windows) {
		row, _ := foldEvents(c, c.layout, events...)
		got = append(got, d.json(c, row))
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		c.Errorf("got rows\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
