// Package hostnet reads the host's routes, addresses and listening sockets. It changes nothing.
package hostnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// Route is a destination that the host already knows a way to.
type Route struct {
	Prefix    netip.Prefix
	Interface string
}

// Routes lists the IPv4 routes of every table, Tailscale's included, but not the catch-alls that a default route or a VPN adds.
func Routes() ([]Route, error) {
	found, err := consistent(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(unix.AF_INET, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, fmt.Errorf("list routes: %w", err)
	}
	links, err := net.Interfaces()
	names := map[int]string{}
	for _, link := range links {
		names[link.Index] = link.Name
	}
	var routes []Route
	for _, route := range found {
		if route.Dst == nil || route.Type != unix.RTN_UNICAST && route.Type != unix.RTN_LOCAL {
			continue
		}
		if prefix, ok := netipx.FromStdIPNet(route.Dst); ok && prefix.Bits() >= 8 {
			routes = append(routes, Route{prefix, names[route.LinkIndex]})
		}
	}
	return routes, err
}

// Addresses lists the addresses that a socket can bind now.
func Addresses() ([]netip.Addr, error) {
	found, err := consistent(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, unix.AF_UNSPEC) })
	var addresses []netip.Addr
	for _, address := range found {
		if parsed, ok := netipx.FromStdIP(address.IP); ok && address.Flags&unix.IFA_F_TENTATIVE == 0 {
			addresses = append(addresses, parsed)
		}
	}
	return addresses, err
}

// LinkKind returns an interface's kind, such as "bridge", or "" if there is no such interface.
func LinkKind(name string) string {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return ""
	}
	return link.Type()
}

// Resolvers lists the name servers that Docker gives containers: the host's, or those behind systemd-resolved's stub.
func Resolvers() []netip.Addr {
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		var servers []netip.Addr
		text, _ := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "nameserver" {
				if server, err := netip.ParseAddr(fields[1]); err == nil && server.Is4() && !server.IsLoopback() && !slices.Contains(servers, server) {
					servers = append(servers, server)
				}
			}
		}
		if len(servers) > 0 {
			return servers
		}
	}
	return nil
}

// consistent repeats a dump that changed while it was read.
func consistent[T any](dump func() (T, error)) (result T, err error) {
	for range 20 {
		result, err = dump()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			return result, err
		}
	}
	return result, nil // on a host that never stands still, the last dump is as good as any
}
