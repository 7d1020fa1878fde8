package proto

import (
	"slices"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Regrouping names the setting, if any, that makes next send events to other windows, arrays or tables than l
// does, or order or hash them differently. Events held under l cannot be written under such a layout.
func (l *Layout) Regrouping(next *Layout) string {
	everyPath := func(spec.Path) bool { return true }
	switch setting := l.identityChange(next); {
	case setting != "":
		return setting
	case !slices.Equal(hashing(l, everyPath), hashing(next, everyPath)):
		return "hash or hash_key"
	case !slices.EqualFunc(l.Order, next.Order, func(a, b spec.Field) bool { return a.Type == b.Type && sameOrigin(&a, &b) }):
		return "order"
	default:
		return arraysChange(l.Pipeline.Arrays, next.Pipeline.Arrays)
	}
}

// KeepsIDs reports whether next gives each event the window and the id that l does, so that remembered ids stay valid.
func (l *Layout) KeepsIDs(next *Layout) bool { return l.identityChange(next) == "" }

func (l *Layout) identityChange(next *Layout) string {
	was, now := l.Pipeline, next.Pipeline
	switch {
	case was.Table != now.Table:
		return "table"
	case !slices.EqualFunc(was.Key, now.Key, sameKey):
		return "key"
	case !slices.EqualFunc(l.ID, next.ID, sameIDPart):
		return "id"
	case !sameOrigin(&was.Time, &now.Time) || (was.TimeOfDay == nil) != (now.TimeOfDay == nil),
		was.TimeOfDay != nil && !sameOrigin(was.TimeOfDay, now.TimeOfDay):
		return "time"
	case was.Zone != now.Zone:
		return "timezone"
	case !strings.EqualFold(was.Day, now.Day):
		return "day"
	case !slices.Equal(hashing(l, l.identifies), hashing(next, l.identifies)):
		return "hash or hash_key"
	default:
		return ""
	}
}

// identifies reports whether the value at a path may be a part of the key or of the id.
func (l *Layout) identifies(path spec.Path) bool {
	under := func(p spec.Path) bool { return p.Under(path) }
	return slices.ContainsFunc(l.Pipeline.Key, func(f *spec.Field) bool { return f.Expr != "" || slices.ContainsFunc(f.From, under) }) ||
		slices.ContainsFunc(l.ID, func(f spec.Field) bool { return slices.ContainsFunc(f.From, under) })
}

// hashing sums up how a layout hashes the chosen paths. Two results are equal if the values come out the same.
func hashing(l *Layout, chosen func(spec.Path) bool) (tokens []string) {
	if hash := l.Pipeline.Hash; hash != nil {
		for _, path := range hash.Paths {
			if chosen(path) {
				tokens = append(tokens, hashToken(hash.KeyID, path))
			}
		}
	}
	return tokens
}

func arraysChange(was, now []*spec.Array) string {
	for _, a := range was {
		i := slices.IndexFunc(now, func(b *spec.Array) bool { return strings.EqualFold(a.Name, b.Name) })
		switch {
		case i < 0 && a.IsGroup():
			return "arrays by removing group " + a.Name
		case i < 0:
			continue
		case !sameMatch(a.When, now[i].When):
			return "when of array " + a.Name
		case !slices.EqualFunc(a.Key, now[i].Key, sameKey) || a.IsGroup() != now[i].IsGroup():
			return "key of array " + a.Name
		}
		if setting := arraysChange(a.Arrays, now[i].Arrays); setting != "" {
			return setting
		}
	}
	return ""
}

func sameKey(a, b *spec.Field) bool {
	return strings.EqualFold(a.Name, b.Name) && a.Type == b.Type && a.Expr == b.Expr && (a.Expr != "" || sameOrigin(a, b))
}

// sameOrigin allows for a producer's rename: the old path is still read, if under `also`.
func sameOrigin(was, now *spec.Field) bool {
	return slices.ContainsFunc(now.From, was.From[0].Equal) || slices.ContainsFunc(was.From, now.From[0].Equal)
}

func sameIDPart(a, b spec.Field) bool {
	hashedAsTyped := func(f spec.Field) bool { return f.Type == value.String || f.Type == value.Int64 }
	return sameOrigin(&a, &b) && (a.Type == b.Type || hashedAsTyped(a) && hashedAsTyped(b))
}
