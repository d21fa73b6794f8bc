package port

import "iter"

// Block is listeners that are alike but for their port, such as those of a media server.
type Block struct {
	// Socket has no port. Its Since is when the block began, and its owner has a pid only if one process has them all.
	Socket
	Ports Set
}

// Has reports whether the block has a listener on the port.
func (b *Block) Has(key Key) bool { return b.Protocol == key.Protocol && b.Ports.Contains(key.Port) }

// On returns the listener on one of the block's ports.
func (b *Block) On(number uint16) *Socket {
	s := b.Socket
	s.Port = number
	return &s
}

// Listeners yields each of the snapshot's sockets, and the lowest of each block.
func (s *Snapshot) Listeners() iter.Seq[*Socket] {
	return func(yield func(*Socket) bool) {
		for i := range s.Sockets {
			if !yield(&s.Sockets[i]) {
				return
			}
		}
		for i := range s.Blocks {
			if b := &s.Blocks[i]; !yield(b.On(b.Ports.Span().From)) {
				return
			}
		}
	}
}

// ListenersOn returns the sockets on one port, those of blocks included.
func (s *Snapshot) ListenersOn(key Key) (found []*Socket) {
	for i := range s.Sockets {
		if s.Sockets[i].Key == key {
			found = append(found, &s.Sockets[i])
		}
	}
	for i := range s.Blocks {
		if b := &s.Blocks[i]; b.Has(key) {
			found = append(found, b.On(key.Port))
		}
	}
	return found
}
