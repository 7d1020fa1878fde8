package files

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"nestd/proto/decode"
)

func pulled(id, data string) string {
	return fmt.Sprintf(`{
    "ackId": "a",
    "message": {"attributes": {"kind": "sale"}, "data": %q, "messageId": %q, "publishTime": "2026-03-04T05:06:07.250Z"}
  }`, base64.URLEncoding.EncodeToString([]byte(data)), id)
}

func TestPulledMessages(t *testing.T) {
	batch, largest := zipped("{}\n{}"), strings.Repeat("x", 9_000_000)
	records, err := read("[\n  " + pulled("1", batch) + ",\n  " + pulled("2", batch) + ",\n  {},\n  " + pulled("3", largest) + "\n]")
	if err != nil || len(records) != 4 || records[2].Err == nil || records[2].Saved != nil || string(records[3].Data) != largest {
		t.Fatalf("got %d records, %v", len(records), err)
	}
	var m decode.Message
	records[1].Fill(&m, time.Time{})
	got := fmt.Sprint(string(m.ID), " ", m.PublishTime.UnixMilli(), " ", m.Attributes)
	if string(m.Data) != batch || got != "2 1772600767250 map[kind:sale nestd_file:stdin nestd_line:6]" {
		t.Errorf("got %s", got)
	}
	records[2].Fill(&m, time.Time{})
	if len(m.Attributes) != 2 || len(m.ID) != 32 {
		t.Errorf("the next message has the id %s and the attributes %v", m.ID, m.Attributes)
	}
}

func TestAnEventWithAMessageFieldStaysAnEvent(t *testing.T) {
	const event = `{"level":"info","message":{"data":"e30=","messageId":"1","publishTime":"2026-03-04T05:06:07Z"}}`
	if records, err := read(event); err != nil || records[0].Saved != nil || string(records[0].Data) != event {
		t.Errorf("got %s, %v", transcript(records), err)
	}
}
