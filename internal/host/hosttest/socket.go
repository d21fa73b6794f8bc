//go:build linux

package hosttest

import (
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/model/port"
)

// Sockaddr is an address as system calls take it.
func Sockaddr(addr netip.Addr, number uint16) unix.Sockaddr {
	if addr.Is4() {
		return &unix.SockaddrInet4{Addr: addr.As4(), Port: int(number)}
	}
	return &unix.SockaddrInet6{Addr: addr.As16(), Port: int(number)}
}

// Bind makes a real bind with no reuse options, and returns the descriptor. A v4-mapped address
// gives an IPv6 socket.
func Bind(bind port.Bind) (int, error) {
	domain, kind := unix.AF_INET6, unix.SOCK_STREAM
	if bind.Addr.Is4() {
		domain = unix.AF_INET
	}
	if bind.Protocol == port.UDP {
		kind = unix.SOCK_DGRAM
	}
	fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if bind.Stack == port.V6Only {
		err = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, 1)
	}
	if err == nil && bind.Device != "" {
		err = unix.BindToDevice(fd, bind.Device)
	}
	if err == nil {
		err = unix.Bind(fd, Sockaddr(bind.Addr, bind.Port))
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// At is the bind of an address such as "[::1]:53".
func At(protocol port.Protocol, address string) port.Bind {
	parsed := netip.MustParseAddrPort(address)
	return port.Bind{Key: port.Key{Protocol: protocol, Port: parsed.Port()}, Addr: parsed.Addr()}
}

// Listen opens a listener that lasts until it is closed, or the test ends.
func Listen(t *testing.T, bind port.Bind) *os.File {
	t.Helper()
	fd, err := Bind(bind)
	Must(t, err)
	if bind.Protocol == port.TCP {
		Must(t, unix.Listen(fd, unix.SOMAXCONN))
	}
	file := os.NewFile(uintptr(fd), bind.At(bind.Addr))
	t.Cleanup(func() { file.Close() })
	return file
}
