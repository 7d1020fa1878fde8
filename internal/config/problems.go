package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
)

const maxReported = 10

type position struct{ line, column int }

type problem struct {
	position
	message string
}

// problems collects what is wrong with a file.
type problems struct {
	first []problem
	count int // of calls to fail, reported or not

	variables spec.Variables // whose values no message may show, since the status page repeats it
}

func (p *problems) failed() bool { return p.count > 0 }

// full reports whether further problems would go unreported.
func (p *problems) full() bool { return len(p.first) == maxReported }

func (p *problems) fail(n *yaml.Node, format string, args ...string) {
	p.failAt(position{n.Line, n.Column}, format, args...)
}

// failAt puts args in place of each %s; any other % is text.
// It keeps one problem a position, since later ones there follow from the first.
func (p *problems) failAt(at position, format string, args ...string) {
	p.count++
	if p.full() || slices.ContainsFunc(p.first, func(q problem) bool { return q.position == at }) {
		return
	}
	var message strings.Builder
	for _, arg := range args {
		before, after, _ := strings.Cut(format, "%s")
		message.WriteString(before + p.variables.Redact(arg))
		format = after
	}
	p.first = append(p.first, problem{at, message.String() + format})
}

func (p *problems) report(file string) error {
	slices.SortFunc(p.first, func(a, b problem) int { return cmp.Or(a.line-b.line, a.column-b.column) })
	errs := make([]error, len(p.first))
	for i, q := range p.first {
		errs[i] = fmt.Errorf("%s:%d:%d: %s", file, q.line, q.column, q.message)
	}
	return errors.Join(errs...)
}

// quote makes a user's text short and safe to print.
func quote(text string) string {
	if short := fmt.Sprintf("%.80s", text); len(short) < len(text) {
		text = short + "…"
	}
	return strconv.Quote(text)
}

// choose advises on a word that is not among the choices: the one that it misspells, or else the list.
func choose(word string, choices []string) string {
	if match := closest(word, choices); match != "" {
		return "did you mean " + match + "?"
	}
	const listed = 20
	if len(choices) > listed {
		choices = append(choices[:listed:listed], "…")
	}
	if len(choices) == 0 {
		return "there is none to choose from, so remove it"
	}
	return "use one of " + strings.Join(choices, ", ")
}

// closest gives the choice that is a slip or two away from word, or "".
func closest(word string, choices []string) (match string) {
	const longest = 40 // keeps the search cheap whatever the file holds
	if len(word) > longest {
		return ""
	}
	best := min(2, (len(word)+1)/3) + 1
	for _, choice := range choices {
		if max(len(choice)-len(word), len(word)-len(choice)) >= best {
			continue
		}
		if d := editDistance(strings.ToLower(word), strings.ToLower(choice)); d < best {
			match, best = choice, d
		}
	}
	return match
}

// editDistance counts insertions, deletions, substitutions and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = 1 + min(previous[j], previous[j+1], row[j])
			if a[i] == b[j] {
				row[j+1] = previous[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
