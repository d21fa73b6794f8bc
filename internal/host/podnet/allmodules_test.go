//go:build linux && allmodules

package podnet

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portdrift/portdrift/internal/host/hosttest"
	"github.com/portdrift/portdrift/internal/model/port"
)

func TestSCTP(t *testing.T) {
	if !isolated(t) {
		return
	}
	startPod(t).join("10.1.0.2/24").do(func() {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, unix.IPPROTO_SCTP)
		hosttest.Must(t, err)
		t.Cleanup(func() { unix.Close(fd) })
		hosttest.Must(t, unix.Bind(fd, hosttest.Sockaddr(netip.IPv4Unspecified(), 3868)))
		hosttest.Must(t, unix.Listen(fd, 1))
	})
	wanted := []port.Destination{to(port.SCTP, "10.1.0.2:3868")}
	expect(t, Inspect(t.Context(), wanted, noNAT), "SCTP 10.1.0.2:3868: SCTP 0.0.0.0:3868")
	expect(t, inspectWithout(t, "sys_admin", wanted), "SCTP 10.1.0.2:3868: SCTP 0.0.0.0:3868, rules unseen")
}
