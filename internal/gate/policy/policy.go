// Package policy says who may connect to a stack. Switchyard's keys and x-switchgate both compile
// to it, and the nft gate, the UFW rules and the deployed networks are all derived from it.
//
// Policies are stored as JSON in every generation, so a field's name and meaning never change.
package policy

import (
	"fmt"
	"net/netip"
	"strconv"
)

// TailnetInterface is where tailnet peers arrive.
const TailnetInterface = "tailscale0"

// The address ranges that Tailscale hands out.
var (
	Tailnet4 = netip.MustParsePrefix("100.64.0.0/10")
	Tailnet6 = netip.MustParsePrefix("fd7a:115c:a1e0::/48")
)

// NotTheInternet lists where an egress proxy may not go: private, tailnet, link-local and other special addresses.
func NotTheInternet() []netip.Prefix {
	prefixes := []netip.Prefix{Tailnet4}
	for _, text := range []string{
		"0.0.0.0/8", "10.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
		"198.18.0.0/15", "224.0.0.0/3", "::1/128", "fc00::/7", "fe80::/10", "ff00::/8",
	} {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
}

// Policy is everything that the host enforces for one stack. Equal inputs give equal policies, slice order included.
type Policy struct {
	Stack     string     `json:"stack"`
	Networks  []Network  `json:"networks,omitempty"`
	Ports     []Port     `json:"ports,omitempty"`
	HostPorts []HostPort `json:"host_ports,omitempty"`
	Proxies   []Proxy    `json:"egress_proxies,omitempty"`
}

// Network is a Docker bridge that the stack creates. Assign fills in what the user left open.
type Network struct {
	Name    string       `json:"name"` // the key under `networks:`
	Bridge  string       `json:"bridge"`
	Subnet  netip.Prefix `json:"subnet"`
	Gateway netip.Addr   `json:"gateway"`
	Pool    netip.Prefix `json:"pool,omitzero"` // ip_range: where Docker picks the addresses that are not pinned
	Subnet6 netip.Prefix `json:"subnet6,omitzero"`

	Internal  bool `json:"internal,omitempty"`
	Contained bool `json:"contained,omitempty"` // an agent is attached, so nothing may leave the bridge

	// Members lists, by service name, every service that the user pinned here and every service
	// that a Port, HostPort or Proxy names. The latter have no address until Assign.
	Members []Member `json:"members,omitempty"`
}

// Member is a service's fixed address on a network.
type Member struct {
	Service string     `json:"service"`
	Address netip.Addr `json:"address"`
}

// Protocol is a transport protocol, spelled as Compose and UFW spell it.
type Protocol string

// The protocols that can be gated.
const (
	TCP Protocol = "tcp"
	UDP Protocol = "udp"
)

// PortRange is an inclusive run of ports. One port has First == Last.
type PortRange struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

// Single returns the range that holds only port.
func Single(port uint16) PortRange { return PortRange{port, port} }

// Contains reports whether port is in the range.
func (r PortRange) Contains(port uint16) bool { return r.First <= port && port <= r.Last }

// Overlaps reports whether the ranges share a port.
func (r PortRange) Overlaps(other PortRange) bool {
	return r.First <= other.Last && other.First <= r.Last
}

func (r PortRange) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Binding is a run of published host ports that lead to a run of container ports.
type Binding struct {
	Service string `json:"service"`
	// Address is the host address. The zero value is every address of both families,
	// and stands for "", 0.0.0.0 and :: alike.
	Address  netip.Addr `json:"address,omitzero"`
	Protocol Protocol   `json:"protocol"`
	Host     PortRange  `json:"host"`
	Target   uint16     `json:"target"` // the container port behind Host.First
}

// Port is a published binding and who may use it. Every binding has one, loopback ones too.
type Port struct {
	Binding
	Allow    []Source `json:"allow,omitempty"`     // empty closes the port; entries may overlap
	DenyHost bool     `json:"deny_host,omitempty"` // the host itself may reach neither the port nor its target
}

// Source is a set of peers. `any` is two sources, 0.0.0.0/0 and ::/0.
type Source struct {
	Prefix    netip.Prefix `json:"prefix"`
	Interface string       `json:"interface,omitempty"` // empty is any interface
}

// HostPort lets a service reach ports of the host on one network's gateway.
type HostPort struct {
	Service  string    `json:"service"`
	Network  string    `json:"network"`
	Protocol Protocol  `json:"protocol"`
	Ports    PortRange `json:"ports"`
}

// Proxy is an egress proxy. It is kept from private, link-local and tailnet addresses, its resolvers aside.
type Proxy struct {
	Service   string       `json:"service"`
	Resolvers []netip.Addr `json:"resolvers,omitempty"` // the service's `dns:`; Assign falls back on the host's
}
