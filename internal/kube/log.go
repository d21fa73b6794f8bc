package kube

import (
	"context"
	"strconv"

	"github.com/portdrift/portdrift/internal/model/object"
)

// A program's last error is at the end of its log, though it may be followed by a long trace of its threads.
const logLines, logBytes = 2000, 8 << 20

// Log reads the end of a container's log, or of that of its previous run.
func (c *Client) Log(ctx context.Context, pod object.Ref, container string, previous bool) ([]byte, error) {
	result := c.REST.Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
		Param("container", container).Param("previous", strconv.FormatBool(previous)).
		Param("tailLines", strconv.Itoa(logLines)).Param("limitBytes", strconv.Itoa(logBytes)).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, Brief(err)
	}
	return result.Raw()
}
