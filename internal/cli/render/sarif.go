package render

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/portdrift/portdrift/internal/model/report"
)

// SARIFLog is a log file of SARIF 2.1.0.
type SARIFLog struct {
	Schema  string     `json:"$schema"`
	Version string     `json:"version"`
	Runs    []sarifRun `json:"runs"`
}

type sarifRun struct {
	Tool struct {
		Driver sarifDriver `json:"driver"`
	} `json:"tool"`
	Invocations []sarifInvocation `json:"invocations"`
	Results     []sarifResult     `json:"results"`
}

type sarifDriver struct {
	Name    string      `json:"name"`
	Version string      `json:"version"`
	Rules   []sarifRule `json:"rules"`
}

type sarifRule struct {
	ID       string       `json:"id"`
	Short    sarifMessage `json:"shortDescription"`
	Defaults struct {
		Level level `json:"level"`
	} `json:"defaultConfiguration"`
}

type sarifInvocation struct {
	Successful    bool                `json:"executionSuccessful"`
	Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
}

type sarifNotification struct {
	Level   level        `json:"level"`
	Message sarifMessage `json:"message"`
}

type sarifResult struct {
	RuleID    string `json:"ruleId"`
	RuleIndex int    `json:"ruleIndex"`
	sarifNotification
	Locations []sarifLocation `json:"locations"`
}

type sarifMessage struct {
	Text string `json:"text"`
}

type sarifLocation struct {
	Physical struct {
		Artifact struct {
			URI string `json:"uri"`
		} `json:"artifactLocation"`
		Region struct {
			StartLine int `json:"startLine"`
		} `json:"region"`
	} `json:"physicalLocation"`
}

// SARIF turns the answer into a log. What concerns no file is a notification of the run, so that every result has a location.
func SARIF(answer report.Check, version string) SARIFLog {
	run, invocation := sarifRun{Results: []sarifResult{}}, sarifInvocation{Successful: true}
	run.Tool.Driver = sarifDriver{Name: "portdrift", Version: version}
	for _, r := range rules {
		described := sarifRule{ID: r.id, Short: sarifMessage{r.description + "."}}
		described.Defaults.Level = r.level
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, described)
	}
	for _, a := range annotations(answer) {
		said := sarifNotification{Level: a.level, Message: sarifMessage{sarifText(strings.Join(a.sentences, "\n"))}}
		if a.file == "" {
			invocation.Notifications = append(invocation.Notifications, said)
			continue
		}
		var at sarifLocation
		at.Physical.Artifact.URI, at.Physical.Region.StartLine = sarifURI(a.file), a.line
		run.Results = append(run.Results, sarifResult{a.id, slices.Index(rules, a.rule), said, []sarifLocation{at}})
	}
	run.Invocations = []sarifInvocation{invocation}
	const schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	return SARIFLog{Schema: schema, Version: "2.1.0", Runs: []sarifRun{run}}
}

var (
	sarifBraces   = strings.NewReplacer("{", "{{", "}", "}}")
	sarifBrackets = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`)
)

// sarifText keeps braces from being a placeholder, and brackets from being a link. Brackets that can be no link, as
// around an IPv6 address, need no escape.
func sarifText(message string) string {
	if strings.Contains(message, "](") {
		message = sarifBrackets.Replace(message)
	}
	return sarifBraces.Replace(message)
}

func sarifURI(file string) string {
	switch {
	case file == stdin:
		return "stdin"
	case filepath.IsAbs(file):
		// A Windows path starts with its drive.
		return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(file, "/")}).String()
	}
	return (&url.URL{Path: file}).String()
}
