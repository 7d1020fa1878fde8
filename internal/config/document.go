package config

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

// documentReader turns a file's text into nodes.
type documentReader struct {
	*nodeReader
	env Env
}

// document parses a file into a tree with no aliases, merge keys, repeated keys or variables left in it.
func (l *documentReader) document(text []byte) *yaml.Node {
	start := position{1, 1}
	if len(text) > maxFileSize {
		l.failAt(start, "the file is over 4MiB, too large for a config; check that this is the right file")
		return nil
	}
	text = mask(text)
	roots, err := decode(text)
	switch {
	case err != nil:
		l.syntaxError(text, err)
	case len(roots) == 0:
		l.failAt(start, "the file is empty; it needs project, state and pipelines, which nestd init writes from sample events")
	case len(roots) > 1:
		l.fail(roots[1], "a second YAML document starts here; keep one, and put every pipeline under its pipelines")
	default:
		r := resolver{documentReader: l, weights: map[*yaml.Node]int{}}
		return r.resolve(roots[0], true)
	}
	return nil
}

// decode gives the root of each document that is not empty.
func decode(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(roots) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; !isNull(root) {
			roots = append(roots, root)
		}
	}
	return roots, nil
}

// YAML reserves the braces of ${VAR} inside {…} and […], and a leading @ everywhere. While it parses, Unicode
// noncharacters stand in for them, one for one, so that neither needs quotes and columns stay true.
var (
	reserved = regexp.MustCompile(`\$\{\w+(:-[^{}\n]*)?\}|@(message_id|publish_time|attributes)`)
	masker   = strings.NewReplacer("{", "\ufdd0", "}", "\ufdd1", "@", "\ufdd2")
	unmasker = strings.NewReplacer("\ufdd0", "{", "\ufdd1", "}", "\ufdd2", "@")
)

func mask(text []byte) []byte {
	return reserved.ReplaceAllFunc(text, func(match []byte) []byte { return []byte(masker.Replace(string(match))) })
}

var (
	syntaxPrefix  = regexp.MustCompile(`^yaml: (line \d+: )?`)
	encodingError = regexp.MustCompile(`UTF-8|invalid Unicode character$|control characters`)
)

// syntaxError blames the first line at which the file fails in this way. The parser's own line number is that of
// the enclosing block, if it gives one at all.
func (l *documentReader) syntaxError(text []byte, err error) {
	lines := slices.Collect(bytes.Lines(text))
	i := sort.Search(len(lines)-1, func(i int) bool {
		_, sooner := decode(bytes.Join(lines[:i+1], nil))
		return sooner != nil && (sooner.Error() == err.Error() || encodingError.MatchString(sooner.Error()))
	})
	line := string(lines[i])
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	at, cause := position{i + 1, len(indent) + 1}, syntaxPrefix.ReplaceAllString(err.Error(), "")
	switch {
	case encodingError.MatchString(cause):
		l.failAt(at, "this line is not plain UTF-8 text (%s); save the file as UTF-8", cause)
	case strings.Contains(indent, "\t"):
		l.failAt(position{i + 1, strings.Index(indent, "\t") + 1}, "this line is indented with a tab, which YAML forbids; use spaces")
	case strings.Contains(string(bytes.Join(lines[max(0, i-1):i+1], nil)), "\u00a0"):
		l.failAt(at, "this line or the one above has a non-breaking space, which YAML takes for a letter; retype the spaces")
	case strings.HasPrefix(line, "```"):
		l.failAt(at, "this is a Markdown fence, not YAML; remove the ``` lines")
	case strings.Contains(cause, "cannot start any token") || strings.Contains(cause, "expected alphabetic"):
		l.failAt(at, "invalid YAML: %s; put quotes around a value that starts with %, @, *, & or `", cause)
	case strings.Contains(cause, "unknown anchor"):
		l.failAt(at, "invalid YAML: %s; define it with & further up, or put quotes around a value that starts with *", cause)
	default:
		l.failAt(at, "invalid YAML: %s; check the indentation, colons, brackets and quotes here and just above", cause)
	}
}

// A node weighs nodeWeight and the length of its text, again at each alias of it.
const (
	nodeWeight = 32
	maxWeight  = 64 << 20
	resolving  = -1
)

type resolver struct {
	*documentReader
	weights map[*yaml.Node]int // of anchored nodes
	total   int
}

// resolve rewrites n in place and gives the node to use for it. Variables expand in values, not in keys.
func (r *resolver) resolve(n *yaml.Node, isValue bool) *yaml.Node {
	if r.total > maxWeight {
		return n
	}
	before := r.total
	target := n
	if n.Kind == yaml.AliasNode {
		if r.weights[n.Alias] == resolving {
			r.fail(n, "this alias is inside its own anchor; remove it")
			return n
		}
		target = n.Alias
		r.total += r.weights[target]
	} else {
		if n.Anchor != "" {
			r.weights[n] = resolving
			defer func() { r.weights[n] = r.total - before }()
		}
		r.rewrite(n, isValue)
	}
	if r.total > maxWeight && !r.failed() {
		r.fail(n, "the config is too large once its aliases and variables are written out; use fewer")
	}
	return target
}

func (r *resolver) rewrite(n *yaml.Node, isValue bool) {
	if !strings.HasPrefix(n.ShortTag(), "!!") {
		r.fail(n, "%s is a YAML tag, and nestd has none; put quotes around a value that starts with !", quote(n.Tag))
	}
	n.Value = unmasker.Replace(n.Value)
	if isValue {
		n.Value = r.expand(n)
	}
	r.total += nodeWeight + len(n.Value)
	for i, child := range n.Content {
		n.Content[i] = r.resolve(child, isValue && (n.Kind != yaml.MappingNode || i%2 == 1))
	}
	if n.Kind == yaml.MappingNode && r.total <= maxWeight {
		r.merge(n)
	}
}

// merge refuses repeated keys and puts the entries of each << in its place. A mapping's own keys win, then earlier merges.
func (r *resolver) merge(n *yaml.Node) {
	seen := map[string]*yaml.Node{}
	for pair := range slices.Chunk(n.Content, 2) {
		if key := pair[0]; key.Kind == yaml.ScalarNode {
			if first := seen[key.Value]; first != nil {
				r.fail(key, "%s is already set on line %s; keep one", quote(key.Value), strconv.Itoa(first.Line))
			}
			seen[key.Value] = key
		}
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		if pair[0].ShortTag() != "!!merge" {
			merged = append(merged, pair...)
			continue
		}
		for _, source := range items(pair[1]) {
			if source.Kind != yaml.MappingNode {
				r.fail(pair[0], "<< merges mappings; give it an alias of one, or a list of such aliases")
				continue
			}
			for pair := range slices.Chunk(source.Content, 2) {
				if key := pair[0]; key.Kind != yaml.ScalarNode || seen[key.Value] == nil {
					seen[key.Value] = key
					merged = append(merged, pair...)
				}
			}
		}
	}
	n.Content = merged
}

// variable matches the escape $${, a whole reference, or the start of a broken one.
var variable = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

func (r *resolver) expand(n *yaml.Node) string {
	room := maxWeight - r.total
	return variable.ReplaceAllStringFunc(n.Value, func(reference string) string {
		switch {
		case room < 0:
			return ""
		case reference == "$${":
			return "${"
		case reference == "${":
			r.fail(n, "this ${ starts no variable; write ${NAME} or ${NAME:-default}, in quotes if the default has punctuation, or $${ for the text itself")
			return ""
		}
		name, fallback, hasFallback := strings.Cut(reference[2:len(reference)-1], ":-")
		text, isSet := r.env(name)
		switch {
		case text == "" && hasFallback:
			return fallback
		case !isSet:
			r.fail(n, "the environment variable %s is not set; set it, or write ${%s:-default}", name, name)
		case !utf8.ValidString(text):
			r.fail(n, "the environment variable %s is not UTF-8 text; set it again", name)
		}
		if r.variables == nil {
			r.variables = spec.Variables{}
		}
		r.variables[name] = text
		room -= len(text)
		return text
	})
}
