package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/portdrift/portdrift/internal/host"
	"github.com/portdrift/portdrift/internal/stream"
)

// listenWait is how long the bridge gives an agent that has just started to make its socket.
const listenWait = 3 * time.Second

var errNoSocket = errors.New("--inspect-socket or $" + stream.InspectSocketVariable + " is needed")

// listen replaces the socket that a killed agent has left, and no other kind of file.
func listen(socket string) (net.Listener, error) {
	if socket[0] == '@' {
		return nil, fmt.Errorf("%s is an abstract socket, which all of the host's network could reach", socket)
	}
	if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(socket) // Listen fails if it stays.
	}
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// runOnce is the agent of a short-lived pod. It attaches nothing to the node.
func runOnce(ctx context.Context, client *stream.Client, options host.Options, socket string) (err error) {
	if socket == "" {
		return errNoSocket
	}
	if client.Inspections, err = listen(socket); err != nil {
		return err
	}
	options.Once = true
	scanner, err := host.New(options)
	if err != nil {
		return errors.Join(err, client.Inspections.Close())
	}
	client.Scanner = scanner
	return errors.Join(client.RunOneInspection(ctx), scanner.Close())
}

// bridge joins standard input and output to the socket, until either side ends.
func bridge(ctx context.Context, socket string) error {
	if socket == "" {
		return errNoSocket
	}
	conn, err := net.Dial("unix", socket)
	for began := time.Now(); err != nil && time.Since(began) < listenWait; {
		time.Sleep(listenWait / 100)
		conn, err = net.Dial("unix", socket)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	ended := make(chan error, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pass(conn, os.Stdin)
	go pass(os.Stdout, conn)
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}
