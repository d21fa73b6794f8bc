package stream

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// maxParts is more messages than a snapshot at all of its limits is made of.
const maxParts = 64_000

// countingCodec refuses a request of too many parts before any is allocated. Two bytes on the wire
// can stand for a struct of two hundred, so a limit on size alone does not bound memory.
type countingCodec struct{ encoding.CodecV2 }

func newCountingCodec() countingCodec { return countingCodec{encoding.GetCodecV2(grpcproto.Name)} }

// Unmarshal implements encoding.CodecV2.
func (c countingCodec) Unmarshal(data mem.BufferSlice, into any) error {
	if data.Len() > 2*maxParts && countParts(data.Materialize(), (*pb.ReportRequest)(nil).ProtoReflect().Descriptor()) > maxParts {
		return fmt.Errorf("the message has more than %d parts", maxParts)
	}
	return c.CodecV2.Unmarshal(data, into)
}

// countParts counts nested messages and list items. It leaves malformed input to the real decoder.
func countParts(data []byte, message protoreflect.MessageDescriptor) (parts int) {
	for len(data) > 0 && parts <= maxParts {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		if field := message.Fields().ByNumber(number); field != nil && field.Message() != nil && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(data)
			nested, _ := protowire.ConsumeBytes(data[tagSize:])
			parts += 1 + countParts(nested, field.Message())
		} else if field != nil && field.IsList() {
			parts++
		}
		data = data[size:]
	}
	return parts
}
