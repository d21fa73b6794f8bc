package state

import (
	"maps"

	"github.com/portdrift/portdrift/internal/model/port"
)

// FailedBinds returns those that the node's latest agent has seen, whether or not that one is still there.
func (s *State) FailedBinds(node string) []port.FailedBind {
	s.mu.Lock()
	defer s.mu.Unlock()
	if report := s.current.Reports.Get(node); report != nil && len(report.Agents) > 0 {
		return report.Agents[len(report.Agents)-1].Snapshot.FailedBinds
	}
	return s.leftFailures[node]
}

// RestoreFailedBinds takes those that an earlier aggregator knew, by node. It is called before any agent reports.
func (s *State) RestoreFailedBinds(byNode map[string][]port.FailedBind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.leftFailures, byNode)
}

// AllFailedBinds is FailedBinds for every node that has any. known is false while the nodes are not.
func (s *State) AllFailedBinds() (byNode map[string][]port.FailedBind, known bool) {
	v, byNode := s.View(), map[string][]port.FailedBind{}
	for node := range v.Objects.Nodes() {
		if failures := s.FailedBinds(node.Name); len(failures) > 0 {
			byNode[node.Name] = failures
		}
	}
	return byNode, v.Stale == ""
}
