//go:build scale && linux

package scale

import (
	"flag"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// The default takes in a garbage collection, which Go makes every two minutes, and the time at which
// calm nodes begin to be reconciled again.
var idleFor = flag.Duration("idle", 3*time.Minute, "how long to measure an idle aggregator")

const (
	// grace is the aggregator's default.
	grace       = 30 * time.Second
	scrapeEvery = 30 * time.Second
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

func show(what, figure, target string) { fmt.Printf("  %-44s %-36s %s\n", what, figure, target) }

func TestScale(t *testing.T) {
	streamed := func(t *testing.T) apiServer { return newSimulated(t, true) }
	for _, test := range []struct {
		list        string
		server      func(*testing.T) apiServer
		nodes, pods int
		// Without whole, only the start and the steady state are measured.
		whole bool
	}{
		{"streamed", streamed, 5000, 150_000, true},
		{"paged", func(t *testing.T) apiServer { return newSimulated(t, false) }, 5000, 150_000, false},
		{"streamed", streamed, 500, 15_000, true},
		{"real", func(t *testing.T) apiServer { return newRealServer(t) }, 500, 5000, true},
		// These two set the terms of the sizing formula apart.
		{"streamed", streamed, 500, 55_000, false},
		{"streamed", streamed, 10, 300, false},
	} {
		t.Run(fmt.Sprintf("%s-%d-%d", test.list, test.nodes, test.pods), func(t *testing.T) {
			c := newCluster(t, test.server(t), test.nodes, test.pods)
			a := c.coldStart()
			idle := c.rest(a)
			if a.showPeak(); test.whole {
				c.change(a, idle)
				c.reconnect(a)
				a.showPeak()
				c.ask(a)
				a.showPeak()
			}
		})
	}
}

// coldStart has the agents retrying already, as they are when an aggregator is replaced.
func (c *cluster) coldStart() (a *aggregator) {
	c.startAgents()
	// Their pauses grow to the longest.
	time.Sleep(10 * time.Second)
	began := time.Now()
	a = c.startAggregator()
	a.await("the listing", func(report.Drift) bool { return true })
	show("cold start, until ready", seconds(time.Since(began)), "")
	a.awaitAgents(len(c.agents))
	show("cold start, until all agents are in", both(a.cpu(), time.Since(began)), "at most 60 s")
	time.Sleep(grace + 5*time.Second)
	a.await("a healthy cluster", func(d report.Drift) bool { return len(d.Findings)+len(d.Coverage.Gaps) == 0 })
	return a
}

// rest returns the cores that are used while nothing changes. Scrapes count towards memory alone.
func (c *cluster) rest(a *aggregator) float64 {
	var resident []int
	var scraping time.Duration
	var page string
	cpu, wall := a.cost(func() {
		paced(1, *idleFor+time.Second, func(second int) {
			if resident = append(resident, a.mebibytes("VmRSS")); second%int(scrapeEvery.Seconds()) == 0 && second < int(idleFor.Seconds()) {
				used, _ := a.cost(func() { page = a.scrape() })
				scraping += used
			}
		})
	})
	idle := float64(cpu-scraping) / float64(wall)
	show("idle", fmt.Sprintf("%.1f millicores", 1000*idle), "at most 100")
	show("idle, with a scrape every "+scrapeEvery.String(), fmt.Sprintf("%.1f millicores", 1000*float64(cpu)/float64(wall)), "")
	slices.Sort(resident)
	show("resident while idle", fmt.Sprintf("%d MiB (median), %d at most", resident[len(resident)/2], slices.Max(resident)), "at most 750")
	show("live heap and stacks", fmt.Sprintf("%.0f + %.0f MiB", figure(page, liveHeap)/(1<<20), figure(page, "go_memstats_stack_inuse_bytes")/(1<<20)), "")
	return idle
}

const liveHeap = "go_gc_heap_live_bytes"

// change opens or closes a socket on one node after another, none twice within a second.
func (c *cluster) change(a *aggregator, idle float64) {
	const perSecond, duration = 500, 20 * time.Second
	allocated := func() float64 { return figure(a.scrape(), "go_memstats_alloc_bytes_total") }
	first, before := allocated(), allocated()
	cpu, wall := a.cost(func() {
		paced(perSecond, duration, func(i int) {
			if agent := c.agents[i%len(c.agents)]; i/len(c.agents)%2 == 0 {
				agent.holds(socket(port.TCP, "0.0.0.0", roguePort, unit("rogue")))
			} else {
				agent.holds()
			}
		})
		time.Sleep(time.Second)
	})
	changes, byScrape := perSecond*duration.Seconds(), before-first
	micros, kibibytes := (cpu.Seconds()-idle*wall.Seconds())*1e6/changes, (allocated()-before-byScrape)/1024/changes
	show("one node's change", fmt.Sprintf("%.0f µs of CPU, %.0f KiB allocated", micros, kibibytes), "the same at 500 nodes as at 5,000")
}

// reconnect ends every stream, and opens them all again in the same instant.
func (c *cluster) reconnect(a *aggregator) {
	c.stopAgents()
	a.awaitAgents(0)
	show("all agents back", both(a.cost(func() {
		c.startAgents()
		a.awaitAgents(len(c.agents))
	})), "at most 20 s")
}

func (a *aggregator) showPeak() {
	show("resident at peak, so far", fmt.Sprint(a.mebibytes("VmHWM"), " MiB"), "at most 1,024")
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func both(cpu, wall time.Duration) string {
	return fmt.Sprintf("%s (%s of CPU)", seconds(wall), seconds(cpu))
}
