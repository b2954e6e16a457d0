package nft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Conn is a netlink socket to nftables. A held table lasts as long as any process has it open. It is not safe for concurrent use.
//
// The kernel answers a request before the call that sends it returns, so no read here ever waits.
type Conn struct {
	file   *os.File
	fd     int
	buffer []byte
}

// Dial opens a connection in the caller's network namespace.
func Dial() (*Conn, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_NETFILTER)
	if err != nil {
		return nil, fmt.Errorf("connect to nftables: %w", err)
	}
	c := Adopt(os.NewFile(uintptr(fd), "nftables"))
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}), growBuffers(fd)); err != nil {
		c.Close()
		return nil, fmt.Errorf("connect to nftables: %w", err)
	}
	return c, nil
}

// Adopt takes over the socket of another process's Conn, and with it that process's held table.
func Adopt(socket *os.File) *Conn {
	// The kernel sizes the parts of a dump by the largest read so far, up to 32 KiB, and walks a set anew for each part.
	c := &Conn{file: socket, fd: int(socket.Fd()), buffer: make([]byte, 64<<10)}
	c.discardAnswers()
	return c
}

// File is the socket, for handing to another process.
func (c *Conn) File() *os.File { return c.file }

// Close closes this process's descriptor.
func (c *Conn) Close() error { return c.file.Close() }

// portID is how the kernel names this socket as the author of a change.
func (c *Conn) portID() uint32 {
	address, _ := unix.Getsockname(c.fd)
	if bound, ok := address.(*unix.SockaddrNetlink); ok {
		return bound.Pid
	}
	return 0
}

// growBuffers lifts the socket's limits, since a whole transaction is one message. The memory is only used when it is filled.
func growBuffers(fd int) error {
	const size = 256 << 20
	var errs []error
	for forced, capped := range map[int]int{unix.SO_SNDBUFFORCE: unix.SO_SNDBUF, unix.SO_RCVBUFFORCE: unix.SO_RCVBUF} {
		// Root in a user namespace, as in an LXC guest, gets only what the host's sysctls allow.
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, size) != nil {
			errs = append(errs, unix.SetsockoptInt(fd, unix.SOL_SOCKET, capped, size))
		}
	}
	return errors.Join(errs...)
}

// errInterrupted means that the ruleset changed in the middle of a dump, which may then have gaps.
var errInterrupted = errors.New("the ruleset changed while it was being read")

// exchange sends requests, and passes the attributes of each answer to visit. They are valid only during that call.
func (c *Conn) exchange(requests []byte, visit func(attributes []byte)) error {
	if err := unix.Sendto(c.fd, requests, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	var failure error
	for {
		size, _, err := unix.Recvfrom(c.fd, c.buffer, unix.MSG_DONTWAIT)
		if errors.Is(err, unix.EAGAIN) {
			return failure
		}
		var answers []syscall.NetlinkMessage
		if err == nil {
			answers, err = syscall.ParseNetlinkMessage(c.buffer[:size])
		}
		if err != nil {
			c.discardAnswers()
			return err
		}
		for _, answer := range answers {
			if err := errorIn(answer); err != nil && failure == nil {
				failure = err
			} else if answer.Header.Type >= unix.NLMSG_MIN_TYPE {
				visit(answer.Data[familyHeaderSize:])
			}
		}
	}
}

func errorIn(answer syscall.NetlinkMessage) error {
	if answer.Header.Flags&unix.NLM_F_DUMP_INTR != 0 {
		return errInterrupted
	}
	if answer.Header.Type != unix.NLMSG_ERROR && answer.Header.Type != unix.NLMSG_DONE {
		return nil
	}
	if code := int32(binary.NativeEndian.Uint32(answer.Data)); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

// discardAnswers reads whatever a failed request, or a killed process, left unread.
func (c *Conn) discardAnswers() {
	for {
		if _, _, err := unix.Recvfrom(c.fd, c.buffer, unix.MSG_DONTWAIT); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return
		}
	}
}
