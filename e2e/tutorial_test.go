package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestTutorial runs the tutorial's shell blocks in order, and looks for each text block's lines in the output before it.
func TestTutorial(t *testing.T) {
	if _, err := exec.LookPath("duckdb"); err != nil {
		t.Skip("duckdb is not on PATH")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	binary, err := build()
	must(err)
	page, err := os.ReadFile("../docs/tutorial.md")
	must(err)
	dir := t.TempDir()
	for _, folder := range []string{"examples", "deploy"} {
		must(os.CopyFS(filepath.Join(dir, folder), os.DirFS("../"+folder)))
	}
	var output []byte
	checked := 0
	for _, block := range regexp.MustCompile("(?ms)^```(sh|text)\n(.*?)^```$").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "sh" {
			shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", block[2])
			shell.Dir, shell.Env = dir, []string{"HOME=" + dir, "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "GCE_METADATA_HOST=127.0.0.1:9"}
			if output, err = shell.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", block[2], err, output)
			}
			continue
		}
		for line := range strings.Lines(block[2]) {
			checked++
			if !strings.Contains(string(output), strings.TrimSpace(line)) {
				t.Errorf("the tutorial shows %q, but the output is:\n%s", line, output)
			}
		}
	}
	if checked == 0 {
		t.Error("the tutorial shows no output")
	}
}
