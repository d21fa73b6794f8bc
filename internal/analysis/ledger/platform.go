package ledger

import "github.com/portdrift/portdrift/internal/analysis/platform"

// Party is the socket's owner, as the platform's components are known by.
func (n *Node) Party(s Socket) platform.Party {
	return platform.Party{Owner: s.Owner, Pod: s.Pod, Unseen: n.OwnerUnseen(s)}
}

// Baseline names the usual part of a node that the socket belongs to, or returns "".
func (n *Node) Baseline(s Socket) string { return n.Party(s).Baseline(s.Key, &n.Snapshot.Network) }

// Standing is that of the socket's owner. A unit stands as high as the highest of its listeners, since
// stopping it stops them all.
func (n *Node) Standing(s Socket) platform.Standing {
	return max(n.Party(s).Standing(s.Port), n.unitStanding(s.Owner.Unit))
}

func (n *Node) unitStanding(unit string) platform.Standing {
	highest, known := n.unitStandings[unit]
	if known || unit == "" {
		return highest
	}
	for s := range n.Snapshot.Listeners() {
		if s.Owner.Unit == unit {
			highest = max(highest, platform.Party{Owner: s.Owner}.Standing(s.Port))
		}
	}
	if n.unitStandings == nil {
		n.unitStandings = map[string]platform.Standing{}
	}
	n.unitStandings[unit] = highest
	return highest
}
