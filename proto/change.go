package proto

import (
	"slices"
	"strings"

	"nestd/proto/spec"
	"nestd/proto/value"
)

// Regrouping names the setting, if any, that makes next send events to other windows, arrays or tables than l
// does, or tell them apart differently. Events held under l cannot be written under such a layout.
func (l *Layout) Regrouping(next *Layout) string {
	was, now := l.Pipeline, next.Pipeline
	switch {
	case was.Table != now.Table:
		return "table"
	case !slices.EqualFunc(was.Key, now.Key, sameKey):
		return "key"
	case !slices.EqualFunc(l.ID, next.ID, sameIDPart):
		return "id"
	case !sameOrigin(&was.Time, &now.Time):
		return "time"
	case was.Zone != now.Zone:
		return "timezone"
	case !strings.EqualFold(was.Day, now.Day):
		return "day"
	}
	for _, a := range was.Arrays {
		for _, b := range now.Arrays {
			if strings.EqualFold(a.Name, b.Name) && !sameMatch(a.When, b.When) {
				return "when of array " + b.Name
			}
		}
	}
	return ""
}

func sameKey(a, b *spec.Field) bool {
	return strings.EqualFold(a.Name, b.Name) && a.Type == b.Type && sameOrigin(a, b)
}

// sameOrigin allows for a producer's rename: the old path is still read, if under `also`.
func sameOrigin(was, now *spec.Field) bool {
	reads := func(f *spec.Field, path spec.Path) bool {
		return slices.ContainsFunc(f.From, path.Equal)
	}
	return reads(now, was.From[0]) || reads(was, now.From[0])
}

func sameIDPart(a, b spec.Field) bool {
	hashedAsTyped := func(f spec.Field) bool { return f.Type == value.String || f.Type == value.Int64 }
	return sameOrigin(&a, &b) && (a.Type == b.Type || hashedAsTyped(a) && hashedAsTyped(b))
}
