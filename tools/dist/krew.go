package main

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/portdrift/portdrift/tools/internal/pack"
)

// plugin mirrors the part of krew's index.Plugin that is used here.
type plugin struct {
	metav1.TypeMeta
	Metadata map[string]string `json:"metadata"`
	Spec     pluginSpec        `json:"spec"`
}

type pluginSpec struct {
	Version          string           `json:"version"`
	ShortDescription string           `json:"shortDescription"`
	Description      string           `json:"description"`
	Platforms        []pluginPlatform `json:"platforms"`
}

type pluginPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Files    []pluginFile         `json:"files"`
	Bin      string               `json:"bin"`
}

type pluginFile struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (r release) krew(archives []archive) (pack.File, error) {
	spec := pluginSpec{
		Version:          "v" + r.version,
		ShortDescription: "Show who really holds each port on each node",
		Description: "Compares declared hostPorts with the sockets and NAT forwards on each node.\n" +
			"Without portdrift's agents in the cluster, it answers from pods alone.\n",
	}
	for _, archive := range archives {
		executable := pack.Command.Executable(archive.platform)
		spec.Platforms = append(spec.Platforms, pluginPlatform{
			Selector: metav1.LabelSelector{MatchLabels: map[string]string{"os": archive.platform.OS, "arch": archive.platform.Arch}},
			URI:      strings.TrimSuffix(r.url, "/") + "/" + archive.Name,
			SHA256:   digest(archive.File),
			Files:    []pluginFile{{executable, "."}, {"LICENSE", "."}},
			Bin:      executable,
		})
	}
	data, err := yaml.Marshal(plugin{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: map[string]string{"name": "portdrift"},
		Spec:     spec,
	})
	return pack.File{Name: "portdrift.yaml", Data: data}, err
}
