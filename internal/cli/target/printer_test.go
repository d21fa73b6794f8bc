package target

import (
	"testing"

	"github.com/portdrift/portdrift/internal/model/query"
)

func TestWhoPrintedAnError(t *testing.T) {
	for line, want := range map[string]query.Printer{
		"Dec 31 03:00:01 node2 node_exporter[812]: listen tcp :9100: bind: address already in use": {Host: "node2", Program: "node_exporter"},
		"sshd[7]: error: Bind to port 22 on 0.0.0.0 failed: Address already in use.":               {Program: "sshd"},
		"dnsmasq: failed to create listening socket for port 53: Address already in use":           {Program: "dnsmasq"},
		"/usr/sbin/httpd: bind: Address already in use":                                            {Program: "httpd"},
		"panic: listen tcp :80: bind: address already in use":                                      {},
		"OSError: [Errno 98] Address already in use":                                               {},
	} {
		if got, err := Parse(line); err != nil || got.Printer != want {
			t.Errorf("%s: got %+v and %v", line, got.Printer, err)
		}
	}
}
