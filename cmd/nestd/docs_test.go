package main

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"nestd/ingest"
	"nestd/internal/admin"
	"nestd/internal/config"
	"nestd/internal/daemon"
	"nestd/proto/spec"
)

var repository = os.DirFS("../..")

// shipped gives the text of each file whose path matches.
func shipped(t *testing.T, pattern string) map[string]string {
	texts, matches := map[string]string{}, regexp.MustCompile(pattern).MatchString
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{".git", ".terraform", "node_modules"}, entry.Name()) {
			return fs.SkipDir
		} else if err == nil && !entry.IsDir() && matches(name) {
			var text []byte
			text, err = fs.ReadFile(repository, name)
			texts[name] = string(text)
		}
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("no files like %s: %v", pattern, err)
	}
	return texts
}

const manualPages = `^(README|(docs|examples|deploy)/.*)\.md$`

var codeFence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func fencedCode(page string, languages ...string) (blocks []string) {
	for _, m := range codeFence.FindAllStringSubmatch(page, -1) {
		if slices.Contains(languages, m[1]) {
			blocks = append(blocks, m[2])
		}
	}
	return blocks
}

func inlineCode(page string) []string {
	return captures("`([^`]+)`", codeFence.ReplaceAllString(page, ""))
}

func captures(pattern, text string) (found []string) {
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

func TestShippedConfigsPassCheck(t *testing.T) {
	complete, checked := regexp.MustCompile(`(?ms)^project:.*^pipelines:`).MatchString, map[string]int{}
	check := func(name, text string) {
		if !complete(text) {
			return
		}
		file := filepath.Join(t.TempDir(), "nestd.yaml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := invoke(t, "check", "--config", file); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		checked[strings.Split(name, "/")[0]]++
	}
	for name, text := range shipped(t, `^(examples|deploy)/.*\.ya?ml$`) {
		check(name, text)
	}
	for name, page := range shipped(t, manualPages) {
		for _, block := range fencedCode(page, "yaml") {
			check(name, block)
		}
	}
	if checked["examples"] == 0 || checked["deploy"] == 0 || checked["docs"] == 0 {
		t.Errorf("too few configs were found: %v", checked)
	}
}

// vocabulary is what the docs may name.
type vocabulary struct {
	metrics []string
	words   map[string]bool // of the code and the deployment files: Terraform variables, columns, other tools' flags
}

func newVocabulary(t *testing.T) vocabulary {
	v := vocabulary{metrics: servedMetrics(t), words: map[string]bool{}}
	for name, text := range shipped(t, `\.(go|tf|yaml|sql|jsonl|sh)$|^\.ci/|^Dockerfile$`) {
		if !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "deploy/monitoring/") {
			for _, word := range captures(`(--[a-z][-a-z]*|\w+)`, text) {
				v.words[word] = true
			}
		}
	}
	return v
}

func servedMetrics(t *testing.T) []string {
	server, err := admin.Listen(t.Context(), "127.0.0.1:0", "test", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	server.Watch(func() daemon.Status {
		return daemon.Status{Pipelines: []ingest.Status{{Config: &spec.Pipeline{Name: "p"}, Unmapped: map[string]int64{"field": 1}}}}
	})
	response, err := http.Get(server.URL() + "metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return captures(`(?m)^(?:# TYPE )?(nestd_\w+)`, string(text))
}

func (v vocabulary) metricFaults(text string) (faults []string) {
	for _, name := range captures(`\b(nestd_[a-z_]+)`, text) {
		family := strings.HasSuffix(name, "_") // as in nestd_events_*
		if !v.words[name] && !slices.ContainsFunc(v.metrics, func(m string) bool { return m == name || family && strings.HasPrefix(m, name) }) {
			faults = append(faults, "no metric "+name)
		}
	}
	return faults
}

// commandFaults looks at each call of nestd in some lines of shell.
func commandFaults(script string) (faults []string) {
	script = strings.ReplaceAll(script, "\\\n", " ")
	for _, line := range captures(`(?m)(?:^|[|(]|&&|^\$) *(?:\w+=\S* )*(?:\S*/)?nestd ([a-z-][^|#>&)\n]*)`, script) {
		cmd, rest, err := rootCommand().Find(strings.Fields(line))
		if err != nil || cmd.HasSubCommands() && len(rest) > 0 && rest[0][0] != '-' {
			faults = append(faults, "no command nestd "+line)
			continue
		}
		cmd.InitDefaultHelpFlag()
		cmd.InitDefaultVersionFlag()
		for _, name := range captures(`(?:^| )(--[a-z][-a-z]*|-[a-z]\b)`, line) {
			if len(name) > 2 && cmd.Flag(name[2:]) == nil || len(name) == 2 && cmd.Flags().ShorthandLookup(name[1:]) == nil {
				faults = append(faults, cmd.CommandPath()+" has no flag "+name)
			}
		}
	}
	return faults
}

// keyFaults looks where only a config key can stand: in a table of keys, at the left of YAML, and under a section of settings.
func keyFaults(page string) (faults []string) {
	const section = `\b(?:window|partition|summary)`
	var names []string
	for _, table := range captures(`(?m)^\| Key \|.*\n((?:\|.*\n)+)`, page) {
		names = append(names, captures("(?m)^\\| `(\\w+)`", table)...)
	}
	blocks := fencedCode(page, "yaml")
	for _, block := range blocks {
		names = append(names, captures(`(?m)^(\w+):`, block)...)
	}
	for _, code := range append(blocks, inlineCode(page)...) {
		names = append(names, captures(`^`+section+`\.([a-z_]+)$`, code)...)
		for _, settings := range captures(section+`: \{([^}]*)`, code) {
			names = append(names, captures(`(\w+):`, settings)...)
		}
	}
	for _, name := range names {
		if !slices.Contains(config.Keys(), name) {
			faults = append(faults, "no config key "+name)
		}
	}
	return faults
}

// nameFaults looks at what resembles a flag or a config key, but may also be a name from the code or from the page's examples.
func (v vocabulary) nameFaults(page string) (faults []string) {
	examples, commands := strings.Join(codeFence.FindAllString(page, -1), "\n"), commandsUnder(rootCommand())
	keyParts := strings.Split(strings.Join(config.Keys(), "_"), "_")
	for _, name := range captures(`(?m)^(--[a-z][-a-z]*|[a-z]+(?:_[a-z]+)+)(?:$|[ :=])`, strings.Join(inlineCode(page), "\n")) {
		isFlag := func(cmd *cobra.Command) bool {
			return name[0] == '-' && (name == "--help" || cmd.Flag(name[2:]) != nil)
		}
		suspect := name[0] == '-' || slices.ContainsFunc(strings.Split(name, "_"), func(part string) bool { return slices.Contains(keyParts, part) })
		if suspect && !v.words[name] && !slices.Contains(v.metrics, name) && !strings.Contains(examples, name) && !slices.ContainsFunc(commands, isFlag) {
			faults = append(faults, "no flag, config key or other name "+name)
		}
	}
	return faults
}

func anchorOf(heading string) string {
	return strings.ReplaceAll(regexp.MustCompile(`[^-\w ]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func linkFaults(name, page string) (faults []string) {
	for _, link := range captures(`\]\(([^):]+)\)`, codeFence.ReplaceAllString(page, "")) {
		file, anchor, _ := strings.Cut(link, "#")
		target := path.Join(path.Dir(name), file)
		if file == "" {
			target = name
		}
		text, _ := fs.ReadFile(repository, target) // a folder has no headings
		if _, err := fs.Stat(repository, target); err != nil {
			faults = append(faults, "no file "+link)
		} else if anchor != "" && !slices.ContainsFunc(captures(`(?m)^#+ (.*)`, string(text)), func(h string) bool { return anchorOf(h) == anchor }) {
			faults = append(faults, "no heading "+link)
		}
	}
	return faults
}

func (v vocabulary) faults(name, page string) []string {
	shell := strings.Join(fencedCode(page, "sh", "bash", "console"), "\n")
	for _, code := range inlineCode(page) {
		shell += "\n" + strings.Join(strings.Fields(code), " ")
	}
	return slices.Concat(v.metricFaults(page), commandFaults(shell), keyFaults(page), v.nameFaults(page), linkFaults(name, page))
}

func TestDocsNameOnlyWhatExists(t *testing.T) {
	v, texts := newVocabulary(t), shipped(t, manualPages+`|^deploy/monitoring/.*\.(yaml|json)$`)
	for name, text := range texts {
		for _, fault := range v.faults(name, text) {
			t.Errorf("%s: %s", name, fault)
		}
	}
	for _, metric := range v.metrics {
		if series := regexp.MustCompile(`_(bucket|sum|count)$`); !strings.Contains(texts["docs/monitoring.md"], "`"+series.ReplaceAllString(metric, "")+"`") {
			t.Errorf("docs/monitoring.md lacks %s", metric)
		}
	}

	for _, wrong := range []string{
		"rate(nestd_events_lost_total[5m])", "`nestd dead purge`", "`nestd undo`", "```sh\nnestd run \\\n  --live\n```", "`--turbo`",
		"`max_patience`", "`window.patience`", "`window: {grace: 1m, patience: 2m}`", "```yaml\nzone: UTC\n```", "| Key | Meaning |\n|---|---|\n| `zone` | |\n",
		"[a](absent.md)", "[a](config.md#absent)",
	} {
		if len(v.faults("docs/test.md", wrong)) == 0 {
			t.Errorf("%q would go unnoticed", wrong)
		}
	}
}
