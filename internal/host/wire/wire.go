//go:build linux

// Package wire exchanges netlink messages without allocating. The netlink libraries allocate for
// every message, which on the requests that are repeated each second would be most of an agent's cost.
package wire

import (
	"encoding/binary"
	"errors"
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// ErrMalformed is a reply that is shorter than its length field.
var ErrMalformed = errors.New("malformed netlink reply")

// The kernel fills at most 32 KiB in one read of a dump.
const bufferSize = 32 << 10

// Conn is a netlink socket. It is not safe for concurrent use.
type Conn struct {
	fd       int
	sequence uint32
	buffer   []byte
}

// Dial opens a socket of a netlink protocol, and joins the multicast groups in the mask.
func Dial(protocol int, groups uint32) (*Conn, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, os.NewSyscallError("netlink socket", err)
	}
	// The timeout keeps a lost reply from blocking the scan forever.
	err = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, &unix.Timeval{Sec: 5})
	if err == nil {
		err = unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups})
	}
	if err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("netlink bind", err)
	}
	return &Conn{fd: fd, buffer: make([]byte, bufferSize)}, nil
}

// Close releases the socket, and wipes the last reply.
func (c *Conn) Close() error {
	clear(c.buffer)
	return unix.Close(c.fd)
}

// Request puts a netlink header before a payload.
func Request(kind, flags uint16, payload []byte) []byte {
	message := make([]byte, unix.NLMSG_HDRLEN, unix.NLMSG_HDRLEN+len(payload))
	binary.NativeEndian.PutUint32(message, uint32(cap(message)))
	binary.NativeEndian.PutUint16(message[4:], kind)
	binary.NativeEndian.PutUint16(message[6:], flags|unix.NLM_F_REQUEST)
	return append(message, payload...)
}

// Exchange sends a request and passes on the payload of each reply, which is valid only during the call.
func (c *Conn) Exchange(request []byte, visit func(payload []byte)) error {
	return c.ExchangeWhile(request, func(payload []byte) bool {
		visit(payload)
		return true
	})
}

// ExchangeWhile is like Exchange, and returns nil as soon as visit returns false. The kernel is then still in the
// middle of its dump and would refuse another, so a Conn that was stopped may only be closed.
func (c *Conn) ExchangeWhile(request []byte, visit func(payload []byte) bool) error {
	c.sequence++
	binary.NativeEndian.PutUint32(request[8:], c.sequence)
	if _, err := unix.Write(c.fd, request); err != nil {
		return err
	}
	for wanted := true; ; {
		n, err := unix.Read(c.fd, c.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		done, err := split(c.buffer[:n], c.sequence, func(payload []byte) { wanted = wanted && visit(payload) })
		if !wanted {
			return nil
		}
		if done || err != nil {
			return err
		}
	}
}

// split walks the messages of one read, each led by a struct nlmsghdr of linux/netlink.h.
func split(data []byte, sequence uint32, visit func([]byte)) (done bool, err error) {
	for len(data) >= unix.NLMSG_HDRLEN {
		length := binary.NativeEndian.Uint32(data)
		if length < unix.NLMSG_HDRLEN || length > uint32(len(data)) {
			return true, ErrMalformed
		}
		header, payload := data[:unix.NLMSG_HDRLEN], data[unix.NLMSG_HDRLEN:length]
		data = data[min(align(int(length)), len(data)):]
		if binary.NativeEndian.Uint32(header[8:]) != sequence {
			continue // the rest of an exchange that failed
		}
		if kind := binary.NativeEndian.Uint16(header[4:]); kind == unix.NLMSG_DONE || kind == unix.NLMSG_ERROR {
			if len(payload) >= 4 && binary.NativeEndian.Uint32(payload) != 0 {
				return true, unix.Errno(-int32(binary.NativeEndian.Uint32(payload)))
			}
			return true, nil
		}
		visit(payload)
		if binary.NativeEndian.Uint16(header[6:])&unix.NLM_F_MULTI == 0 {
			return true, nil
		}
	}
	return false, nil
}

// Notified discards the notifications that wait on the socket, and reports whether there were any.
func (c *Conn) Notified() bool {
	for notified := false; ; notified = true {
		// An overrun means that notifications were lost, so there were some.
		_, _, errno := unix.Syscall6(unix.SYS_RECVFROM, uintptr(c.fd), 0, 0, unix.MSG_DONTWAIT, 0, 0)
		if errno != 0 && errno != unix.ENOBUFS {
			return notified
		}
	}
}

// Attributes yields the type and value of each attribute, and stops at one that is malformed.
func Attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for rest := data; len(rest) >= unix.NLA_HDRLEN; {
			length := int(binary.NativeEndian.Uint16(rest))
			kind := binary.NativeEndian.Uint16(rest[2:]) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
			if length < unix.NLA_HDRLEN || length > len(rest) || !yield(kind, rest[unix.NLA_HDRLEN:length]) {
				return
			}
			rest = rest[min(align(length), len(rest)):]
		}
	}
}

// Find returns the value of the first attribute of a type, or nil.
func Find(data []byte, wanted uint16) []byte {
	for kind, value := range Attributes(data) {
		if kind == wanted {
			return value
		}
	}
	return nil
}

func align(length int) int { return (length + 3) &^ 3 }
