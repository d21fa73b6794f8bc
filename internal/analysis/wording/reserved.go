package wording

import (
	"slices"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
)

// A reservation is told by its reason and not by its pod, so that every audience may hear of it.
var (
	isReserved          = define("is-reserved", "${keys} is reserved: ${name}")
	areReserved         = define("are-reserved", "${keys} are reserved: ${name}")
	withDaemon          = define("reserved-with-daemon", "${part} (${part 1})")
	ReservedFor         = define("reserved-for", "reserved: ${name}")
	ReservedOn          = define("reserved-on", "On ${nodes}, ${part}.")
	KeptOut             = define("kept-out", "${party} ${part}: ${part 1}")
	OnlyReserves        = define("only-reserves", "${party} is a placeholder that binds nothing, and on ${nodes} ${part}")
	ReservedStays       = define("reserved-stays", "Waiting will not help: the port stays reserved, whether or not its daemon runs.")
	MayEvictPlaceholder = define("may-evict-placeholder",
		"It has a higher priority than the reservation, so the scheduler may evict the placeholder, which ends the reservation on that node.")
)

// A placeholder that is Pending.
var (
	isNotReserved  = define("is-not-reserved", "${part} is not reserved on ${nodes} (${name}), since its placeholder is Pending: ${part 1}")
	areNotReserved = define("are-not-reserved", "${part} are not reserved on ${nodes} (${name}), since their placeholder is Pending: ${part 1}")
	portRanges     = define("port-ranges", "${protocol} ${names}")
)

const (
	printsEntry = ` prints the entry for the chart value "reserved".`
	takeOut     = "take ${keys} out of the chart value `reserved`"
)

// Fixes that make a reservation.
var (
	Reserve      = define("reserve", "To keep pods off this port, `portdrift drift -o reserved`"+printsEntry)
	ReserveUsual = define("reserve-usual", "To keep pods off this port, `portdrift drift --all -o reserved`"+printsEntry)
	ReserveRange = define("reserve-range", "To keep pods off these ports, `portdrift drift -o reserved`"+printsEntry)
	ReserveFixed = define("reserve-fixed", "If it always has this port, keep pods off it by adding {reason: TEXT, protocol: ${protocol}, ports: [${port}]} "+
		`to the chart value "reserved".`)
	ReserveAndMove = define("reserve-and-move", "Or have the scheduler keep ${workload} off this node: `portdrift drift -o reserved`"+printsEntry+
		" Once that is installed, run: `kubectl delete pod ${shell-pod}`")
)

// Fixes for a pod and a reservation that want one port.
var (
	AvoidReserved = define("avoid-reserved", "Use another port, or a node where ${port} is not reserved. If the reservation is no longer needed, "+takeOut+".")
	LeaveReserved = define("leave-reserved", "The port is reserved here, so move ${workload} to another. "+
		"If it is meant to have this one, "+takeOut+", and declare it in the pod's ports.")
	MoveForPlaceholder = define("move-for-placeholder", "A placeholder evicts nobody. It gets the port, and ${workload} has to use another node, "+
		"if you run: `kubectl delete pod ${shell-pod}`")
	YieldToPlaceholder = define("yield-to-placeholder", "A placeholder evicts nobody, but takes the port when its holder's pod is next replaced. "+
		"Give ${party} another port, or keep it off this node. "+
		"If it is meant to have the port, "+takeOut+", and the rest is reserved again.")
	SeparateEntries = define("separate-entries", "Two entries of the chart value `reserved` select this node. Take ${keys} out of one of them.")
	MakeRoom        = define("make-room", "Make room on the node for one more pod. `kubectl describe pod ${shell-pod}` shows what it lacks.")
)

// Reserved gives a placeholder's reason for some of its ports, and the daemons that are seen on the first to have any.
func Reserved(n *ledger.Node, placeholder *object.Pod, keys ...port.Key) report.Reason {
	reserved := isReserved
	if len(keys) > 1 {
		reserved = areReserved
	}
	reserved = reserved.Ports(keys...).Named(placeholder.Reserved)
	if at := slices.IndexFunc(keys, func(key port.Key) bool { return len(n.Port(key).Daemons()) > 0 }); at >= 0 {
		return withDaemon.With(reserved, AllHold(n.Port(keys[at]).Daemons()))
	}
	return reserved
}

// NotReserved names the ports, all of one protocol, that a Pending placeholder leaves open on a node.
func NotReserved(placeholder *object.Pod, node string, keys []port.Key, cause report.Reason) report.Reason {
	var ranges []string
	for _, r := range port.SetOfKeys(keys...).Ranges() {
		ranges = append(ranges, r.String())
	}
	lost := isNotReserved
	if len(keys) > 1 {
		lost = areNotReserved
	}
	return lost.On(node).Named(placeholder.Reserved).With(portRanges.Ports(keys[0]).Named(ranges...), cause)
}
