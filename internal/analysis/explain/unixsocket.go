package explain

import (
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

// UnixSocket answers a bind error that names a path. No cluster bears on it.
func UnixSocket(path string, denied bool) report.Answer {
	fix := wording.FreeUnixSocket.Named(path)
	switch abstract := strings.HasPrefix(path, "@"); {
	case abstract && denied:
		fix = wording.GrantAbstractSocket
	case abstract:
		fix = wording.FreeAbstractSocket.Named(path)
	case denied:
		fix = wording.GrantUnixSocket
	}
	return because(report.NotPorts, wording.IsUnixSocket.Named(path), nil, fix).answer()
}
