//go:build linux

package podnet

import (
	"context"
	"fmt"
	"slices"

	"github.com/portdrift/portdrift/internal/host/socket"
	"github.com/portdrift/portdrift/internal/model/port"
)

// view is what was read of one namespace.
type view struct {
	// listeners has an element for each port that was asked about.
	listeners []shortlist
	// failures says why a protocol's listeners may be too few.
	failures            map[port.Protocol]error
	relays, rulesUnseen bool
	links               []link
}

func newView(pods []*port.PodPort, links []link) view {
	v := view{
		failures: map[port.Protocol]error{},
		relays:   slices.ContainsFunc(links, func(l link) bool { return l.tap }),
		links:    links,
	}
	for _, pod := range pods {
		v.listeners = append(v.listeners, shortlist{to: pod.Destination})
	}
	return v
}

// viewFromInside reads the namespace of the calling thread.
func viewFromInside(ctx context.Context, pods []*port.PodPort, hasNAT func() (bool, error)) view {
	links, linkErr := listLinks(noNamespace)
	v := newView(pods, links)
	for _, protocol := range port.Protocols() {
		err := socket.ThreadListeners(ctx, protocol, v.add)
		if err != nil && ctx.Err() == nil {
			err = socket.ProcessListeners(ctx, "/proc/thread-self", protocol, v.add)
		}
		v.failures[protocol] = err
	}
	if ctx.Err() != nil {
		v.rulesUnseen = true
		return v
	}
	nat, natErr := hasNAT()
	v.relays = v.relays || nat
	// Without the links a virtual machine would go unnoticed, which leaves the same doubt.
	v.rulesUnseen = natErr != nil || linkErr != nil
	return v
}

// viewFromOutside reads the namespace of a process, which the node knows by an id.
func viewFromOutside(ctx context.Context, process string, id namespaceID, pods []*port.PodPort) view {
	var links []link
	if id != noNamespace {
		links, _ = listLinks(id) // rulesUnseen already says that a relay may go unnoticed.
	}
	v := newView(pods, links)
	v.rulesUnseen = true
	for _, protocol := range port.Protocols() {
		v.failures[protocol] = socket.ProcessListeners(ctx, process, protocol, v.add)
	}
	return v
}

func (v view) add(entry socket.Entry) {
	listener := port.Socket{
		Key: entry.Key, Addr: entry.Addr, State: port.Listen, Stack: entry.Stack, Count: 1, Device: linkName(v.links, entry.Link),
	}
	for i := range v.listeners {
		v.listeners[i].add(listener)
	}
}

func linkName(links []link, index uint32) string {
	if index == 0 {
		return ""
	}
	if i := slices.IndexFunc(links, func(l link) bool { return l.index == index }); i >= 0 {
		return links[i].name
	}
	return fmt.Sprintf("if%d", index)
}
