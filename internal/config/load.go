package config

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/window/bucket"
)

const (
	maxFileSize   = 4 << 20
	defaultListen = "127.0.0.1:8080"
)

// Env looks up an environment variable, as os.LookupEnv does.
type Env func(name string) (string, bool)

// Load reads a config file in the process's environment.
func Load(path string) (*Config, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return Parse(path, text, os.LookupEnv)
}

// readFile stops one byte past maxFileSize, which is enough to tell that a file is too large.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// namedFile reads the file that the config names at n. A relative name starts at the config's folder.
func (l *loader) namedFile(n *yaml.Node, name string) []byte {
	if !filepath.IsAbs(name) {
		name = filepath.Join(l.folder, name)
	}
	text, err := readFile(name)
	if err != nil {
		l.fail(n, "%s; give a file's path, from the config's folder", err.Error())
	} else if len(text) > maxFileSize {
		l.fail(n, "%s is over 4MiB; check that this is the right file", quote(name))
	}
	return text
}

// Parse reads a config. Its error has a line for each problem: "name:LINE:COLUMN: what is wrong; the fix".
// A nil env has no variables.
func Parse(name string, text []byte, env Env) (*Config, error) {
	if env == nil {
		env = func(string) (string, bool) { return "", false }
	}
	l := &loader{
		env: env, folder: filepath.Dir(name), tables: map[string]string{},
		fileText: string(text), exprNodes: map[*string]*yaml.Node{}, rollupColumns: map[*spec.Array][]*spec.Field{},
	}
	if root := l.document(text); !l.failed() {
		l.root(root)
	}
	if l.failed() {
		return nil, l.report(name)
	}
	return &l.config, nil
}

// loader walks a file's nodes. Its methods note problems and go on with zero values, so that one run finds several.
type loader struct {
	problems
	env    Env
	config Config

	stateIsNone bool // and not just missing or wrong

	fileText string
	folder   string // where the names of other files start

	tables        map[string]string             // the pipeline that has each table, by full name
	exprNodes     map[*string]*yaml.Node        // by the address of each expression in the pipeline at hand
	rollupColumns map[*spec.Array][]*spec.Field // the name and type of each rollup
}

func (l *loader) root(n *yaml.Node) {
	s := l.section(n, topSection)
	if n := l.need(s, "project", "project: my-project"); n != nil {
		l.config.Project = l.project(n, l.text(n))
	}
	if n := l.need(s, "state", "state: /var/lib/nestd (a directory on a persistent disk) or state: none"); n != nil {
		l.config.State = l.state(n)
	}
	l.config.Listen = l.listen(s)

	pipelines := l.need(s, "pipelines", "pipelines: and, under it, a name for each subscription and table")
	if pipelines == nil {
		return
	}
	if isEmpty(pipelines) {
		l.fail(pipelines, "there are no pipelines; add one, with a subscription, a table, a time and arrays")
	}
	names := map[string]bool{}
	for _, e := range l.entries(pipelines, "pipelines, each under its name") {
		name := e.key.Value
		switch {
		case !pipelineName.MatchString(name):
			l.fail(e.key, "%s cannot name a pipeline; use up to 63 of A-Z, a-z, 0-9, _ and -, starting with a letter or digit", quote(name))
		case names[strings.ToLower(name)]:
			l.fail(e.key, "pipeline %s differs from another only in letter case; rename one", quote(name))
		case slices.Contains(pipelineSection.keys, name) && e.value.Kind == yaml.ScalarNode:
			l.fail(e.key, "%s belongs in a pipeline; put a name under pipelines, and indent the pipeline's keys under that", name)
			return
		}
		names[strings.ToLower(name)] = true
		l.config.Pipelines = append(l.config.Pipelines, l.pipeline(e))
	}
}

var (
	pipelineName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	projectID    = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*:)?[a-z0-9][a-z0-9-]*$`)
)

func (l *loader) project(n *yaml.Node, id string) string {
	if !projectID.MatchString(id) {
		l.fail(n, "%s is not a project id; use the id, in lower-case letters, digits and hyphens, not the display name", quote(id))
	}
	return id
}

func (l *loader) state(n *yaml.Node) string {
	dir := l.text(n)
	switch strings.ToLower(dir) {
	case "none":
		l.stateIsNone = true
		return ""
	case "true", "false", "yes", "no", "on", "off":
		l.fail(n, "state is not a switch; give a directory, or none")
	}
	if bucket.IsURL(dir) {
		at, err := bucket.ParseURL(dir)
		if err != nil {
			l.fail(n, "%s", err.Error())
		}
		return at.String()
	}
	if strings.HasPrefix(dir, "~") {
		l.fail(n, "~ does not expand here; write ${HOME}")
	}
	for _, variable := range []string{"K_SERVICE", "CLOUD_RUN_WORKER_POOL"} {
		if v, _ := l.env(variable); v != "" {
			l.fail(n, "this is Cloud Run (%s is set), whose disks vanish with the events on them; use state: gs://BUCKET/PREFIX, or state: none", variable)
		}
	}
	return dir
}

func (l *loader) listen(s section) string {
	if n := s.values["listen"]; n != nil {
		address := l.text(n)
		if _, port, err := net.SplitHostPort(address); err != nil || !isPort(port) {
			l.fail(n, "%s is not host:port; write %s, or :8080 for every interface", quote(address), defaultListen)
		}
		return address
	}
	port, _ := l.env("PORT")
	if port == "" {
		return defaultListen
	}
	if !isPort(port) {
		l.fail(s.node, "the environment's PORT is %s; make it a port number, or set listen", quote(port))
	}
	return ":" + port
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}
