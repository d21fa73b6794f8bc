package daemon

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxQueuedBytes bounds the queue. The batch that is being written can hold as much again.
	maxQueuedBytes = 2 << 20
	flushTimeout   = time.Second
)

// logBuffer is a writer that never blocks. It passes lines to out in order, and drops those that do not fit
// in its queue. While it is empty it holds no memory and runs no goroutine.
type logBuffer struct {
	out io.Writer

	mu          sync.Mutex
	queue       [][]byte
	queuedBytes int
	dropped     int
	// drained is closed when the goroutine that writes to out ends. It is nil while there is none.
	drained chan struct{}
}

// Write takes one whole line, which is how a slog handler writes.
func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// After one drop, shorter lines are dropped too, so that the count stands exactly where the gap is.
	if b.dropped > 0 || b.queuedBytes+len(line) > maxQueuedBytes {
		b.dropped++
	} else {
		b.queue = append(b.queue, bytes.Clone(line))
		b.queuedBytes += len(line)
	}
	if b.drained == nil {
		b.drained = make(chan struct{})
		go b.drain()
	}
	return len(line), nil
}

func (b *logBuffer) drain() {
	for {
		lines, dropped := b.takeBatch()
		if len(lines) == 0 && dropped == 0 {
			return
		}
		for _, line := range lines {
			// There is nowhere to report a failure to log.
			_, _ = b.out.Write(line)
		}
		if dropped > 0 {
			logger := slog.New(slog.NewJSONHandler(b.out, nil))
			logger.Warn("dropped log lines while the output was blocked", "lines", dropped)
		}
	}
}

// takeBatch empties the queue. If there is nothing to write, it marks the buffer as drained.
func (b *logBuffer) takeBatch() (lines [][]byte, dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	lines, dropped = b.queue, b.dropped
	b.queue, b.queuedBytes, b.dropped = nil, 0, 0
	if len(lines) == 0 && dropped == 0 {
		close(b.drained)
		b.drained = nil
	}
	return lines, dropped
}

// flush waits until the buffer is empty, or for flushTimeout.
func (b *logBuffer) flush() {
	b.mu.Lock()
	drained := b.drained
	b.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(flushTimeout):
	}
}
