package explain

import (
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// UnixSocket answers a bind error that names a path. No cluster bears on it.
func UnixSocket(path string, denied bool) report.Answer {
	fix := wording.FreeUnixSocket.Named(path)
	if denied {
		fix = wording.GrantUnixSocket
	}
	return because(report.NotPorts, wording.IsUnixSocket.Named(path), nil, fix).answer()
}
