//go:build linux

package cilium

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf"
)

const (
	batchSize = 512
	// maxBackends bounds the lookups for one hostPort, which has one backend unless its pod declares it twice.
	maxBackends = 8
	// maxHeads bounds the memory of a read. It leaves room for each hostPort's copies and slots.
	maxHeads = 1 << 16
)

var errTooMany = fmt.Errorf("it has more than %d entries for hostPorts", maxHeads)

func readEntries(p pins, f family) (entries []entry, err error) {
	services, err := p.open(f.services)
	if err != nil {
		return nil, err
	}
	defer services.Close()
	backends, err := p.open(f.backends)
	if err != nil {
		return nil, err
	}
	defer backends.Close()

	heads, err := f.listHeads(services)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", f.services.pin(), err)
	}
	for _, h := range heads {
		e, ok := f.decodeHead(h)
		if !ok {
			continue
		}
		if e.targets, err = f.lookUpTargets(services, backends, h); err != nil {
			return nil, fmt.Errorf("reading the backends of port %d: %w", e.port, err)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// listHeads returns the entries with the hostPort flag, which some releases set on backends' slots too.
func listHeads[K serviceKey](services *ebpf.Map) (heads []head, err error) {
	keys, values := make([]K, batchSize), make([]serviceValue, batchSize)
	var cursor ebpf.MapBatchCursor
	for len(heads) <= maxHeads {
		count, err := services.BatchLookup(&cursor, keys, values, nil)
		for i := range count {
			if values[i].isHostPort() {
				heads = append(heads, head{keys[i].bytes(), values[i]})
			}
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return heads, nil
		}
		if err != nil {
			return listHeadsSingly[K](services)
		}
	}
	return nil, errTooMany
}

// listHeadsSingly is for kernels before 5.6, which have no batches.
func listHeadsSingly[K serviceKey](services *ebpf.Map) (heads []head, err error) {
	var key K
	var value serviceValue
	iterator := services.Iterate()
	for iterator.Next(&key, &value) {
		if value.isHostPort() {
			heads = append(heads, head{key.bytes(), value})
		}
		if len(heads) > maxHeads {
			return nil, errTooMany
		}
	}
	return heads, iterator.Err()
}

// lookUpTargets follows a head's slots to its backends. A slot that leads nowhere gives no target.
func (f family) lookUpTargets(services, backends *ebpf.Map, h head) (targets []netip.AddrPort, err error) {
	for i := range min(h.value.backendCount(), maxBackends) {
		var slot serviceValue
		backend := make([]byte, f.backends.valueSize)
		err := services.Lookup(f.slotKey(h, i+1), &slot)
		if err == nil {
			err = backends.Lookup(slot.backendID(), backend)
		}
		if err == nil {
			targets = append(targets, f.decodeEndpoint(backend))
		} else if !errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil, err
		}
	}
	slices.SortFunc(targets, netip.AddrPort.Compare)
	return slices.Compact(targets), nil
}
