package examples

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"nestd/internal/config"
	"nestd/internal/sql"
	"nestd/proto"
)

func read(t *testing.T, pattern string) (paths, texts []string) {
	paths, _ = filepath.Glob(pattern) // the patterns are valid
	if paths == nil {
		t.Fatal("no", pattern)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	return paths, texts
}

func TestConfigsTakeTheirSamples(t *testing.T) {
	paths, texts := read(t, "*.yaml")
	for i, path := range paths {
		cfg, err := config.Parse(path, []byte(texts[i]), nil)
		if err != nil {
			t.Fatal(err)
		}
		layout, err := proto.NewLayout(cfg.Pipelines[0], proto.Numbering{})
		if err != nil {
			t.Fatal(err)
		}
		if err := sql.Check(layout); err != nil {
			t.Error(err)
		}
		_, sample := read(t, strings.TrimSuffix(path, ".yaml")+".jsonl")
		var batch proto.Batch
		batch.Reset(time.Now(), proto.AllDays)
		layout.NewMapper().Map(&proto.Message{Data: []byte(sample[0])}, &batch)
		if len(batch.Events)+batch.Skipped != strings.Count(sample[0], "\n") {
			t.Errorf("%s: %d events, and dead letters %v", path, len(batch.Events), batch.Letters)
		}
	}
}

// The module in /sqltest runs the examples' queries, and so the page's.
func TestTheAnalystsPageQuotesTheExamples(t *testing.T) {
	_, page := read(t, "../docs/analysts.md")
	_, queries := read(t, "*.sql")
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(page[0], -1)
	if blocks == nil {
		t.Error("the page has no queries")
	}
	for _, block := range blocks {
		if !strings.Contains(strings.Join(queries, ""), block[1]) {
			t.Errorf("no example has\n%s", block[1])
		}
	}
}
