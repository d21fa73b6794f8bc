package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/portdrift/portdrift/internal/model/port"
	pb "github.com/portdrift/portdrift/proto/portdrift/v1"
)

// encodeChange encodes a snapshot for an aggregator that takes blocks. last is the one sent before, or nil.
func encodeChange(s, last *port.Snapshot) *pb.Snapshot {
	var bases []port.Block
	if last != nil {
		bases = last.Blocks
	}
	out := &pb.Snapshot{OnlyBlocks: true}
	if last == nil || !reflect.DeepEqual(withoutBlocks(s), withoutBlocks(last)) {
		out = encodeSnapshot(s)
	}
	for _, b := range s.Blocks {
		block, ports := &pb.Block{Socket: encodeSocket(&b.Socket)}, b.Ports
		if at := slices.IndexFunc(bases, func(base port.Block) bool { return base.Socket == b.Socket }); at >= 0 {
			block.Base, ports = new(uint32(at)), ports.Toggle(bases[at].Ports)
		}
		block.Ports = encodeSet(ports)
		out.Blocks = append(out.Blocks, block)
	}
	return out
}

func withoutBlocks(s *port.Snapshot) port.Snapshot {
	rest := *s
	rest.Blocks = nil
	return rest
}

// flatten returns the snapshot as an aggregator that takes no blocks needs it: with as many of their sockets
// as fit, and no claim to be whole if any are missing.
func flatten(s *port.Snapshot) *port.Snapshot {
	flat := withoutBlocks(s)
	flat.Sockets, flat.Unlisted = slices.Clone(s.Sockets), nil
	total := len(s.Sockets)
	for _, b := range slices.SortedStableFunc(slices.Values(s.Blocks), func(a, b port.Block) int { return a.Ports.Len() - b.Ports.Len() }) {
		total += b.Ports.Len()
		for number := range b.Ports.Numbers() {
			if len(flat.Sockets) == port.MaxSockets {
				break
			}
			flat.Sockets = append(flat.Sockets, *b.On(number))
		}
	}
	if total > port.MaxSockets || len(s.Unlisted) > 0 {
		reason := fmt.Sprintf("truncated to %d sockets, which is all that this aggregator takes", port.MaxSockets)
		flat.Gaps = append(slices.Clip(s.Gaps), port.Gap{Source: port.SourceSockets, Reason: reason})
		flat.Read = slices.DeleteFunc(slices.Clone(s.Read), func(read port.Source) bool { return read == port.SourceSockets })
	}
	return &flat
}

func encodeSet(s port.Set) (out []byte) {
	end := 0
	for _, r := range s.Ranges() {
		out = binary.AppendUvarint(out, uint64(int(r.From)-end))
		out = binary.AppendUvarint(out, uint64(r.To-r.From)+1)
		end = int(r.To)
	}
	return out
}

func (d *decoder) set(in []byte) (s port.Set) {
	next := func() int {
		value, size := binary.Uvarint(in)
		if size <= 0 || value > math.MaxUint16 {
			return 0
		}
		in = in[size:]
		return int(value)
	}
	for end := 0; len(in) > 0; {
		skip, length := next(), next()
		from := end + skip
		end = from + length - 1
		if skip == 0 || length == 0 || end > math.MaxUint16 {
			d.fail(errors.New("a set of ports is malformed"))
			return port.Set{}
		}
		s = s.Extend(port.Range{From: uint16(from), To: uint16(end)})
	}
	return s
}

// blocks decodes all the blocks, also those of a protocol that this release does not know, since the next
// snapshot refers to them by their index.
func (d *decoder) blocks(in []*pb.Block, bases []port.Block) (blocks []port.Block) {
	d.checkCount("blocks", len(in), port.MaxBlocks)
	ranges := 0
	for _, b := range in {
		ports := d.set(b.GetPorts())
		if b.Base != nil && int64(b.GetBase()) >= int64(len(bases)) {
			d.fail(errors.New("a block builds on one that was never sent"))
		} else if b.Base != nil {
			ports = ports.Toggle(bases[b.GetBase()].Ports)
		}
		ranges += len(ports.Ranges())
		d.checkCount("ranges in blocks", ranges, port.MaxBlockRanges)
		if ports.IsEmpty() {
			d.fail(errors.New("a block has no port"))
		}
		if d.err != nil {
			return nil
		}
		s := b.GetSocket()
		socket := d.socket(s, port.Key{Protocol: protocols.decode(s.GetProtocol())}, d.addr(s.GetLocal().GetAddress()))
		blocks = append(blocks, port.Block{Socket: socket, Ports: ports})
	}
	return blocks
}

// snapshotDecoder decodes the snapshots of one stream, each of which may build on the one before.
type snapshotDecoder struct {
	// rest is the last snapshot without its blocks.
	rest   *port.Snapshot
	blocks []port.Block
}

func (sd *snapshotDecoder) decode(in *pb.Snapshot) (s *port.Snapshot, err error) {
	if !in.GetOnlyBlocks() {
		sd.rest, err = decodeSnapshot(in)
	} else if sd.rest == nil {
		err = errors.New("it builds on one that was never sent")
	}
	if err != nil {
		return nil, err
	}
	d := newDecoder()
	sd.blocks = d.blocks(in.GetBlocks(), sd.blocks)
	if len(sd.blocks) == 0 || d.err != nil {
		return sd.rest, d.err
	}
	s = new(*sd.rest)
	for _, b := range sd.blocks {
		if d.known(b.Protocol != "" && b.State == port.Listen) {
			s.Blocks = append(s.Blocks, b)
		}
	}
	d.markUnknownAsGap(s, port.SourceSockets)
	return s, nil
}
