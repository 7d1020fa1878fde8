package subscription

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func decode(wire []byte) (r response, err error) {
	half := len(wire) / 2
	err = newCodec().Unmarshal(mem.BufferSlice{mem.SliceBuffer(wire[:half]), mem.SliceBuffer(wire[half:])}, &r)
	return r, err
}

func marshal(t testing.TB, r *pubsubpb.StreamingPullResponse) []byte {
	wire, err := proto.Marshal(r)
	if err != nil {
		t.Fatal(err)
	}
	return wire
}

func fullResponse() *pubsubpb.StreamingPullResponse {
	return &pubsubpb.StreamingPullResponse{
		ReceivedMessages: []*pubsubpb.ReceivedMessage{
			{AckId: "ack-1", DeliveryAttempt: 3, Message: &pubsubpb.PubsubMessage{
				Data: []byte(`{"a":1}`), MessageId: "17", OrderingKey: "k", Attributes: map[string]string{"tenant": "é", "empty": ""},
				PublishTime: &timestamppb.Timestamp{Seconds: 1_700_000_000, Nanos: 5},
			}},
			{AckId: "ack-2", Message: &pubsubpb.PubsubMessage{Data: []byte{0xff}}},
			{},
		},
		SubscriptionProperties:  &pubsubpb.StreamingPullResponse_SubscriptionProperties{ExactlyOnceDeliveryEnabled: true, MessageOrderingEnabled: true},
		AcknowledgeConfirmation: &pubsubpb.StreamingPullResponse_AcknowledgeConfirmation{AckIds: []string{"old"}},
	}
}

func FuzzResponse(f *testing.F) {
	f.Add([]byte{})
	f.Add(marshal(f, fullResponse()))
	f.Add([]byte{0x08, 0x01})                                          // the messages' number, as a varint
	f.Add([]byte{0x0a, 0x07, 0x12, 0x05, 0x0a, 0x01, 'x', 0x08, 0x01}) // data, then its number as a varint
	f.Fuzz(func(t *testing.T, wire []byte) {
		_, err := decode(wire)
		var want pubsubpb.StreamingPullResponse
		if proto.Unmarshal(wire, &want) != nil {
			return // the parser may take more, such as text that is not UTF-8
		}
		// Marshalling keeps unknown fields, and merges those that come twice, which no server sends.
		got, again := decode(marshal(t, &want))
		if err != nil || again != nil {
			t.Fatalf("a valid response is refused: %v, %v", err, again)
		}
		defer got.Release()
		wantProperties := properties{want.SubscriptionProperties.GetMessageOrderingEnabled(), want.SubscriptionProperties.GetExactlyOnceDeliveryEnabled()}
		if len(got.Messages) != len(want.ReceivedMessages) || got.properties != wantProperties {
			t.Fatalf("got %d messages and %+v; want %v", len(got.Messages), got.properties, &want)
		}
		for i, received := range want.ReceivedMessages {
			m, w := got.Messages[i], received.Message
			var published time.Time
			if w.GetPublishTime() != nil {
				published = w.PublishTime.AsTime()
			}
			if got.AckIDs[i] != received.AckId || !bytes.Equal(m.Data, w.GetData()) || string(m.ID) != w.GetMessageId() ||
				!m.PublishTime.Equal(published) || !maps.Equal(m.Attributes, w.GetAttributes()) {
				t.Errorf("message %d is %q %+v, want %v", i, got.AckIDs[i], m, received)
			}
		}
	})
}

func TestAResponseCutShortIsRefused(t *testing.T) {
	wire := marshal(t, fullResponse())
	for n := range wire {
		_, err := decode(wire[:n])
		if want := proto.Unmarshal(wire[:n], &pubsubpb.StreamingPullResponse{}); (err == nil) != (want == nil) {
			t.Errorf("the first %d bytes give %v, and the generated type %v", n, err, want)
		}
	}
}

func TestAckIDsOutliveTheirResponse(t *testing.T) {
	b := &buffers{wire: marshal(t, fullResponse())}
	var r response
	if err := r.parse(b); err != nil {
		t.Fatal(err)
	}
	clear(b.wire)
	if !slices.Equal(r.AckIDs, []string{"ack-1", "ack-2", ""}) {
		t.Errorf("ack ids are %q", r.AckIDs)
	}
}

func TestEqualAttributesCostNoAllocation(t *testing.T) {
	var messages []*pubsubpb.ReceivedMessage
	for i := range 1000 {
		messages = append(messages, &pubsubpb.ReceivedMessage{Message: &pubsubpb.PubsubMessage{Attributes: map[string]string{"revision": "ab"[i%2:]}}})
	}
	b := &buffers{wire: marshal(t, &pubsubpb.StreamingPullResponse{ReceivedMessages: messages})}
	var r response
	allocations := testing.AllocsPerRun(3, func() { _ = r.parse(b) })
	if allocations > 50 || r.Messages[998].Attributes["revision"] != "ab" || r.Messages[999].Attributes["revision"] != "b" {
		t.Errorf("%v allocations gave %v", allocations, r.Messages[998:])
	}
}

// BenchmarkResponse decodes a thousand messages of a taxi trip's size, with this package's decoder and the generated one.
func BenchmarkResponse(b *testing.B) {
	message := &pubsubpb.ReceivedMessage{AckId: strings.Repeat("a", 200), Message: &pubsubpb.PubsubMessage{
		Data: make([]byte, 850), MessageId: "17000000000000000", PublishTime: timestamppb.Now(),
	}}
	wire := marshal(b, &pubsubpb.StreamingPullResponse{ReceivedMessages: slices.Repeat([]*pubsubpb.ReceivedMessage{message}, 1000)})
	frames := mem.BufferSlice{mem.SliceBuffer(wire[:len(wire)/2]), mem.SliceBuffer(wire[len(wire)/2:])}
	b.Run("ours", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			var r response
			if err := newCodec().Unmarshal(frames, &r); err != nil {
				b.Fatal(err)
			}
			r.Release()
		}
	})
	b.Run("generated", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := newCodec().CodecV2.Unmarshal(frames, &pubsubpb.StreamingPullResponse{}); err != nil {
				b.Fatal(err)
			}
		}
	})
}
