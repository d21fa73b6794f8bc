package advice

import (
	"fmt"
	"slices"
	"time"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/schedule"
	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/text"
)

// Sidecar is the cure for a hostPort that a sidecar declares.
const Sidecar = "Declare the port on a regular container of the pod; they share one network. Recreating the pod will not help."

func deletePod(pod *object.Pod) string {
	return fmt.Sprintf("kubectl delete pod -n %s %s", text.Quote(pod.Namespace), text.Quote(pod.Name))
}

// Recreate says how to replace a pod with a new one. Deleting it does that only if it has a controller.
func Recreate(pod *object.Pod) string {
	switch {
	case pod.StaticUID != "":
		return "on the node, move its manifest out of the kubelet's folder, and back once the pod has gone"
	case pod.Workload.Name == "":
		// The file keeps the pod if the API server refuses the new one, as it does any with a container of kubectl debug.
		return fmt.Sprintf("nothing else has its spec, so save it with `kubectl get pod -n %s %s -o yaml | kubectl patch --local -f - "+
			"--type merge -p 'spec: {ephemeralContainers: []}' -o yaml >%s`, then run `kubectl replace --force -f %[3]s`",
			text.Quote(pod.Namespace), text.Quote(pod.Name), text.Quote(pod.Name+".saved.yaml"))
	default:
		return "`" + deletePod(pod) + "`"
	}
}

// Logs is the command that prints the log of a pod's last run.
func Logs(pod *object.Pod) string {
	return fmt.Sprintf("kubectl logs --previous -n %s %s", text.Quote(pod.Namespace), text.Quote(pod.Name))
}

// Leaving reports whether a holder is terminating and still within its deadline.
func Leaving(pod *object.Pod, now time.Time) bool {
	// The kubelet needs a moment after the deadline to kill the pod and report it.
	const cleanup = 15 * time.Second
	return pod.Terminating() && now.Before(pod.Deadline.Add(cleanup))
}

// OldRevision reports whether the holder is the pod's own workload from before a rollout.
func OldRevision(pod, holder *object.Pod) bool {
	return pod.Workload.Name != "" && holder.Workload == pod.Workload && holder.Revision != pod.Revision
}

// ForSurge is the cure for a rollout that waits for its own old pod.
func ForSurge(workload object.Ref) string {
	return fmt.Sprintf("Let the old pod go first: set maxSurge: 0 and maxUnavailable: 1 in the rolling update of %s.", workload)
}

// ForClashes says how to get a pod past the claims that are in its way on one node.
func ForClashes(pod *object.Pod, clashes []schedule.Clash, now time.Time) string {
	at := slices.IndexFunc(clashes, func(c schedule.Clash) bool { return !Leaving(c.Holder, now) })
	if at < 0 {
		return "Wait: the port comes free when the terminating pod has gone."
	}
	clash := clashes[at]
	switch holder := clash.Holder; {
	case holder.Terminating():
		return fmt.Sprintf("The holder is stuck terminating. Check its node's kubelet and its finalizers. Once its containers have stopped: %s --force",
			deletePod(holder))
	case OldRevision(pod, holder):
		return ForSurge(pod.Workload)
	case pod.Balances != nil || holder.Balances != nil:
		return forServiceLB(holder)
	case pod.Node != "":
		return "The pod sets nodeName, which bypasses the scheduler. Select the node by label or affinity instead, or change the port. Delete any failed pods afterwards."
	case pod.Workload.Name != "" && holder.Workload == pod.Workload:
		return fmt.Sprintf("Each node can run one pod with port %d. Lower the replicas of %s, add nodes, or use a Service in place of the host port.",
			clash.Wanted.Port, pod.Workload)
	case PodSide(holder, port.Owner{}).Standing > platform.Ordinary:
		return Separate(PodSide(holder, port.Owner{}), PodSide(pod, port.Owner{}), clash.Wanted.Port)
	default:
		return fmt.Sprintf("Give one of the two another port than %d, or keep them on different nodes, or remove %s.",
			clash.Wanted.Port, holder.Group())
	}
}

// forServiceLB is the cure for a port that a k3s svclb pod claims or wants.
func forServiceLB(holder *object.Pod) string {
	const cure = "k3s ServiceLB claims a LoadBalancer Service's ports on every node. Change one of the two ports, or " +
		"give the Service its own nodes (label svccontroller.k3s.cattle.io/lbpool)."
	if service := holder.Balances; service != nil && service.Namespace == "kube-system" && service.Name == "traefik" {
		return cure + " If the bundled Traefik is not used, start k3s with --disable=traefik."
	}
	return cure
}

// forLeftover is a cure for what a pod has left behind, with a caution if that pod may only be new.
func forLeftover(n *ledger.Node, cure string) string {
	if !n.ClaimsDated {
		return cure
	}
	return "First read the cluster's pods again: a healthy container that has started since they were read looks just like this. " +
		"Go on only if this still shows. " + cure
}

// ForStale says how to remove a rule that leads nowhere.
func ForStale(n *ledger.Node, f ledger.Forward) string { return forLeftover(n, removeRule(f)) }

func removeRule(f ledger.Forward) string {
	tool, family := "iptables", "ip"
	if f.Addr.Is6() {
		tool, family = "ip6tables", "ip6"
	}
	const flows = " Flows that are already tracked keep the old target until they expire."
	chain := text.Quote(f.Chain)
	switch {
	case f.Store == port.NFTables && f.Writer == port.CRIO:
		return fmt.Sprintf("On the node, delete the element for port %d from: nft list map %s crio-hostports %s", f.Port, family, chain)
	case f.Store == port.NFTables:
		return fmt.Sprintf("On the node, find the handle of the rule to %s with `nft -a list chain %s cni_hostport %s`, then run `nft delete rule %[2]s cni_hostport %[3]s handle N`.%s",
			f.Target, family, chain, flows)
	case f.Store == port.IPTablesLegacy:
		tool += "-legacy"
	default:
		tool += "-nft"
	}
	return fmt.Sprintf("On the node, empty the dead sandbox's chain with `%s -t nat -F %s`.%s", tool, chain, flows)
}

// ForExposure says how to stop a Service from taking a port's traffic.
func ForExposure(e ledger.Exposure, number uint16) string {
	if e.Via == ledger.ExternalAddr {
		return fmt.Sprintf("Take the node's address %s off %s, or move the Service off port %d.", e.Addr, ledger.ServiceOwner(e.Service), number)
	}
	return fmt.Sprintf("Give %s another node port than %d, and keep host ports out of the node port range.", ledger.ServiceOwner(e.Service), number)
}
