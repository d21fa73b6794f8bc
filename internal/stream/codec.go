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

// maxParts bounds the nested messages and list items in a request. The largest valid snapshot has fewer.
const maxParts = 64_000

// countingCodec refuses a request with too many parts before decoding it. Two bytes on the wire
// can decode to a struct of 200 bytes, so a limit on size alone does not bound memory.
type countingCodec struct{ encoding.CodecV2 }

func newCountingCodec() countingCodec { return countingCodec{encoding.GetCodecV2(grpcproto.Name)} }

// Unmarshal implements encoding.CodecV2.
func (c countingCodec) Unmarshal(data mem.BufferSlice, into any) error {
	request := (*pb.ReportRequest)(nil).ProtoReflect().Descriptor()
	if data.Len() > 2*maxParts && countParts(data.Materialize(), request) > maxParts {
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
		field := message.Fields().ByNumber(number)
		if field != nil && field.Message() != nil && kind == protowire.BytesType {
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
