package proto

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"nestd/proto/decode"
	"nestd/proto/spec"
	"nestd/proto/value"
)

// HashedAttribute lists, in a dead letter, a token for each path that is hashed already, so that a replay leaves those
// alone. A token depends on the path and the key. This is a stored format.
const HashedAttribute = "nestd_hashed"

// privacy applies `ignore` and `hash` to an event before anything else reads it.
// Their paths pass through lists, and match a key in every letter case and however often it is repeated.
type privacy struct {
	ignored  *node
	revealed *node // the ignored paths that the config also reads
	hashed   *node
	events   *node // an envelope's list

	hash *spec.Hash
	mac  hash.Hash
	sum  [sha256.Size]byte
	// Of the message at hand:
	done    *node   // the paths that are hashed already, or nil
	message Message // a copy, if attributes are hashed
}

func newPrivacy(l *Layout) *privacy {
	p := &privacy{ignored: newTree(withFlatKeys(l.Pipeline.Ignore)), revealed: newTree(l.ignoredButRead()), hash: l.Pipeline.Hash}
	if list := l.Pipeline.Events; list != nil {
		p.events = newTree([]spec.Path{{Keys: list}})
	}
	if p.hash != nil {
		p.hashed, p.mac = newTree(withFlatKeys(p.hash.Paths)), hmac.New(sha256.New, p.hash.Key)
	}
	return p
}

// withFlatKeys adds, for each path of several keys, the one key that joins them with dots. That is how a CSV header
// or a flattened event spells the same field.
func withFlatKeys(paths []spec.Path) []spec.Path {
	all := slices.Clone(paths)
	for _, path := range paths {
		if len(path.Keys) > 1 {
			all = append(all, spec.Path{Keys: []string{path.String()}})
		}
	}
	return all
}

// newTree gives the nodes of those paths that lead into the event, or nil if there are none.
func newTree(paths []spec.Path) *node {
	root := &node{}
	newSource(root, false, paths...)
	if root.children == nil {
		return nil
	}
	return root
}

// open gives the message that events are to be read from, which has its attributes hashed.
func (p *privacy) open(m *Message) *Message {
	if p.hash == nil {
		return m
	}
	var done, attributes []spec.Path
	for _, path := range p.hash.Paths {
		if tokens := m.Attributes[HashedAttribute]; tokens != "" && strings.Contains(tokens, hashToken(p.hash.KeyID, path)) {
			done = append(done, path)
		} else if path.Meta == spec.Attribute {
			attributes = append(attributes, path)
		}
	}
	p.done = nil
	if done != nil {
		p.done = newTree(withFlatKeys(done))
	}
	if attributes == nil {
		return m
	}
	p.message = *m
	p.message.Attributes = markHashed(m.Attributes, p.hash.KeyID, attributes)
	for name, text := range m.Attributes {
		if slices.ContainsFunc(attributes, spec.Path{Meta: spec.Attribute, Keys: []string{name}}.Under) {
			p.message.Attributes[name] = string(p.appendHash(nil, []byte(text)))
		}
	}
	return &p.message
}

func hashToken(keyID string, path spec.Path) string {
	return fmt.Sprintf("%016x", xxh3.Hash(appendKeys([]byte(keyID+string(path.Meta)), path.Keys)))
}

// markHashed gives a copy of the attributes whose HashedAttribute also lists these paths.
func markHashed(attributes map[string]string, keyID string, paths []spec.Path) map[string]string {
	tokens := strings.Fields(attributes[HashedAttribute])
	for _, path := range paths {
		tokens = append(tokens, hashToken(keyID, path))
	}
	slices.Sort(tokens)
	marked := map[string]string{}
	maps.Copy(marked, attributes)
	marked[HashedAttribute] = strings.Join(slices.Compact(tokens), " ")
	return marked
}

// apply treats the object at item root as an event, or each object if that is a list.
func (p *privacy) apply(e *event, root int32) {
	enter := func(i int32) { e.mark(i, entered) }
	if p.done != nil {
		walk(e, p.done, root, enter, func(i int32) {
			for end := e.tape.Items[i].End; i < end; i++ {
				e.mark(i, hashed)
			}
		})
	}
	if p.hashed != nil {
		walk(e, p.hashed, root, enter, func(i int32) { p.hashAll(e, i) })
	}
	if p.ignored != nil {
		walk(e, p.ignored, root, enter, func(i int32) {
			e.mark(i, ignored|hidden)
			e.altered = true
		})
	}
	if p.revealed != nil {
		walk(e, p.revealed, root, func(i int32) { hideContents(e, i) }, func(i int32) { e.tape.Items[i].Mark &^= hidden })
	}
}

// redact applies the paths to data that was refused as a whole although it is valid JSON, such as a list inside a list
// or an envelope that is past a limit. It returns nil if that changes nothing.
func (p *privacy) redact(data []byte, nulls []string) []byte {
	var tape decode.Tape
	if p.ignored == nil && p.hashed == nil || !tape.AddJSON(nil, decode.Readable(data, nil), 0) {
		return nil
	}
	e := &event{tape: &tape, nulls: nulls}
	p.apply(e, 0)
	if p.events != nil {
		walk(e, p.events, 0, func(int32) {}, func(list int32) { p.apply(e, list) })
	}
	if !e.altered {
		return nil
	}
	return tape.AppendJSON(nil, 0, e.isHidden)
}

// walk follows the paths below n from item i. It calls through for each object or list that a path passes through,
// and at for each item that one ends at.
func walk(e *event, n *node, i int32, through, at func(int32)) {
	if n.children == nil || e.isScalar(i) {
		return
	}
	through(i)
	items := e.tape.Items
	for inner := i + 1; inner < items[i].End; inner = items[inner].End {
		if items[i].Kind == value.KindArray {
			walk(e, n, inner, through, at)
			continue
		}
		for _, child := range n.alike(items[inner].Key) {
			if child.last {
				at(inner)
			}
			walk(e, child, inner, through, at)
		}
	}
}

// hideContents shows a hidden object or list, and hides each thing in it instead.
func hideContents(e *event, i int32) {
	if !e.isHidden(i) {
		return
	}
	items := e.tape.Items
	items[i].Mark &^= hidden
	for inner := i + 1; inner < items[i].End; inner = items[inner].End {
		items[inner].Mark |= hidden
	}
}

// hashAll replaces each scalar at or below item i that is not NULL.
func (p *privacy) hashAll(e *event, i int32) {
	for end := e.tape.Items[i].End; i < end; i++ {
		if e.isScalar(i) && !e.isNull(i) && e.tape.Items[i].Mark&hashed == 0 {
			text := e.tape.Text(i)
			e.tape.SetString(i, p.appendHash(e.tape.Spare(), text))
			e.mark(i, hashed)
			e.altered = true
		}
	}
}

func (p *privacy) appendHash(dst, text []byte) []byte {
	p.mac.Reset()
	p.mac.Write(text)
	return hex.AppendEncode(dst, p.mac.Sum(p.sum[:0]))
}
