package advice

import (
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/analysis/ledger"
	"github.com/portdrift/portdrift/internal/analysis/platform"
	"github.com/portdrift/portdrift/internal/analysis/wording"
	"github.com/portdrift/portdrift/internal/model/report"
)

func (s Side) isKubeadm() bool { return s.Who.Process == "kubeadm" }

// controlPlane is the programs of kubeadm's static pods, as the kernel cuts their names.
var controlPlane = []string{"kube-apiserver", "kube-controller", "kube-scheduler", "etcd"}

// forKubeadm is the fix for a preflight check that has met a part of Kubernetes. It is zero for any other holder.
func forKubeadm(n *ledger.Node, s ledger.Socket) report.Reason {
	kubelet, control := s.Owner.Process == "kubelet", slices.Contains(controlPlane, s.Owner.Process)
	// The UID of a static pod is a hash.
	static := s.Owner.PodUID != "" && !strings.Contains(s.Owner.PodUID, "-")
	switch {
	case n.Party(s).IsDistribution(), (kubelet || control && static) && runsDistribution(n):
		return wording.OtherKubernetes.Of(s.Who)
	case kubelet, control && static:
		return wording.ResetKubeadm
	case s.Owner.Process == "etcd" && s.Who.Kind != report.OwnerPod:
		return wording.ExternalEtcd.Of(s.Who)
	case control && s.Owner.Process != "etcd":
		return wording.OtherKubernetes.Of(s.Who)
	default:
		return report.Reason{}
	}
}

func runsDistribution(n *ledger.Node) bool {
	for s := range n.Snapshot.Listeners() {
		if (platform.Party{Owner: s.Owner}).IsDistribution() {
			return true
		}
	}
	return false
}
