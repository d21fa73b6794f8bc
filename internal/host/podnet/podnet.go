//go:build linux

// Package podnet looks into the network namespaces of a node's pods and containers, which it finds through the
// processes in /proc.
package podnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// Inspect reports what is behind each destination, in the order given. It leaves out one whose address is in no
// namespace on this node, or only in the caller's own.
//
// hasNAT is called at most once for a namespace, on a thread that is inside it. It must open its sockets anew on the
// calling goroutine, and read /proc/thread-self/net in place of /proc/net.
func Inspect(ctx context.Context, wanted []port.Destination, hasNAT func() (bool, error)) []port.PodPort {
	if len(wanted) == 0 {
		return nil
	}
	pods := make([]port.PodPort, len(wanted))
	addrs := map[netip.Addr]bool{}
	for i, to := range wanted {
		pods[i].Destination = to
		addrs[to.Addr] = true
	}
	holders, searchErr := findHolders(ctx, addrs)

	var node node
	inside, absent := map[*namespace][]*port.PodPort{}, map[*port.PodPort]bool{}
	for i := range pods {
		pod := &pods[i]
		switch holder, err := node.choose(ctx, holders[pod.Addr]); {
		case holder != nil:
			inside[holder] = append(inside[holder], pod)
		case err != nil || searchErr != nil:
			pod.Gap = Gap(cmp.Or(err, searchErr))
		default:
			absent[pod] = true
		}
	}
	for holder, pods := range inside {
		describe(ctx, holder, pods, hasNAT)
	}

	var found []port.PodPort
	for i := range pods {
		if !absent[&pods[i]] {
			found = append(found, pods[i])
		}
	}
	return found
}

// describe fills in the ports of one namespace, from inside it if that is permitted.
func describe(ctx context.Context, ns *namespace, pods []*port.PodPort, hasNAT func() (bool, error)) {
	var seen view
	err := ctx.Err()
	if err == nil {
		err = ns.enter(func() { seen = viewFromInside(ctx, pods, hasNAT) })
	}
	if errors.Is(err, errCannotEnter) {
		err = ns.throughProcess(func(process string) error {
			seen = viewFromOutside(ctx, process, ns.id, pods)
			return nil
		})
	}
	for i, pod := range pods {
		switch {
		case err != nil:
			pod.Gap = Gap(err)
		case seen.failures[pod.Protocol] != nil:
			pod.Gap = Gap(fmt.Errorf("listing the pod's %s sockets: %w", pod.Protocol, seen.failures[pod.Protocol]))
		default:
			pod.Listeners, pod.Relays, pod.RulesUnseen = seen.listeners[i].sockets, seen.relays, seen.rulesUnseen
		}
	}
}

// Gap words an error that came of reading a namespace.
func Gap(err error) string {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "time ran out before the pod's network namespace was read"
	case errors.Is(err, context.Canceled):
		return "the request was canceled before the pod's network namespace was read"
	default:
		return text.Clean(err.Error())
	}
}
