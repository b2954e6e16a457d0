package hostnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
)

// Listener is a socket that waits for peers.
type Listener struct {
	policy.Binding
	inode uint32
}

// ListenersOn lists the listening TCP sockets and the unconnected UDP ones that share a port with any of ports.
func ListenersOn(ports []policy.GatedPort) ([]Listener, error) {
	var shared []Listener
	for _, protocol := range []policy.Protocol{policy.TCP, policy.UDP} {
		if !slices.ContainsFunc(ports, func(port policy.GatedPort) bool { return port.Protocol == protocol }) {
			continue
		}
		all, err := listeners(protocol)
		if err != nil {
			return nil, err
		}
		for _, listener := range all {
			if slices.ContainsFunc(ports, func(port policy.GatedPort) bool { return port.Overlaps(listener.Binding) }) {
				shared = append(shared, listener)
			}
		}
	}
	return shared, nil
}

func listeners(protocol policy.Protocol) ([]Listener, error) {
	dump, waiting := netlink.SocketDiagTCP, uint8(netlink.TCP_LISTEN)
	if protocol == policy.UDP {
		dump, waiting = netlink.SocketDiagUDP, netlink.TCP_CLOSE
	}
	var listeners []Listener
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, err := consistent(func() ([]*netlink.Socket, error) { return dump(family) })
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, fmt.Errorf("list sockets: %w", err)
		}
		for _, socket := range sockets {
			if socket.State == waiting {
				address, _ := netipx.FromStdIP(socket.ID.Source)
				listeners = append(listeners, Listener{binding(protocol, address, socket.ID.SourcePort), socket.INode})
			}
		}
	}
	return listeners, nil
}

func binding(protocol policy.Protocol, address netip.Addr, port uint16) policy.Binding {
	if address.IsUnspecified() {
		address = netip.Addr{}
	}
	return policy.Binding{Address: address, Protocol: protocol, Host: policy.Single(port)}
}

// Owners returns the name of the program behind each listener, or "" where none is found. It reads all of /proc once.
func Owners(listeners []Listener) []string {
	owners := make([]string, len(listeners))
	if len(listeners) == 0 {
		return owners
	}
	wanted := map[string]int{}
	for i, listener := range listeners {
		wanted[fmt.Sprintf("socket:[%d]", listener.inode)] = i
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		// systemd keeps the sockets that it hands to a service, and the service says more.
		if i, ok := wanted[target]; ok && (owners[i] == "" || owners[i] == "systemd") {
			name, _ := os.ReadFile(filepath.Join(descriptor, "../../comm"))
			owners[i] = strings.TrimSpace(string(name))
		}
	}
	return owners
}

// IsDocker reports whether a program is the one that holds Docker's published ports.
func IsDocker(program string) bool { return program == "docker-proxy" || program == "dockerd" }
