package advice

import (
	"fmt"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/model/report"
	"github.com/portdrift/portdrift/internal/text"
)

// forLeftover adds a caution to the fix for what a pod has left behind, if that pod may only be new.
func forLeftover(n *ledger.Node, fix report.Reason) report.Reason {
	if n.Dated {
		return wording.RereadPods.With(fix)
	}
	return fix
}

// ForStale says how to remove a rule that leads nowhere.
func ForStale(n *ledger.Node, f ledger.Forward) report.Reason {
	return forLeftover(n, removeRule(f).InChain(f.Chain))
}

// ForLikelyStale is ForStale, where the pods are not known.
func ForLikelyStale(f ledger.Forward) report.Reason {
	return wording.IfPodIsGone.With(removeRule(f).InChain(f.Chain))
}

func removeRule(f ledger.Forward) report.Reason {
	tool, family := "iptables", "ip"
	if f.Addr.Is6() {
		tool, family = "ip6tables", "ip6"
	}
	switch {
	case f.Writer == port.Cilium:
		return wording.RemoveCiliumEntry
	case !nameable(f.Rule()):
		return wording.RemoveOddRule
	case f.Store == port.NFTables && f.Writer == port.CRIO:
		return wording.DeleteElement.Named(family, elementKey(f))
	case f.Store == port.NFTables:
		return wording.DeleteRule.To(f.Target).Named(family, findHandle(f, family))
	case f.Store == port.IPTablesLegacy:
		return wording.FlushChain.Named(tool + "-legacy")
	default:
		return wording.FlushChain.Named(tool + "-nft")
	}
}

// elementKey is the key of a forward in one of CRI-O's maps.
func elementKey(f ledger.Forward) string {
	key := fmt.Sprintf("%s . %d", lower(f.Protocol), f.Port)
	if f.Addr.IsValid() && !f.Addr.IsUnspecified() {
		return f.Addr.String() + " . " + key
	}
	return key
}

// findHandle has the shell look up the handle of a rule of portmap's, which no snapshot has.
func findHandle(f ledger.Forward, family string) string {
	return fmt.Sprintf(`$(nft -a list chain %s cni_hostport %s | awk '/%s dport %d / && index($0, " %s ") {print $NF; exit}')`,
		family, text.Quote(f.Chain), lower(f.Protocol), f.Port, f.Target)
}

// ForExposure says how to stop a Service from taking a port.
func ForExposure(e ledger.Exposure, key port.Key) report.Reason {
	switch e.Via {
	case ledger.ExternalAddr:
		return wording.MoveExternalAddr.Of(e.Who()).At(key, e.Addr)
	case ledger.HealthCheck:
		return wording.LeaveHealthCheck.Of(e.Who()).Ports(key)
	default:
		return wording.MoveNodePort.Of(e.Who()).Ports(key)
	}
}

// OrSpareLoopback adds the other way out for a listener on loopback that a pod's wildcard hostPort shadows.
func OrSpareLoopback(fix report.Reason, rule ledger.Forward, victim ledger.Socket) report.Reason {
	wildcard := !rule.Addr.IsValid() || rule.Addr.IsUnspecified()
	if rule.Pod != nil && wildcard && victim.Addr.IsLoopback() {
		return wording.Sentences.With(fix, wording.SpareLoopback)
	}
	return fix
}
