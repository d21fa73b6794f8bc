//go:build scale && linux

package scale

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/query"
	"github.com/portdrift/portdrift/internal/model/report"
)

var soakFor = flag.Duration("soak", 5*time.Minute, "how long the soak lasts, in whole minutes")

// churn is a cluster in which nothing stays the same, and nothing piles up.
type churn struct {
	*cluster
	server *simulated
	random *rand.Rand
	step   int
	// jobs are the passing pods, oldest first.
	jobs []*corev1.Pod
}

// next replaces an ordinary pod and a DaemonSet's, with its socket or forward. Every tenth step
// restarts an agent and replaces a Pending pod.
func (c *churn) next() {
	const firstSerial, jobs = 1_000_000, 500
	c.step++
	agent, slot := c.agents[c.random.IntN(len(c.agents))], c.random.IntN(daemons)
	c.server.deletePod(agent.pods[slot])
	agent.pods[slot] = newPod(agent.node, slot, firstSerial+c.step)
	c.server.addPod(agent.pods[slot])
	agent.holds()

	job := newPod(agent.node, daemons, firstSerial+c.step)
	c.server.addPod(job)
	if c.jobs = append(c.jobs, job); len(c.jobs) > jobs {
		c.server.deletePod(c.jobs[0])
		c.jobs = c.jobs[1:]
	}

	// A socket on one of these nodes lasts 40 s at a time, so findings open and are resolved.
	if rogue := c.agents[c.step/10%200]; c.step%10 == 0 {
		if c.step/2000%2 == 0 {
			rogue.holds(socket(port.TCP, "0.0.0.0", uint16(roguePort+c.step/4000), unit("rogue")))
		} else {
			rogue.holds()
		}
		agent.stop()
		agent.start()
		c.server.deletePod(newPending(c.step/10 - 1))
		c.server.addPod(newPending(c.step / 10))
	}
}

func TestSoak(t *testing.T) {
	const stepsPerSecond = 50
	minutes := int(*soakFor / time.Minute)
	if minutes < 5 {
		t.Fatalf("-soak %s is too short to compare its start with its end: give 5m or more", *soakFor)
	}
	server := newSimulated(t, true)
	c := &churn{cluster: newCluster(t, server, 5000, 150_000), server: server, random: rand.New(rand.NewPCG(1, 1))}
	a := c.coldStart()
	var pages []string
	for minute := range minutes {
		cpu, wall := a.cost(func() {
			for range time.Minute / scrapeEvery {
				paced(stepsPerSecond, scrapeEvery, func(int) { c.next() })
				a.awaitAgents(len(c.agents))
				must(a.Why(t.Context(), query.Why{Places: []query.Place{{Port: claimedPort}}}))
				pages = append(pages, a.scrape())
			}
		})
		page := pages[len(pages)-1]
		fmt.Printf("  minute %d: %d MiB resident, %.0f MiB live heap, %.0f goroutines, %.0f descriptors, %.0f millicores\n", minute+1,
			a.mebibytes("VmRSS"), figure(page, liveHeap)/(1<<20), figure(page, "go_goroutines"), figure(page, "process_open_fds"), 1000*float64(cpu)/float64(wall))
	}
	// A leak raises the least of several samples. Work under way raises only some.
	least := func(pages []string, name string) float64 {
		lowest := math.Inf(1)
		for _, page := range pages {
			lowest = min(lowest, figure(page, name))
		}
		return lowest
	}
	third := len(pages) / 3
	for name, tolerance := range map[string]float64{liveHeap: 1.05, "go_goroutines": 1.005, "process_open_fds": 1.005} {
		if early, late := least(pages[1:1+third], name), least(pages[len(pages)-third:], name); late > early*tolerance {
			t.Errorf("%s grew from %.0f to %.0f", name, early, late)
		}
	}
	for _, agent := range c.agents[:200] {
		agent.holds()
	}
	server.deletePod(newPending(c.step / 10))
	a.await("a healthy cluster again", func(d report.Drift) bool { return len(d.Findings)+len(d.Coverage.Gaps) == 0 })
	history := must(a.Drift(t.Context(), query.Drift{SinceSeconds: 3600})).Findings
	for _, f := range history {
		if f.Subject.Name != "rogue.service" {
			t.Fatalf("a false finding: %s", f.Summary)
		}
	}
	show("findings opened and resolved", fmt.Sprint(len(history)), "")
	a.showPeak()
}
