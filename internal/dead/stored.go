package dead

import (
	"context"
	"slices"

	bq "google.golang.org/api/bigquery/v2"

	"nestd/internal/sql"
	"nestd/proto"
)

// lookup asks the table which events it has.
type lookup struct {
	*Box
	layout   *proto.Layout
	folder   *proto.Folder
	existing []*bq.TableFieldSchema // the table's columns
}

// missing gives the events that the table lacks.
func (r *lookup) missing(ctx context.Context, events []proto.Event) ([]proto.Event, error) {
	var elements []proto.Event
	var updates []update
	for _, e := range events {
		if u, ok := r.asUpdate(e); ok {
			updates = append(updates, u)
		} else {
			elements = append(elements, e)
		}
	}
	elements, err := r.missingElements(ctx, elements)
	if err != nil {
		return nil, err
	}
	news, err := r.missingUpdates(ctx, updates)
	return append(elements, news...), err
}

func (r *lookup) missingElements(ctx context.Context, events []proto.Event) ([]proto.Event, error) {
	if len(events) == 0 {
		return nil, nil
	}
	type identity struct{ entity, id int64 }
	stored := map[identity]bool{}
	err := r.run(ctx, "look for the events in the table", sql.StoredIDs(r.layout, r.existing, events), func(c *cells) error {
		stored[identity{c.number(), c.number()}] = true
		return nil
	})
	return slices.DeleteFunc(events, func(e proto.Event) bool { return stored[identity{sql.EntityHash(r.layout, e), int64(e.ID)}] }), err
}

// update is an event that gives no element, and so leaves no id in the table: only the times of the `latest` values that it sets.
type update struct {
	proto.Event
	sets []int // among the layout's Stamps
}

func (r *lookup) asUpdate(e proto.Event) (update, bool) {
	if len(r.layout.Stamps) == 0 {
		return update{}, false
	}
	row, _, err := r.folder.Fold(nil, e.Key, [][]byte{e.Body}, 0)
	has := func(c *proto.Column) bool { _, found := r.layout.Row.Find(row, c); return found }
	inGroup := slices.ContainsFunc(r.layout.Groups, func(g *proto.Level) bool { return has(g.Column) })
	inExtras := r.layout.Extras != nil && slices.ContainsFunc(r.layout.Extras.Arrays, has)
	if err != nil || slices.ContainsFunc(r.layout.Arrays, has) || inGroup || inExtras { // only elements overflow a rollup
		return update{}, false
	}
	u := update{Event: e}
	for i, stamp := range r.layout.Stamps {
		if has(stamp.Time) {
			u.sets = append(u.sets, i)
		}
	}
	return u, true
}

// missingUpdates gives those that have a value newer than the table's.
func (r *lookup) missingUpdates(ctx context.Context, updates []update) (news []proto.Event, _ error) {
	if len(updates) == 0 {
		return nil, nil
	}
	var events []proto.Event
	for _, u := range updates {
		events = append(events, u.Event)
	}
	type leaf struct {
		entity int64
		stamp  int
	}
	stored := map[leaf]int64{}
	err := r.run(ctx, "look for the events in the table", sql.StoredStamps(r.layout, events), func(c *cells) error {
		entity := c.number()
		for i := range r.layout.Stamps {
			if micros, ok := c.optional(); ok {
				stored[leaf{entity, i}] = micros
			}
		}
		return nil
	})
	for _, u := range updates {
		entity := sql.EntityHash(r.layout, u.Event)
		if slices.ContainsFunc(u.sets, func(i int) bool { micros, ok := stored[leaf{entity, i}]; return !ok || micros < u.Time().UnixMicro() }) {
			news = append(news, u.Event)
		}
	}
	return news, err
}
