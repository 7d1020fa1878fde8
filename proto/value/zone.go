package value

import (
	"bytes"
	"strings"
	"time"
	_ "time/tzdata" // zone names must work in an image that has no zone files
)

// zone turns wall-clock readings into instants. The nil zone is UTC.
type zone struct {
	location *time.Location
	days     [64]steadyDay // by day number, modulo the length
}

// steadyDay is a day with no change of offset near it.
type steadyDay struct {
	day, offset int32
	known       bool
}

func newZone(location *time.Location) *zone {
	if location == nil || location == time.UTC {
		return nil
	}
	return &zone{location: location}
}

// offsetAt gives the seconds east of UTC at an instant.
func (z *zone) offsetAt(unix int64) int64 {
	if z == nil {
		return 0
	}
	_, offset := time.Unix(unix, 0).In(z.location).Zone()
	return int64(offset)
}

// offsetOn gives the seconds east of UTC at a wall-clock reading. As in BigQuery, a reading that is skipped
// or repeated takes the offset from before the change; time.Date promises neither.
func (z *zone) offsetOn(day, second int64) int64 {
	if z == nil {
		return 0
	}
	cached := &z.days[uint64(day)%uint64(len(z.days))]
	if cached.known && int64(cached.day) == day {
		return int64(cached.offset)
	}
	before, after := z.offsetAt((day-1)*secondsPerDay), z.offsetAt((day+2)*secondsPerDay)
	if before == after {
		*cached = steadyDay{int32(day), int32(before), true}
		return before
	}
	wall := day*secondsPerDay + second
	if z.offsetAt(wall-before) != before && z.offsetAt(wall-after) == after {
		return after
	}
	return before
}

// offsetCalled gives the offset that one of the zone's own abbreviations, such as EST or EDT, stands for
// in the year around a day.
func (z *zone) offsetCalled(abbreviation []byte, day int64) (offset int64, ok bool) {
	if z == nil {
		return 0, false
	}
	for _, shift := range [...]int64{0, 91, -91, 182, -182} {
		name, offset := time.Unix((day+shift)*secondsPerDay, 0).In(z.location).Zone()
		if strings.EqualFold(name, view(abbreviation)) {
			return int64(offset), true
		}
	}
	return 0, false
}

// zoneCache holds the zones that values have named, and nil for names that are no zone.
type zoneCache map[string]*zone

const (
	maxZones    = 1024 // the database has about 600
	maxZoneName = 64
)

func (c *zoneCache) find(name []byte) *zone {
	if len(name) > maxZoneName {
		return nil
	}
	z, ok := (*c)[string(name)]
	if !ok {
		if *c == nil || len(*c) == maxZones {
			*c = zoneCache{}
		}
		z = loadZone(string(name))
		if z == nil {
			z = loadZone(titleCase(name))
		}
		(*c)[string(name)] = z
	}
	return z
}

// loadZone takes the names of places. The database also has abbreviations (EST, CET), which mean different
// things to different people, and the time package has names for this machine's own zone.
func loadZone(name string) *zone {
	place := strings.Contains(name, "/") || len(name) > 3 && name != strings.ToUpper(name) && !strings.ContainsAny(name, "0123456789")
	if !place || name[0] == lower(name[0]) || strings.HasPrefix(name, "Local") || name == "Factory" {
		return nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	return &zone{location: location}
}

func titleCase(name []byte) string {
	title := bytes.ToLower(name)
	for i, c := range title {
		if isLetter(c) && (i == 0 || !isLetter(title[i-1])) {
			title[i] = c - 'a' + 'A'
		}
	}
	return string(title)
}
