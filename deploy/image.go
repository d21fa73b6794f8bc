// Package deploy gives the command the chart's defaults.
package deploy

import (
	_ "embed"
	"errors"

	"sigs.k8s.io/yaml"
)

var (
	//go:embed chart/Chart.yaml
	chartFile []byte
	//go:embed chart/values.yaml
	valuesFile []byte
)

// AgentImage returns the agent's image as the chart names it by default.
func AgentImage() (repository, tag string, err error) {
	var chart struct {
		AppVersion string `json:"appVersion"`
	}
	var values struct {
		Image struct {
			Registry string `json:"registry"`
		} `json:"image"`
	}
	err = errors.Join(yaml.Unmarshal(chartFile, &chart), yaml.Unmarshal(valuesFile, &values))
	return values.Image.Registry + "/portdrift-agent", chart.AppVersion, err
}
