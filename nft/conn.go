package nft

import (
	"errors"
	"fmt"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Conn is a netlink socket to nftables. Held tables last as long as it does. It is not safe for concurrent use.
type Conn struct {
	library *nftables.Conn
	socket  *netlink.Conn
}

// Dial opens a connection in the caller's network namespace.
func Dial() (*Conn, error) {
	c := &Conn{}
	var err error
	c.library, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		c.socket = socket
		return errors.Join(growBuffers(socket), growDumps(socket))
	}))
	if err != nil {
		return nil, fmt.Errorf("connect to nftables: %w", err)
	}
	return c, nil
}

// Close ends the connection, and with it every held table.
func (c *Conn) Close() error { return c.library.CloseLasting() }

// growBuffers lifts the socket's limits: a batch is one message, and all its answers arrive at once.
// The memory is only used when it is filled.
func growBuffers(socket *netlink.Conn) error {
	const size = 256 << 20
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		for forced, capped := range map[int]int{unix.SO_SNDBUFFORCE: unix.SO_SNDBUF, unix.SO_RCVBUFFORCE: unix.SO_RCVBUF} {
			// Root in a user namespace, as in an LXC guest, gets only what the host's sysctls allow.
			if unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, forced, size) != nil {
				err = errors.Join(err, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, capped, size))
			}
		}
	})
	return errors.Join(controlErr, err)
}

// growDumps reads one answer into a large buffer, as the kernel sizes the parts of a dump by the largest read so far.
// It walks a set from the start for each part, so small parts make a large set slow to read.
func growDumps(socket *netlink.Conn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	if _, err := socket.Send(message(unix.NFT_MSG_GETGEN, 0)); err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { _, err = unix.Read(int(fd), make([]byte, 32<<10)) })
	return errors.Join(controlErr, err)
}

// exchange runs requests under a deadline. After a failure it discards unread answers,
// since reconnecting instead would drop the held tables.
func (c *Conn) exchange(requests func() error) error {
	_ = c.socket.SetDeadline(time.Now().Add(20 * time.Second))
	err := requests()
	if err == nil {
		return nil
	}
	_ = c.socket.SetDeadline(time.Time{})
	if raw, rawErr := c.socket.SyscallConn(); rawErr == nil {
		_ = raw.Control(func(fd uintptr) {
			for discarded := error(nil); discarded == nil; {
				_, _, discarded = unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_DONTWAIT)
			}
		})
	}
	return err
}

// message builds an nftables request about the inet family.
func message(kind int, flags netlink.HeaderFlags, attributes ...netlink.Attribute) netlink.Message {
	encoded, _ := netlink.MarshalAttributes(attributes) // fails only past 64 KiB
	return netlink.Message{
		Header: netlink.Header{Type: netlink.HeaderType(unix.NFNL_SUBSYS_NFTABLES<<8 | kind), Flags: netlink.Request | flags},
		Data:   append([]byte{unix.NFPROTO_INET, unix.NFNETLINK_V0, 0, 0}, encoded...),
	}
}

// tableAttribute names the table. It has the same number in messages about tables, chains, rules and sets.
func tableAttribute(name string) netlink.Attribute {
	return netlink.Attribute{Type: unix.NFTA_TABLE_NAME, Data: append([]byte(name), 0)}
}
