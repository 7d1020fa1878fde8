package config

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// privacyLoader reads what a pipeline hashes and ignores.
type privacyLoader struct {
	*nodeReader
	env    Env
	folder string // where the names of other files start
}

func (l *privacyLoader) hash(s section, p *spec.Pipeline) *spec.Hash {
	paths := items(s.values["hash"])
	if len(paths) == 0 {
		if n := s.values["hash_key"]; n != nil {
			l.fail(n, "there is nothing to hash; add hash: with the paths of the values, or remove hash_key")
		}
		return nil
	}
	h := &spec.Hash{}
	for _, n := range paths {
		path := l.privatePath(n, p)
		l.checkHashed(n, path, p)
		h.Paths = append(h.Paths, path)
	}
	slices.SortFunc(h.Paths, comparePaths)
	isHashed := func(path spec.Path) bool { return slices.ContainsFunc(h.Paths, path.Under) }
	for _, r := range p.Readers() {
		plain := slices.IndexFunc(r.From, func(path spec.Path) bool { return !isHashed(path) })
		if plain >= 0 && slices.ContainsFunc(r.From, isHashed) {
			l.fail(s.values["hash"], "column %s would also get values from %s, which is not hashed; add that path to hash", quote(r.Name), quote(r.From[plain].String()))
		}
	}
	if n := l.need(s, "hash_key", "hash_key: {env: NAME} or hash_key: {file: PATH}, with a long random secret"); n != nil {
		h.Key = l.hashKey(n)
	}
	mac := hmac.New(sha256.New, h.Key)
	mac.Write([]byte("\xffnestd key id")) // not UTF-8, so no value has this hash
	h.KeyID = hex.EncodeToString(mac.Sum(nil)[:8])
	return h
}

// checkHashed refuses a path whose hash could not be read where the config needs its value.
func (l *privacyLoader) checkHashed(n *yaml.Node, path spec.Path, p *spec.Pipeline) {
	hashed := func(from spec.Path) bool { return from.Under(path) }
	if path.Meta == spec.MessageID || path.Meta == spec.PublishTime {
		l.fail(n, "%s comes from Pub/Sub and cannot be hashed; remove it from hash", string(path.Meta))
	}
	if slices.ContainsFunc(p.Time.From, hashed) || p.TimeOfDay != nil && slices.ContainsFunc(p.TimeOfDay.From, hashed) {
		l.fail(n, "%s holds the event's time, which a hash would replace; remove it from hash", quote(path.String()))
	}
	for _, r := range p.Readers() {
		holdsHash := r.Type == value.String || r.Type == value.JSON || r.Type == value.Bytes && r.Format == "hex"
		if !holdsHash && slices.ContainsFunc(r.From, hashed) {
			l.fail(n, "column %s is %s, and would get a hash of 64 hex digits; make it STRING", quote(r.Name), r.Type.String())
		}
	}
}

// hashKey never quotes the node, since a key may have been pasted there by mistake.
func (l *privacyLoader) hashKey(n *yaml.Node) (key []byte) {
	const fix = "write hash_key: {env: NAME} or hash_key: {file: PATH}"
	if n.Kind != yaml.MappingNode {
		l.fail(n, "the key itself does not belong in the config; %s", fix)
		return nil
	}
	s := l.section(n, hashKeySection)
	switch env, file := s.values["env"], s.values["file"]; {
	case len(s.values) != 1:
		l.fail(n, "the key comes from exactly one place; %s", fix)
	case env != nil:
		text, _ := l.env(l.text(env))
		key = []byte(text)
		if len(key) == 0 {
			l.fail(env, "the environment variable named here is not set, or is empty; set it to a long random secret, and give only its name, without ${}")
		}
	default:
		key = bytes.TrimRight(l.namedFile(file, l.text(file)), "\r\n")
		if len(key) == 0 {
			l.fail(file, "the file is empty; put a long random secret in it")
		}
	}
	return key
}

// namedFile reads the file that the config names at n. A relative name starts at the config's folder.
func (l *privacyLoader) namedFile(n *yaml.Node, name string) []byte {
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
