//go:build linux

package owner

import (
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/model/port"
)

const (
	uid  = "0f4a7c1e-52b3-4d6a-9c8e-7b1d2e3f4a5b"
	hash = "9c8e7b1d2e3f4a5b0f4a7c1e52b34d6a"
	id   = "a1b2c3d4e5f60718293a4b5c6d7e8f90a1b2c3d4e5f60718293a4b5c6d7e8f90"
)

var expand = strings.NewReplacer("<uid>", uid, "<u_id>", strings.ReplaceAll(uid, "-", "_"),
	"<hash>", hash, "<id>", id, "<outer>", strings.Repeat("0", 64)).Replace

var container = port.Owner{PodUID: uid, ContainerID: id}

var cgroupPaths = map[string]port.Owner{
	"/kubepods/burstable/pod<uid>/<id>":              container,
	"/kubepods/pod<uid>/<id>":                        container,
	"/kubepods/besteffort/pod<uid>/crio-<id>":        container,
	"/kubepods/pod<uid>/crio-<id>/container":         container,
	"/kubepods/pod<uid>/<id>/system.slice/a.service": container,
	"/../../pod<uid>/<id>":                           container,
	"/docker/<outer>/kubepods/pod<uid>/<id>":         container,

	"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<u_id>.slice/cri-containerd-<id>.scope": container,
	"/kubepods.slice/kubepods-pod<u_id>.slice/crio-<id>.scope":                                              container,
	"/../../kubepods-pod<u_id>.slice/docker-<id>.scope":                                                     container,
	"/system.slice/containerd.service/kubepods-burstable-pod<u_id>.slice:cri-containerd:<id>":               container,
	"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod<u_id>.slice/cri-containerd-<id>.scope":      container,

	"/kubepods/burstable/pod<hash>/<id>":  {PodUID: hash, ContainerID: id},
	"/kubepods/burstable/pod<uid>":        {PodUID: uid},
	"/kubepods/pod<uid>/crio-conmon-<id>": {},

	"/docker/<id>":                    {ContainerID: id},
	"/system.slice/docker-<id>.scope": {ContainerID: id},

	"/system.slice/dnsmasq.service":                         {Unit: "dnsmasq.service"},
	"/../../../system.slice/rpcbind.socket":                 {Unit: "rpcbind.socket"},
	"/podruntime.slice/kubelet.service/child":               {Unit: "kubelet.service"},
	`/system.slice/system-a\x2db.slice/a\x2db@eth0.service`: {Unit: `a\x2db@eth0.service`},

	"/user.slice/user-1000.slice/user@1000.service/app.slice/a.service": {},
	"/user.slice/user-1000.slice/session-2.scope":                       {},
	"/podruntime/kubelet": {},
	"/init":               {},
	"/":                   {},
}

func TestCgroupPaths(t *testing.T) {
	for path, want := range cgroupPaths {
		for _, file := range []string{"0::%\n", "4:memory:%\n1:name=systemd:/\n0::/\n", "0::% (deleted)\n"} {
			if got := parseProcCgroup(strings.Replace(file, "%", expand(path), 1)); got != want {
				t.Errorf("%s in %q: got %+v, want %+v", path, file, got, want)
			}
		}
	}
}

func TestCgroupV1LinesThatDisagree(t *testing.T) {
	for file, want := range map[string]port.Owner{
		"1:name=systemd:/system.slice/containerd.service\n2:cpu:/kubepods/pod<uid>/<id>\n0::/system.slice/containerd.service\n": container,
		"3:cpu:/system.slice/old.service\n1:name=systemd:/system.slice/new.service\n2:pids:/system.slice/old.service\n":         {Unit: "new.service"},
	} {
		if got := parseProcCgroup(expand(file)); got != want {
			t.Errorf("%q: got %+v, want %+v", file, got, want)
		}
	}
}

func TestTheNodesOwnContainerIsNotAnOwner(t *testing.T) {
	owner := parseCgroupPath(expand("/docker/<id>/system.slice/kubelet.service"))
	if got := (&Namer{nodeContainerID: id}).normalize(owner); got != (port.Owner{Unit: "kubelet.service"}) {
		t.Errorf("on a node in that container: %+v", got)
	}
	if got := (&Namer{}).normalize(owner); got != (port.Owner{ContainerID: id}) {
		t.Errorf("on any other node: %+v", got)
	}
}

func FuzzProcFiles(f *testing.F) {
	for path := range cgroupPaths {
		f.Add("0::" + expand(path) + "\n")
	}
	f.Add("7 (a) b) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99 0")
	f.Add("docker-proxy\x00-container-ip\x00fe80::1%secret\x00-container-port\x0080\x00")
	f.Fuzz(func(t *testing.T, content string) {
		owner := parseProcCgroup(content)
		validPod := owner.PodUID == "" || len(owner.PodUID) == len(uid) || len(owner.PodUID) == len(hash)
		validContainer := owner.ContainerID == "" || len(owner.ContainerID) == len(id)
		if !validPod || !validContainer || strings.ContainsAny(owner.Unit, "/\n") {
			t.Errorf("got %+v", owner)
		}
		if stat, ok := parseProcStat(content); ok && !strings.Contains(content, "("+stat.name+")") {
			t.Errorf("got %+v", stat)
		}
		if target := proxyTarget(content); target.Addr().Zone() != "" {
			t.Errorf("text from the command line leaves in %v", target)
		}
	})
}
