package proto

import (
	"strings"
	"unicode"

	"nestd/proto/decode"
	"nestd/proto/value"
)

// node is a key on the way of one or more paths. Binding a tree of nodes to an object finds them all in one pass.
type node struct {
	key    string
	path   string // from the event, for messages
	parent *node
	last   bool // a path ends here
	// stored says that a column reads it. Two such keys that differ in case are two fields, and never stand in for each other.
	stored bool

	children []*node
	exact    map[string]*node
	folded   map[string][]*node
	lengths  uint64 // has bit lengthBit(key) set for the key of each child, in either case

	// Producers keep their key order, so the child that came next last time is tried before the map.
	first, following *node

	at      int32 // the bound item, or 0
	inexact bool  // bound by ignoring case
}

// reach returns the node at the end of keys, adding those that are missing.
func (n *node) reach(keys []string, stored bool) *node {
	for _, key := range keys {
		n = n.child(key)
		n.stored = n.stored || stored
	}
	n.last = true
	return n
}

func (n *node) child(key string) *node {
	if n.exact == nil {
		n.exact, n.folded = map[string]*node{}, map[string][]*node{}
	}
	if child := n.exact[key]; child != nil {
		return child
	}
	child := &node{key: key, path: key, parent: n}
	if n.path != "" {
		child.path = n.path + "." + key
	}
	lower := string(decode.AppendLower(nil, []byte(key)))
	n.children, n.exact[key], n.folded[lower] = append(n.children, child), child, append(n.folded[lower], child)
	n.lengths |= lengthBit(len(key)) | lengthBit(len(lower)) | lengthBit(len(strings.ToUpper(key)))
	return child
}

func lengthBit(length int) uint64 { return 1 << (uint(length) % 64) }

// alike gives the children whose keys are this one in any letter case.
func (n *node) alike(key []byte) []*node {
	if n.lengths&lengthBit(len(key)) == 0 {
		return nil
	}
	var buffer [64]byte
	return n.folded[string(decode.AppendLower(buffer[:0], key))]
}

func (n *node) unbind() {
	for _, child := range n.children {
		child.at = 0
		child.unbind()
	}
}

// bind points every node below n at its item inside an object.
func (e *event) bind(n *node, object int32) error {
	if err := e.bindChildren(n, object); err != nil {
		return err
	}
	for _, child := range n.children {
		switch {
		case child.children == nil:
		case child.at != 0 && e.kind(child.at) == value.KindObject:
			e.mark(child.at, entered)
			if err := e.bind(child, child.at); err != nil {
				return err
			}
		default:
			child.unbind()
		}
	}
	return nil
}

// bindChildren matches keys exactly, and then, for the children still unbound, ignoring case.
func (e *event) bindChildren(n *node, object int32) error {
	for _, child := range n.children {
		child.at, child.inexact = 0, false
	}
	items := e.tape.Items
	bound, expected := 0, &n.first
	var strangers uint64 // the lengths of the keys that no child has
	for i, end := object+1, items[object].End; i < end; i = items[i].End {
		key, child := items[i].Key, *expected
		if child == nil || child.key != string(key) {
			if n.lengths&lengthBit(len(key)) == 0 {
				continue
			}
			child = n.exact[string(key)]
			if child == nil {
				strangers |= lengthBit(len(key))
				continue
			}
			*expected = child
		}
		if child.at != 0 {
			return repeatedKey(child.path)
		}
		child.at, expected = i, &child.following
		bound++
	}
	if twins := len(n.folded) < len(n.exact); twins {
		strangers = n.lengths
	}
	if bound == len(n.children) || strangers == 0 {
		return nil
	}
	return e.bindIgnoringCase(n, object, strangers)
}

// bindIgnoringCase tries the keys that have one of these lengths.
func (e *event) bindIgnoringCase(n *node, object int32, lengths uint64) error {
	items := e.tape.Items
	for i, end := object+1, items[object].End; i < end; i = items[i].End {
		key := items[i].Key
		if lengths&lengthBit(len(key)) == 0 {
			continue
		}
		for _, child := range n.alike(key) {
			if twin := n.exact[string(key)]; twin != nil && twin.stored && child.stored {
				continue
			}
			if child.inexact {
				return eventErrorf(RepeatedKey, "field %s is there twice, in different letter cases; send it once", child.path)
			}
			if child.at == 0 {
				child.at, child.inexact = i, true
			}
		}
	}
	return nil
}

func repeatedKey(path string) error {
	return eventErrorf(RepeatedKey, "field %s is there twice; send it once", path)
}

// lookalike gives the key of a field that differs from a missing one only in case, spaces and punctuation, or "".
func (e *event) lookalike(missing *node) string {
	if missing == nil || missing.at != 0 || missing.parent.at == 0 && missing.parent != e.root {
		return ""
	}
	bare := func(key string) string {
		return strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				return unicode.ToLower(r)
			}
			return -1
		}, key)
	}
	items, object, want := e.tape.Items, missing.parent.at, bare(missing.key)
	for i := object + 1; i < items[object].End; i = items[i].End {
		if key := string(items[i].Key); want != "" && bare(key) == want {
			return key
		}
	}
	return ""
}
