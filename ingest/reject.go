package ingest

import (
	"time"

	"nestd/proto"
	"nestd/window"
)

// Settler makes the dead letters that confirming or rejecting a batch needs.
type Settler struct {
	Folder *proto.Folder
	Now    time.Time
	// Made is every dead letter so far.
	Made []proto.DeadLetter
}

func (s *Settler) letters(key, body []byte, cause proto.Cause, reason string) (letters []window.DeadLetter) {
	for _, l := range s.Folder.Letters(s.Now, key, body, cause, reason) {
		s.Made = append(s.Made, l)
		letters = append(letters, window.DeadLetter{ID: l.ID, Group: l.Group, Row: l.Row})
	}
	return letters
}

// Conflicts makes dead letters of the events that reuse an id.
func (s *Settler) Conflicts(b *window.Batch) (letters [][]window.DeadLetter) {
	for _, c := range b.Conflicts {
		letters = append(letters, s.letters(c.Key, c.Body, proto.ReusedID, s.Folder.ReusedIDReason()))
	}
	return letters
}

// Rejection halves each row that has a reason, or makes a dead letter of it if it has one event.
func (s *Settler) Rejection(b *window.Batch, reasons map[int]string) (r window.Rejection) {
	faulty := map[string]bool{}
	for i := range reasons {
		faulty[string(b.Rows[i].Key)] = true
	}
	for i, row := range b.Rows {
		reason, atFault := reasons[i]
		if i > 0 && faulty[string(row.Key)] && string(b.Rows[i-1].Key) == string(row.Key) {
			r.Cuts = append(r.Cuts, window.EventIndex{Row: i})
		}
		if atFault && len(row.Events) > 1 {
			r.Cuts = append(r.Cuts, window.EventIndex{Row: i, Event: len(row.Events) / 2})
		} else if atFault {
			reason = "BigQuery cannot take it: " + reason + "; correct the value, or change its column"
			letters := s.letters(row.Key, row.Events[0], proto.Rejected, reason)
			r.Events = append(r.Events, window.RejectedEvent{EventIndex: window.EventIndex{Row: i}, Letters: letters})
		}
	}
	return r
}
