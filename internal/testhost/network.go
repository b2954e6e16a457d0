package testhost

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Place names a machine of the test network.
type Place string

// The server and its neighbours.
const (
	Server   Place = "host"
	Proxy    Place = "proxy"
	Stranger Place = "stranger"
	LAN      Place = "lan"
)

// Network is a network namespace of a test host.
type Network struct{ file *os.File }

// From returns the network of the server or of a neighbour. The server's lasts until its power is
// cut; a neighbour's lasts through reboots.
func (h *Host) From(place Place) *Network {
	h.t.Helper()
	if place == Server {
		running, err := h.running()
		h.check("find the server's network", err)
		return running.network
	}
	network := h.wiring.neighbours[place]
	if network == nil {
		h.t.Fatalf("test host: no neighbour is called %q", place)
	}
	return network
}

// FromContainer returns the network that a running container has now; a restart gives it another.
func (h *Host) FromContainer(name string) *Network {
	h.t.Helper()
	network, err := h.ContainerNetwork(name)
	h.check("find the network of "+name, err)
	return network
}

// ContainerNetwork is FromContainer for a container that may not be running.
func (h *Host) ContainerNetwork(name string) (*Network, error) {
	pid, err := h.output(Command{Args: []string{"docker", "inspect", "--format", "{{.State.Pid}}", name}})
	if err != nil {
		return nil, err
	}
	pid = strings.TrimSpace(pid)
	if pid == "0" {
		return nil, errors.New("the container is not running")
	}
	network := new(Network)
	err = h.Inside(func() (err error) {
		network.file, err = os.Open("/proc/" + pid + "/ns/net")
		return err
	})
	if err != nil {
		return nil, err
	}
	h.t.Cleanup(network.close)
	return network, nil
}

// Do runs work in this network. Sockets that it opens stay there, and may be used from anywhere.
// Goroutines that it starts do not: open the socket first, and do not call net/http in work.
func (n *Network) Do(work func() error) error {
	return onSpareThread(func() error {
		if err := join(n.file, unix.CLONE_NEWNET); err != nil {
			return err
		}
		return work()
	})
}

// Dial connects from this network to an IP address and port, over "tcp" or "udp".
func (n *Network) Dial(protocol, address string, timeout time.Duration) (conn net.Conn, err error) {
	// A name would be resolved, and perhaps dialled, by goroutines outside the namespace.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	err = n.Do(func() (err error) {
		conn, err = net.DialTimeout(protocol, address, timeout)
		return err
	})
	return conn, err
}

// Listen opens a TCP listener in this network.
func (n *Network) Listen(address string) (listener net.Listener, err error) {
	err = n.Do(func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	})
	return listener, err
}

func newNetwork() (*Network, error) {
	network := new(Network)
	err := onSpareThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		// A new namespace inherits the machine's IPv4 settings, and results must not depend on them.
		// Duplicate address detection would keep IPv6 silent for the first second.
		for _, setting := range []string{
			"ipv4/ip_forward", "ipv4/conf/all/rp_filter", "ipv4/conf/default/rp_filter", "ipv6/conf/default/accept_dad",
		} {
			if err := os.WriteFile("/proc/sys/net/"+setting, []byte("0"), 0); err != nil {
				return err
			}
		}
		if err := setUp("lo"); err != nil {
			return err
		}
		network.file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	return network, err
}

func (n *Network) close() { _ = n.file.Close() }
