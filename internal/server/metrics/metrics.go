// Package metrics serves the cluster's state to Prometheus. It keeps nothing between scrapes, so a
// series disappears as soon as its finding, port or node does.
package metrics

import (
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/portdrift/portdrift/internal/server/answer"
)

// DefaultMaxSeries leaves room for two findings on each node of the largest cluster.
const DefaultMaxSeries = 10000

// maxScrapes limits concurrent scrapes, and so their memory: any pod can reach the page.
const maxScrapes = 4

// Source gives the state to publish.
type Source interface {
	Overview(maxEntries int) answer.Overview
}

// Handler serves the metrics page. Each metric with a port label has at most maxSeries series.
func Handler(source Source, maxSeries int, more ...prometheus.Collector) http.Handler {
	// The live heap is the figure to size a memory limit by, since the other heap metrics include garbage.
	liveHeap := collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile("^/gc/heap/live:bytes$")}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(liveHeap)),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector{source: source, maxSeries: max(maxSeries, 0)},
	)
	registry.MustRegister(more...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: maxScrapes,
	})
}
