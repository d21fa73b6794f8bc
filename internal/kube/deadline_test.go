package kube_test

import (
	"net"
	"os"
	"sync"
	"time"
)

// deadlineConn keeps a read deadline that was lifted from taking effect. bufconn's timer may still fire then, and the
// HTTP/1.1 server would cancel the connection's next request.
type deadlineConn struct {
	net.Conn
	mu       sync.Mutex
	deadline time.Time
}

func (c *deadlineConn) SetReadDeadline(deadline time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deadline = deadline
	return c.Conn.SetReadDeadline(deadline)
}

func (c *deadlineConn) Read(data []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(data); !os.IsTimeout(err) || !c.rearm() {
			return n, err
		}
	}
}

// rearm reports false if the deadline has really passed.
func (c *deadlineConn) rearm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return (c.deadline.IsZero() || c.deadline.After(time.Now())) && c.Conn.SetReadDeadline(c.deadline) == nil
}
