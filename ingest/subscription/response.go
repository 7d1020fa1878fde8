package subscription

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"nestd/ingest"
	"nestd/proto"
)

// response is a StreamingPullResponse whose messages point into one pooled buffer.
// For 850-byte messages, the generated type costs six allocations and 1.4 kB of garbage each, against 0.2 kB here
// (BenchmarkResponse). With it, the whole daemon took 12.0 µs of CPU an event instead of 10.5 (means of three runs).
type response struct {
	ingest.Delivery
	size       int
	properties properties
}

// Tags in pubsub.proto. A field with another wire type is an unknown one.
const (
	varint, delimited = uint64(protowire.VarintType), uint64(protowire.BytesType)

	responseMessages, responseProperties = 1<<3 | delimited, 4<<3 | delimited
	receivedAckID, receivedMessage       = 1<<3 | delimited, 2<<3 | delimited
	messageData, messageAttributes       = 1<<3 | delimited, 2<<3 | delimited
	messageID, messagePublishTime        = 3<<3 | delimited, 4<<3 | delimited
)

// buffers are the memory of one response, which is reused after its Release.
type buffers struct {
	wire     []byte
	messages []proto.Message
	ackIDs   [][]byte
}

var bufferPool sync.Pool

// codec sends requests as usual, and receives into a *response.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// Name is empty so that gRPC sends the plain content type application/grpc.
// Google's front end answers 404 to one with a subtype, such as application/grpc+proto.
func (codec) Name() string { return "" }

func (codec) Unmarshal(data mem.BufferSlice, into any) error {
	b, ok := bufferPool.Get().(*buffers)
	if !ok {
		b = &buffers{}
	}
	b.wire = slices.Grow(b.wire[:0], data.Len())[:data.Len()]
	data.CopyTo(b.wire)
	return into.(*response).parse(b)
}

var errMalformed = errors.New("malformed StreamingPull response")

func (r *response) parse(b *buffers) error {
	var p parser
	b.messages, b.ackIDs = b.messages[:0], b.ackIDs[:0]
	for f := p.fields(b.wire); f.next(); {
		switch f.tag {
		case responseMessages:
			b.messages = append(b.messages, proto.Message{})
			b.ackIDs = append(b.ackIDs, p.received(f.bytes, &b.messages[len(b.messages)-1]))
		case responseProperties:
			exactlyOnce, ordered := p.pair(f.bytes, varint)
			r.properties = properties{ordered: ordered.varint != 0, exactlyOnce: exactlyOnce.varint != 0}
		}
	}
	if p.malformed {
		return errMalformed
	}
	r.size, r.Messages, r.AckIDs, r.Release = len(b.wire), b.messages, asStrings(b.ackIDs), func() { bufferPool.Put(b) }
	return nil
}

// asStrings copies ids into one allocation.
func asStrings(ids [][]byte) []string {
	size := 0
	for _, id := range ids {
		size += len(id)
	}
	var all strings.Builder
	all.Grow(size)
	copies := make([]string, len(ids))
	for i, id := range ids {
		all.Write(id)
		copies[i] = all.String()[all.Len()-len(id):]
	}
	return copies
}

// parser reads the parts of a response, and remembers whether any was malformed.
type parser struct {
	malformed bool
	entries   []byte                       // the attributes of the message at hand, as they were sent
	shared    map[string]map[string]string // by entries
}

func (p *parser) received(wire []byte, m *proto.Message) (ackID []byte) {
	for f := p.fields(wire); f.next(); {
		switch f.tag {
		case receivedAckID:
			ackID = f.bytes
		case receivedMessage:
			p.message(f.bytes, m)
		}
	}
	return ackID
}

func (p *parser) message(wire []byte, m *proto.Message) {
	p.entries = p.entries[:0]
	for f := p.fields(wire); f.next(); {
		switch f.tag {
		case messageData:
			m.Data = f.bytes
		case messageID:
			m.ID = f.bytes
		case messagePublishTime:
			seconds, nanos := p.pair(f.bytes, varint)
			m.PublishTime = time.Unix(int64(seconds.varint), int64(int32(nanos.varint)))
		case messageAttributes:
			p.entries = protowire.AppendBytes(append(p.entries, byte(messageAttributes)), f.bytes)
		}
	}
	if len(p.entries) > 0 {
		m.Attributes = p.attributes()
	}
}

// attributes gives messages with equal attributes one map. On a topic with a schema, each message has three.
func (p *parser) attributes() map[string]string {
	const maxShared = 64
	if known := p.shared[string(p.entries)]; known != nil {
		return known
	}
	attributes := map[string]string{}
	for f := p.fields(p.entries); f.next(); {
		key, value := p.pair(f.bytes, delimited)
		attributes[string(key.bytes)] = string(value.bytes)
	}
	if p.shared == nil {
		p.shared = map[string]map[string]string{}
	}
	if len(p.shared) < maxShared {
		p.shared[string(p.entries)] = attributes
	}
	return attributes
}

// pair reads fields 1 and 2, which is all that a Timestamp, a map entry or SubscriptionProperties has.
func (p *parser) pair(wire []byte, kind uint64) (first, second field) {
	for f := p.fields(wire); f.next(); {
		switch f.tag {
		case 1<<3 | kind:
			first = f.field
		case 2<<3 | kind:
			second = f.field
		}
	}
	return first, second
}

// field is one field of a protobuf message. Its tag says which member holds the value.
type field struct {
	tag    uint64
	varint uint64
	bytes  []byte
}

// fields iterates over the fields of one message.
type fields struct {
	field
	parser *parser
	rest   []byte
}

func (p *parser) fields(wire []byte) fields { return fields{parser: p, rest: wire} }

func (f *fields) next() bool {
	if len(f.rest) == 0 {
		return false
	}
	number, kind, n := protowire.ConsumeTag(f.rest)
	f.field = field{tag: protowire.EncodeTag(number, kind)}
	if n > 0 {
		f.rest = f.rest[n:]
		switch kind {
		case protowire.BytesType:
			f.bytes, n = protowire.ConsumeBytes(f.rest)
		case protowire.VarintType:
			f.varint, n = protowire.ConsumeVarint(f.rest)
		default:
			n = protowire.ConsumeFieldValue(number, kind, f.rest)
		}
	}
	if n < 0 {
		f.parser.malformed = true
		return false
	}
	f.rest = f.rest[n:]
	return true
}
