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

// Parse reads a config. Its error has a line for each problem: "name:LINE:COLUMN: what is wrong; the fix".
// A nil env has no variables.
func Parse(name string, text []byte, env Env) (*Config, error) {
	if env == nil {
		env = func(string) (string, bool) { return "", false }
	}
	nodes := &nodeReader{}
	l := &loader{nodeReader: nodes, env: env, pipelines: newPipelineLoader(nodes, env, filepath.Dir(name), string(text))}
	root := (&documentReader{nodes, env}).document(text)
	if !l.failed() {
		l.root(root)
	}
	if l.failed() {
		return nil, l.report(name)
	}
	return &l.config, nil
}

// loader reads the keys at the top of a file.
type loader struct {
	*nodeReader
	env       Env
	pipelines *pipelineLoader
	config    Config
}

func (l *loader) root(n *yaml.Node) {
	s := l.section(n, topSection)
	if n := l.need(s, "project", "project: my-project"); n != nil {
		l.config.Project = l.project(n, l.text(n))
		l.pipelines.defaultProject = l.config.Project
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
		l.config.Pipelines = append(l.config.Pipelines, l.pipelines.pipeline(e))
	}
}

var (
	pipelineName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
	projectID    = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*:)?[a-z0-9][a-z0-9-]*$`)
)

func (l *nodeReader) project(n *yaml.Node, id string) string {
	if !projectID.MatchString(id) {
		l.fail(n, "%s is not a project id; use the id, in lower-case letters, digits and hyphens, not the display name", quote(id))
	}
	return id
}

func (l *loader) state(n *yaml.Node) string {
	dir := l.text(n)
	switch strings.ToLower(dir) {
	case "none":
		l.pipelines.stateIsNone = true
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
