package infer

import (
	"bytes"
	"net/netip"
	"regexp"
	"slices"
)

var (
	emailPattern = regexp.MustCompile(`^[^@\s/:]+@[^@\s/:]+\.\pL{2,}$`)
	// An international number, or one grouped as in North America.
	phonePattern = regexp.MustCompile(`^\+[1-9](?:[ ()-]{0,2}\d){7,14}$|^(?:\(\d{3}\) ?|\d{3}[-.])\d{3}[-.]\d{4}$`)
	phoneWords   = wordSet("phone telephone tel mobile msisdn cellphone phonenumber")
)

// personalCounts says how many of a field's first strings look like a way to reach a person.
type personalCounts struct{ tried, emails, phones, addresses int }

func (p *personalCounts) add(text []byte) {
	const enough = 200
	if p.tried == enough {
		return
	}
	p.tried++
	text = bytes.TrimSpace(text)
	_, addressErr := netip.ParseAddr(string(text))
	_, portErr := netip.ParseAddrPort(string(text))
	switch {
	case addressErr == nil || portErr == nil:
		p.addresses++
	case emailPattern.Match(text):
		p.emails++
	case phonePattern.Match(text):
		p.phones++
	}
}

// mostly reports whether most of the strings are addresses or phone numbers.
func (p *personalCounts) mostly() bool { return (p.emails+p.phones+p.addresses)*2 > p.tried }

// personalField is a field that a privacy review would ask about.
type personalField struct {
	path  []string
	holds string
}

// personalFields looks through every object, also those that are stored as JSON, but not through maps.
func personalFields(object *node, prefix []string) (found []personalField) {
	for _, n := range object.children {
		path := append(slices.Clip(prefix), n.key)
		for level := n; level != nil; level = level.element {
			if holds := personalKind(&level.scalar, nameOf(n.key)); holds != "" {
				found = append(found, personalField{path, holds})
			}
			if !level.isMap() {
				found = append(found, personalFields(level, path)...)
			}
		}
	}
	return found
}

var versionWords = wordSet("version firmware build")

func personalKind(s *scalar, words name) string {
	const shortestPhone = 7
	switch p := s.personal; {
	case p.emails*10 > p.tried:
		return "email addresses"
	case p.addresses*4 > p.tried && !words.mentions(versionWords):
		return "IP addresses"
	case p.phones*4 > p.tried, words.mentions(phoneWords) && s.minLength >= shortestPhone && !s.hasLower && !s.hasUpper:
		return "phone numbers"
	}
	return ""
}
