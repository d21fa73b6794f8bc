// Package metrics serves the fleet's state to Prometheus. It keeps nothing between scrapes, so a
// series ends as soon as its cause does.
package metrics

import (
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/portdrift/portdrift/internal/server/fleet"
)

// DefaultMaxSeries leaves room for two findings on each node of the largest cluster.
const DefaultMaxSeries = 10000

// maxScrapes bounds the memory that callers can tie up: any pod can reach the page.
const maxScrapes = 4

// Source gives the state to publish.
type Source interface {
	Overview(maxEntries int) fleet.Overview
}

// Handler serves the metrics page. Each family with a port label has at most maxSeries series.
func Handler(source Source, maxSeries int) http.Handler {
	maxSeries = max(maxSeries, 0)
	process := prometheus.NewRegistry()
	// The live heap is what a memory limit has to hold. The other figures rise and fall with garbage.
	live := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile("^/gc/heap/live:bytes$")})
	process.MustRegister(collectors.NewGoCollector(live), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gather := func() ([]*dto.MetricFamily, error) {
		families, err := process.Gather()
		return append(families, describe(source.Overview(maxSeries), maxSeries)...), err
	}
	return promhttp.HandlerFor(prometheus.GathererFunc(gather), promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	})
}
