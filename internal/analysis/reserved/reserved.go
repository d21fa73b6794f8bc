// Package reserved is the chart value of that name: the ports that the scheduler is to keep pods off.
package reserved

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/portdrift/portdrift/internal/analysis/expected"
	"github.com/portdrift/portdrift/internal/model/port"
)

// List is the reservations.
type List []Entry

// Entry reserves ports on the nodes that it selects.
type Entry struct {
	Reason string `yaml:"reason"`
	// Protocol is TCP if it is empty.
	Protocol     port.Protocol     `yaml:"protocol,omitempty"`
	Ports        expected.Ports    `yaml:"ports"`
	NodeSelector map[string]string `yaml:"nodeSelector,omitempty,flow"`
}

type values struct {
	Reserved List `yaml:"reserved"`
}

// Parse reads the chart's value.
func Parse(text string) (List, error) {
	var file values
	err := yaml.Unmarshal([]byte(text), &file)
	return file.Reserved, err
}

// Write prints the list as the chart's value.
func (l List) Write(w io.Writer) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(values{l}), encoder.Close())
}

// portsOn returns the ports that the list is sure to reserve on a node with these labels.
func (l List) portsOn(protocol port.Protocol, nodeLabels map[string]string) port.Set {
	var ranges port.Ranges
	for _, e := range l {
		sameProtocol := strings.EqualFold(string(e.Protocol), string(protocol)) || e.Protocol == "" && protocol == port.TCP
		if sameProtocol && labels.SelectorFromValidatedSet(e.NodeSelector).Matches(labels.Set(nodeLabels)) {
			for _, span := range e.Ports {
				ranges = append(ranges, span.Range)
			}
		}
	}
	return port.SetOf(ranges...)
}
