package explain

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/model/view"
)

// sample is a few of each set of nodes on which some pods or Services would meet the same.
type sample struct {
	view.Selection
	// standsFor has the nodes that are left out, under the first that is like them.
	standsFor map[string][]string
}

// sampleSize is how many like nodes are judged, where the replicas need no more.
const sampleSize = 4

// sampler gathers what the nodes are compared by.
type sampler struct {
	current *view.View
	// size is above any count of nodes that a verdict depends on.
	size     int
	keys     []port.Key
	named    []netip.Addr
	requests []*schedule.Request
	// everyNode means that a selector makes no node irrelevant.
	everyNode bool
}

func (s *sampler) addWorkload(workload *object.Workload) {
	s.size = max(s.size, int(workload.Replicas)+1)
	s.requests = append(s.requests, schedule.NewRequest(s.current.Objects, workload.Pod()))
	for _, claim := range workload.Wants() {
		s.keys = append(s.keys, claim.Key)
		if isSpecific(claim.Addr()) {
			s.named = append(s.named, claim.Addr())
		}
	}
}

func (s *sampler) addService(service *object.Service) {
	s.everyNode = true
	s.keys, s.named = append(s.keys, service.HostKeys()...), append(s.named, service.Addrs...)
}

func (s *sampler) take() sample {
	for _, key := range s.keys {
		for _, service := range s.current.Objects.ServicesOn(key) {
			s.named = append(s.named, service.Addrs...)
		}
	}
	nodes := slices.AppendSeq(make([]*object.Node, 0, s.current.Objects.NodeCount()), s.current.Objects.Nodes())
	taken := sample{Selection: view.Selection{View: s.current, Sampled: true}, standsFor: map[string][]string{}}
	judged := map[nodeLikeness][]string{}
	for i, like := range s.compare(nodes) {
		if node, others := nodes[i], judged[like]; len(others) < max(s.size, sampleSize) {
			judged[like], taken.Nodes = append(others, node.Name), append(taken.Nodes, node)
		} else {
			taken.standsFor[others[0]] = append(taken.standsFor[others[0]], node.Name)
		}
	}
	return taken
}

type nodeLikeness struct {
	ledgers uint64
	// exclusions has two bits for each request.
	exclusions uint8
}

// compare works on several nodes at once, since it mostly waits for memory.
func (s *sampler) compare(nodes []*object.Node) []nodeLikeness {
	const share = 500
	all, ports, named := make([]nodeLikeness, len(nodes)), port.SetOfKeys(s.keys...), distinct(s.named)
	var group sync.WaitGroup
	for from := 0; from < len(nodes); from += share {
		group.Go(func() {
			ledgers := &ledger.Likeness{Ports: ports, Named: named}
			for i := from; i < min(from+share, len(nodes)); i++ {
				all[i] = s.likenessOf(nodes[i], ledgers)
			}
		})
	}
	group.Wait()
	return all
}

func (s *sampler) likenessOf(node *object.Node, ledgers *ledger.Likeness) (like nodeLikeness) {
	selected := s.everyNode
	for i, request := range s.requests {
		exclusion := request.Exclusion(node)
		if exclusion.Selector {
			like.exclusions |= 2 << (2 * i)
		} else if !exclusion.None() {
			like.exclusions |= 1 << (2 * i)
		}
		selected = selected || !exclusion.Selector
	}
	if selected {
		like.ledgers = ledgers.Of(s.current.Node(node))
	}
	return like
}

// widen makes a reason about the sample one about all the nodes.
func (s sample) widen(r report.Reason) report.Reason {
	if nodes := r.Details().Nodes; len(nodes) > 1 {
		all := slices.Clone(nodes)
		for _, node := range nodes {
			all = append(all, s.standsFor[node]...)
		}
		r = r.On(all...)
	}
	r.Parts = slices.Clone(r.Parts)
	for i, part := range r.Parts {
		r.Parts[i] = s.widen(part)
	}
	return r
}
