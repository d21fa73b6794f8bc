package answer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/portdrift/portdrift/internal/model/object"
	"github.com/portdrift/portdrift/internal/server/turn"
)

const (
	// backendsTimeout is how long a question waits for all its Backends.
	backendsTimeout = time.Second
	// maxReads bounds the Services that are being read from the API server, for all questions together.
	maxReads = 32
	// backendWeight is the weight of a large Service's Backends, for turn.Aside.
	backendWeight = 1000
)

// BackendSource reads what serves a Service.
type BackendSource interface {
	Backends(ctx context.Context, ref object.Ref) (*object.Backends, error)
}

// SetBackendSource must come before the first question. Without it, a View has no Backends.
func (a *Answerer) SetBackendSource(source BackendSource) { a.backends = source }

// readBackends reads the Services in parallel, outside the question's turn. One that cannot be read has a Gap.
func (a *Answerer) readBackends(ctx context.Context, refs []object.Ref) (map[object.Ref]*object.Backends, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	read := map[object.Ref]*object.Backends{}
	for _, ref := range refs {
		read[ref] = new(object.Backends)
	}
	err := turn.Aside(ctx, backendWeight*len(read), func() {
		ctx, cancel := context.WithTimeout(ctx, backendsTimeout)
		defer cancel()
		var group sync.WaitGroup
		for ref, result := range read {
			select {
			case a.reading <- struct{}{}:
				group.Go(func() {
					*result = orGap(a.backends.Backends(ctx, ref))
					<-a.reading
				})
			case <-ctx.Done():
				*result = orGap(nil, ctx.Err())
			}
		}
		group.Wait()
	})
	return read, err
}

func orGap(backends *object.Backends, err error) object.Backends {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return object.Backends{Gap: fmt.Sprintf("the API server did not give the Service's endpoints within %s", backendsTimeout)}
	case err != nil:
		return object.Backends{Gap: err.Error()}
	default:
		return *backends
	}
}
