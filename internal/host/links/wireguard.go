//go:build linux

package links

import (
	"encoding/binary"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/wire"
)

// wireGuardPort is the port of a WireGuard link, or zero. The kernel's reply also holds the link's
// keys: they are never decoded, and closing the connection wipes them.
func wireGuardPort(name string) (number uint16) {
	family, err := netlink.GenlFamilyGet(unix.WG_GENL_NAME)
	if err != nil {
		return 0
	}
	conn, err := wire.Dial(unix.NETLINK_GENERIC, 0)
	if err != nil {
		return 0
	}
	defer conn.Close()
	payload := []byte{unix.WG_CMD_GET_DEVICE, unix.WG_GENL_VERSION, 0, 0} // struct genlmsghdr
	payload = append(payload, nl.NewRtAttr(unix.WGDEVICE_A_IFNAME, nl.ZeroTerminated(name)).Serialize()...)
	// Without an answer the socket stays unnamed, which the snapshot reports.
	_ = conn.Exchange(wire.Request(family.ID, unix.NLM_F_DUMP, payload), func(reply []byte) {
		for kind, value := range wire.Attributes(reply[min(unix.GENL_HDRLEN, len(reply)):]) {
			if kind == unix.WGDEVICE_A_LISTEN_PORT && len(value) == 2 {
				number = binary.NativeEndian.Uint16(value)
			}
		}
	})
	return number
}
