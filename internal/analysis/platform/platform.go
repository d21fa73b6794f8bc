// Package platform knows the usual parts of a node, from components.yaml: the ports that they hold,
// that they must not be stopped, and which of them serve Services' health checks. It does no I/O.
package platform

import (
	_ "embed"
	"path"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/model/port"
)

//go:embed components.yaml
var source string

// component is an entry of components.yaml, which describes the fields.
type component struct {
	Name                     string
	Programs, Pods, Cgroups  []string
	TCP, UDP                 port.Spans
	Assumed                  []uint16
	Common, Optional, Static bool
	Distribution             bool
	HealthChecks             bool `yaml:"healthChecks"`
}

type catalogue struct {
	SystemPods    []string `yaml:"systemPods"`
	KnownByNumber []uint16 `yaml:"knownByNumber"`
	Components    []component
}

var known = sync.OnceValue(func() (all catalogue) {
	decoder := yaml.NewDecoder(strings.NewReader(source))
	decoder.KnownFields(true)
	if err := decoder.Decode(&all); err != nil {
		panic("components.yaml: " + err.Error())
	}
	return all
})

// NodePorts is the API server's default range of node ports. No object says which is in use.
var NodePorts = port.Range{From: 30000, To: 32767}

// KnownByNumber reports whether a server's clients look for it on that port, so that no other can stand in.
func KnownByNumber(number uint16) bool { return slices.Contains(known().KnownByNumber, number) }

// Party is the holder of a port, or someone who wants one.
type Party struct {
	// Owner is what the node knows of it, if anything.
	Owner port.Owner
	// Pod is nil unless the cluster knows it as a pod.
	Pod *object.Pod
	// Unseen means that the owner might be anyone, for lack of access.
	Unseen bool
}

// Baseline names the component that is expected to hold the port, or returns "".
func (p Party) Baseline(key port.Key, network *port.Network) string {
	ephemeral := network.Ephemeral.Contains(key.Port)
	holds := func(c *component) bool {
		return key.Protocol == port.TCP && c.TCP.Contains(key.Port, ephemeral) || key.Protocol == port.UDP && c.UDP.Contains(key.Port, ephemeral)
	}
	if c := p.find(key.Port, holds); c != nil {
		return c.Name
	}
	return ""
}

// Standing says how hard it is to do without a party. Of two that want one port, the lower moves.
type Standing uint8

// The standings, lowest first.
const (
	// Ordinary is what the operator chose to run. Only such a party may be stopped.
	Ordinary Standing = iota
	// System is a system pod of no known component.
	System
	// Core is the kernel, init, or a component that the node needs.
	Core
)

// Standing is that of the party, on a port.
func (p Party) Standing(number uint16) Standing {
	switch isInit := p.Owner.PID == 1 && !p.Owner.Activated; {
	case isInit, p.Owner.Kernel, p.is(number, func(c *component) bool { return !c.Optional }):
		return Core
	case p.isSystemPod():
		return System
	default:
		return Ordinary
	}
}

// ServesHealthChecks reports whether the party is a Service proxy.
func (p Party) ServesHealthChecks() bool {
	return p.is(0, func(c *component) bool { return c.HealthChecks })
}

// MayBeStatic reports whether the party may be a static pod, which runs whether or not the API has it.
func (p Party) MayBeStatic() bool { return p.is(0, func(c *component) bool { return c.Static }) }

// IsDistribution reports whether the party installs and runs Kubernetes in a way of its own.
func (p Party) IsDistribution() bool {
	return p.is(0, func(c *component) bool { return c.Distribution })
}

// OnlyStatic reports whether the party is a static pod, and nothing else marks it as part of the platform.
func (p Party) OnlyStatic() bool {
	return p.Pod != nil && p.Pod.StaticUID != "" && !p.isMarkedSystem() && p.Standing(0) == System
}

func (p Party) is(number uint16, trait func(*component) bool) bool {
	return p.find(number, trait) != nil
}

// find returns the first component with a trait that the party on a port may be, or nil.
func (p Party) find(number uint16, trait func(*component) bool) *component {
	process, unit := p.Owner.Process, strings.TrimSuffix(strings.TrimSuffix(p.Owner.Unit, ".service"), ".socket")
	if p.Owner.Activated && p.Owner.PID == 1 {
		process = "" // systemd only keeps the socket for its unit
	}
	nameless := p.Unseen || p.Owner.Activated && process == "" && unit == ""
	chosen, workload := p.Pod != nil && !p.isSystemPod(), p.workload()
	all := known().Components
	for i := range all {
		c := &all[i]
		if !trait(c) {
			continue
		}
		byProgram := (!c.Common || !chosen) && (matches(c.Programs, process) || matches(c.Programs, unit))
		byPlace := matches(c.Pods, workload) || matches(c.Cgroups, p.Owner.Cgroup)
		if byProgram || byPlace || nameless && slices.Contains(c.Assumed, number) {
			return c
		}
	}
	return nil
}

func (p Party) workload() string {
	if p.Pod == nil {
		return ""
	}
	return p.Pod.Namespace + "/" + p.Pod.Group().Name
}

// systemPriority is that of the class system-cluster-critical, which no other class may reach.
const systemPriority = 2_000_000_000

func (p Party) isSystemPod() bool {
	return p.Pod != nil && (p.Pod.StaticUID != "" || p.isMarkedSystem())
}

func (p Party) isMarkedSystem() bool {
	return p.Pod.Priority >= systemPriority || matches(known().SystemPods, p.workload())
}

func matches(patterns []string, name string) bool {
	return name != "" && slices.ContainsFunc(patterns, func(pattern string) bool {
		// Most patterns differ in the first byte, and this runs for each socket of each node.
		if pattern[0] != name[0] {
			return false
		}
		matched, _ := path.Match(pattern, name)
		return matched
	})
}
