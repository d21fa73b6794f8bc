//go:build linux

package podnet

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
	"github.com/portdrift/portdrift/internal/text"
)

// namespaceID is the number by which one network namespace knows another.
type namespaceID int32

const noNamespace namespaceID = unix.NETNSA_NSID_NOT_ASSIGNED

// skipStatistics is RTEXT_FILTER_SKIP_STATS of linux/rtnetlink.h.
const skipStatistics = 1 << 3

// link is a network device.
type link struct {
	index      uint32
	name, kind string
	loopback   bool
	// tap marks a device that hands Ethernet frames to a program, usually a virtual machine.
	tap bool
	// peer is the namespace of its other end or its parent, if that is elsewhere.
	peer namespaceID
}

func (l link) physical() bool { return l.kind == "" && !l.loopback }

// listLinks lists the links of the calling thread's namespace or, with CAP_NET_ADMIN, of one that it has an id for.
func listLinks(of namespaceID) (links []link, err error) {
	payload := slices.Concat(make([]byte, unix.SizeofIfInfomsg), attribute(unix.IFLA_EXT_MASK, skipStatistics))
	if of != noNamespace {
		payload = append(payload, attribute(unix.IFLA_TARGET_NETNSID, uint32(of))...)
	}
	err = exchange(wire.Request(unix.RTM_GETLINK, unix.NLM_F_DUMP, payload), func(message []byte) {
		if l, ok := decodeLink(message); ok {
			links = append(links, l)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing network devices: %w", err)
	}
	return links, nil
}

// decodeLink reads a struct ifinfomsg and its attributes.
func decodeLink(message []byte) (l link, ok bool) {
	if len(message) < unix.SizeofIfInfomsg {
		return link{}, false
	}
	l = link{
		index:    binary.NativeEndian.Uint32(message[4:]),
		loopback: binary.NativeEndian.Uint32(message[8:])&unix.IFF_LOOPBACK != 0,
	}
	attributes := message[unix.SizeofIfInfomsg:]
	l.name = text.Clean(unix.ByteSliceToString(wire.Find(attributes, unix.IFLA_IFNAME)))
	l.peer = decodeID(wire.Find(attributes, unix.IFLA_LINK_NETNSID))
	info := wire.Find(attributes, unix.IFLA_LINKINFO)
	l.kind = unix.ByteSliceToString(wire.Find(info, unix.IFLA_INFO_KIND))
	switch l.kind {
	case "macvtap", "ipvtap":
		l.tap = true
	case "tun":
		l.tap = slices.Equal(wire.Find(wire.Find(info, unix.IFLA_INFO_DATA), unix.IFLA_TUN_TYPE), []byte{unix.IFF_TAP})
	}
	return l, true
}

// idOf is the id that the calling thread's namespace has for another, if it has one.
func idOf(other *os.File) (namespaceID, error) {
	const headerSize = 4 // a padded struct rtgenmsg
	id := noNamespace
	payload := slices.Concat(make([]byte, headerSize), attribute(unix.NETNSA_FD, uint32(other.Fd())))
	err := exchange(wire.Request(unix.RTM_GETNSID, 0, payload), func(message []byte) {
		id = decodeID(wire.Find(message[min(headerSize, len(message)):], unix.NETNSA_NSID))
	})
	if err != nil {
		return noNamespace, fmt.Errorf("asking for a network namespace's id: %w", err)
	}
	return id, nil
}

func decodeID(value []byte) namespaceID {
	if len(value) != 4 {
		return noNamespace
	}
	return namespaceID(binary.NativeEndian.Uint32(value))
}

func exchange(request []byte, visit func(message []byte)) error {
	conn, err := wire.Dial(unix.NETLINK_ROUTE, 0)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Exchange(request, visit)
}

func attribute(kind int, value uint32) []byte {
	return nl.NewRtAttr(kind, nl.Uint32Attr(value)).Serialize()
}
