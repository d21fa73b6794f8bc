//go:build linux

// Package media holds UDP ports as a media server does, for tests and benchmarks.
package media

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Serve binds random ports, and from then on replaces some of them each second, until the process ends.
// The request is "FROM-TO COUNT CHANGES", as in "10000-19999 2000 100". A port that is taken is passed over.
func Serve(request string) error {
	var from, to, count, changes int
	if _, err := fmt.Sscanf(request, "%d-%d %d %d", &from, &to, &count, &changes); err != nil {
		return fmt.Errorf("media request %q: %w", request, err)
	}
	bind := func() (fd int, err error) {
		for range 1 << 20 {
			if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err != nil {
				break
			}
			if err = unix.Bind(fd, &unix.SockaddrInet4{Port: from + rand.IntN(to-from+1)}); !errors.Is(err, unix.EADDRINUSE) {
				break
			}
			unix.Close(fd)
		}
		return fd, os.NewSyscallError("bind", err)
	}
	sockets := make([]int, count)
	for i := range sockets {
		var err error
		if sockets[i], err = bind(); err != nil {
			return err
		}
	}
	if changes > 0 {
		go func() {
			for range time.Tick(time.Second / time.Duration(changes)) {
				i := rand.IntN(count)
				unix.Close(sockets[i])
				var err error
				if sockets[i], err = bind(); err != nil {
					panic(err)
				}
			}
		}()
	}
	return nil
}
