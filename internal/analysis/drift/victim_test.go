package drift_test

import (
	"testing"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

func TestWhatAProgramDoesAfterAFailedBind(t *testing.T) {
	then := func(edit func(*stage.Cluster, *port.FailedBind)) func(*stage.Cluster) {
		return func(c *stage.Cluster) {
			c.Serve(c.HostPod("holder", node, 8443))
			f := c.Fail(c.Serve(c.HostPod("web", node, 9443)), "0.0.0.0:8443")
			f.MovedOn = true
			edit(c, f)
		}
	}
	run(t, []row{
		{name: "it takes the next port", stage: then(func(_ *stage.Cluster, f *port.FailedBind) { f.MovedTo = 8444 })},
		{name: "it binds a port that it declares", want: is("critical BindConflict 8443/TCP web < holder"),
			stage: then(func(_ *stage.Cluster, f *port.FailedBind) { f.MovedTo = 9443 })},
		{name: "it searches up to a port that it declares", stage: then(func(c *stage.Cluster, f *port.FailedBind) {
			f.MovedTo = 9443
			last := *f
			last.Port = 9442
			snapshot := c.Snapshots[node]
			snapshot.FailedBinds = append(snapshot.FailedBinds, last)
		})},
		{name: "it leaves the choice to the kernel", want: is("info UndeclaredBind 40001/TCP web"), says: is("the kernel chose it"),
			stage: then(func(c *stage.Cluster, f *port.FailedBind) {
				f.MovedTo, f.Fallback = 9443, 40_001
				c.Listen(node, "0.0.0.0:40001", f.Owner)
			})},
	})
}
