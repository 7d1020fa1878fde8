package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Variables holds the environment variables that a config expanded, by name. They may be secrets.
type Variables map[string]string

// Redact puts ${NAME} back in place of each variable's value in text, except in the middle of a word or a number.
func (v Variables) Redact(text string) string {
	names := slices.SortedFunc(maps.Keys(v), func(a, b string) int {
		return cmp.Or(len(v[b])-len(v[a]), strings.Compare(a, b))
	})
	var out strings.Builder
	for at := 0; at < len(text); {
		i := slices.IndexFunc(names, func(name string) bool { return standsAt(text, at, v[name]) })
		if i < 0 {
			out.WriteByte(text[at])
			at++
			continue
		}
		out.WriteString("${" + names[i] + "}")
		at += len(v[names[i]])
	}
	return out.String()
}

// standsAt reports whether text has the value at this offset. A short value must not touch a letter or a digit,
// or else ordinary words would be cut up.
func standsAt(text string, at int, value string) bool {
	const shortValue = 6
	if value == "" || !strings.HasPrefix(text[at:], value) {
		return false
	}
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at+len(value):])
	return len(value) > shortValue || !unicode.In(before, unicode.L, unicode.N) && !unicode.In(after, unicode.L, unicode.N)
}

// Redact hides the values of the pipeline's variables in text that is about to be shown.
func (p *Pipeline) Redact(text string) string { return p.Variables.Redact(text) }
