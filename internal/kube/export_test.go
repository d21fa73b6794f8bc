package kube

import (
	"context"
	"time"

	"github.com/portdrift/portdrift/internal/model/object"
)

const (
	PageSize         = pageSize
	AutoscalerReason = autoscalerReason
	KarpenterReason  = karpenterReason
)

var ScaleUpFor = scaleUpFor

// FastWatch is Watch with short intervals.
func FastWatch(c *Client, sink object.Sink, synced func()) func(context.Context) {
	w := newWatcher(c, sink, synced)
	w.interval, w.patience = 20*time.Millisecond, time.Second
	return w.run
}
