package wording

import (
	"net/netip"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/model/report"
)

const (
	findCiliumAgent = "`kubectl get pod -A -l k8s-app=cilium -o wide`"
	ciliumRange     = "Cilium ignores a hostPort in its node port range, which is ${name} unless it was changed"
)

// What is wrong with a hostPort on a node that runs Cilium.
var (
	staleEntry = define("stale-cilium-entry",
		"a stale entry in Cilium's map ${chain} sends ${at} to ${end 1}, which is no live pod")
	emptyEntry = define("empty-cilium-entry",
		"an entry in Cilium's map ${chain} takes ${at} and has no backend, so Cilium refuses the traffic")

	NoCiliumEntry       = define("no-cilium-entry", "Cilium's maps have no entry for it")
	NoEntryOrRule       = define("no-cilium-entry-or-rule", "Cilium's maps have no entry for it, and it has no portmap rule")
	CiliumEntryVanished = define("cilium-entry-vanished", "its entry in Cilium's maps vanished ${part}")
	CiliumEntryTaken    = define("cilium-entry-taken", "Cilium's entry for it leads to ${party}")
	InCiliumsRange      = define("in-ciliums-node-port-range", ciliumRange)
	CiliumSkipsWildcard = define("cilium-skips-wildcard",
		"Cilium's maps have no entry for it, and some releases write none for the hostIP ${name}")

	CiliumUnproven = define("cilium-unproven", "Cilium serves hostPorts only with kubeProxyReplacement or a chained portmap, "+
		"and a node with no hostPort does not show whether it has either.")
	SidecarNeedsCilium = define("sidecar-needs-cilium",
		"the sidecar ${container} declares hostPort ${key}, which works with Cilium's kubeProxyReplacement, but not with portmap")
	MayBeInCiliumsRange = define("may-be-in-ciliums-node-port-range", ciliumRange+". Only a chained portmap would serve ${key}")
)

// Fixes on a node that runs Cilium.
var (
	RemoveCiliumEntry = define("remove-cilium-entry", "Check that Cilium's agent on the node runs and reaches the API server: "+
		findCiliumAgent+" finds it. If the entry stays, delete that pod: a new agent removes the entries of pods that are gone.")
	RewriteCiliumEntry = define("rewrite-cilium-entry", "Read the log of Cilium's agent on the node: "+findCiliumAgent+
		" finds it. If it shows no cause, delete that pod: a new agent writes the entries again.")
	RewriteEntryOrRule = define("rewrite-cilium-entry-or-rule", "Recreate the pod: ${part}. If portmap is chained, find what "+
		"flushes its rules. Otherwise read the log of Cilium's agent on the node, and see that kubeProxyReplacement is still on.")
	EnableCiliumHostPorts = define("enable-cilium-host-ports", "Cilium serves hostPorts only with kubeProxyReplacement=true, "+
		"which `cilium-dbg status` shows in its agent's pod. If that is on, read that pod's log. "+
		"Otherwise turn it on, or chain portmap with cni.chainingMode=portmap and recreate the pod: ${part}.")
	PortmapSkipsSidecars = define("portmap-skips-sidecars",
		"portmap never serves a sidecar, so with it declare the port on a regular container.")
	LeaveCiliumsRange = define("leave-ciliums-node-port-range", "Choose a hostPort outside the node port range, or use a NodePort Service.")
	RemoveHostIP      = define("remove-host-ip", "Remove the hostIP: without one, the hostPort is on every address.")
	OneCiliumEntry    = define("one-cilium-entry", "Give one of the two another port, or keep them on different nodes. "+
		"Cilium has one entry for an address and port, which in older releases covers every protocol.")
)

func staleInCilium(f ledger.Forward, addr netip.Addr) report.Reason {
	if !f.Target.IsValid() {
		return emptyEntry.InChain(f.Chain).At(f.Key, addr)
	}
	return staleEntry.InChain(f.Chain).At(f.Key, addr).To(f.Target)
}

// targetDetail says where a forward leads. Only an entry of Cilium's can lead nowhere.
func targetDetail(f ledger.Forward) string {
	if !f.Target.IsValid() {
		return "no backend"
	}
	return "to " + Everyone.Say(Target(f.Target))
}
