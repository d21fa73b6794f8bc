package platform_test

import (
	"encoding/csv"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
	"github.com/portdrift/portdrift/internal/testenv/stage"
)

const node = "n1"

// row is one socket or rule of a table in testdata.
type row struct {
	port.Key
	addr                                          netip.Addr
	process, unit, namespace, workload, container string
	declared, bound                               bool
}

type table []row

// tables are by file name, without its suffix.
func tables(t *testing.T) map[string]table {
	paths, _ := filepath.Glob("testdata/*.tsv")
	all := map[string]table{}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		reader := csv.NewReader(strings.NewReader(strings.ReplaceAll(string(content), "NODE_IP", "192.0.2.1")))
		reader.Comma = '\t'
		records, err := reader.ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		name := strings.TrimSuffix(filepath.Base(path), ".tsv")
		for _, r := range records[1:] {
			number, err := port.ParseNumber(r[2])
			if err != nil {
				t.Fatal(err)
			}
			key := port.Key{Protocol: port.Protocol(r[0]), Port: number}
			all[name] = append(all[name], row{key, netip.MustParseAddr(r[1]), r[3], r[4], r[5], r[6], r[7], r[8] == "yes", r[9] == "yes"})
		}
	}
	if len(all) == 0 {
		t.Fatal("there are no tables")
	}
	return all
}

func eachPlatform(t *testing.T, test func(*testing.T, table)) {
	for name, rows := range tables(t) {
		if !strings.HasPrefix(name, "addon-") {
			t.Run(name, func(t *testing.T) { test(t, rows) })
		}
	}
}

// stage returns a healthy node with all of the table on it.
func (rows table) stage() *stage.Cluster {
	c, pods := stage.New(node), map[string]*object.Pod{}
	for _, r := range rows {
		owner := port.Owner{PID: 812, Process: r.process, Unit: r.unit}
		switch link, isTunnel := strings.CutPrefix(r.process, "(kernel:"); {
		case isTunnel:
			owner = port.Owner{Kernel: true, Link: strings.TrimSuffix(link, ")")}
		case r.process == "(none)":
			owner = port.Owner{Kernel: true}
		case r.process == "init":
			owner.PID = 1
		case r.workload != "":
			if pods[r.workload] == nil {
				pods[r.workload] = r.addPod(c)
			}
			pod := pods[r.workload]
			owner.PodUID, owner.ContainerID = pod.UID, r.container
			if pod.Container(r.container) == nil {
				pod.Containers = append(pod.Containers, object.Container{Name: r.container, ID: r.container, State: object.Running, Ready: true})
			}
			if claim := (port.Claim{Key: r.Key, ContainerPort: r.Port, Container: r.container}); r.declared && !slices.Contains(pod.Claims, claim) {
				pod.Claims = append(pod.Claims, claim)
			}
		}
		if r.bound {
			s := c.Listen(node, netip.AddrPortFrom(r.addr, r.Port).String(), owner)
			if s.Key = r.Key; r.addr == netip.IPv6Unspecified() {
				s.Stack = port.DualStack
			}
		} else {
			c.Rule(node, r.Port, pods[r.workload].IPs[0])
		}
	}
	return c
}

func (r row) addPod(c *stage.Cluster) *object.Pod {
	kind, name, _ := strings.Cut(r.workload, "/")
	pod := c.Pod(name, node)
	pod.Namespace, pod.HostNetwork, pod.Containers = r.namespace, r.bound, nil
	pod.Workload = object.Ref{Kind: object.Kind(kind), Namespace: r.namespace, Name: name}
	if kind == "static" {
		pod.Workload.Kind, pod.StaticUID = object.KindStaticPod, pod.UID
	}
	return pod
}
