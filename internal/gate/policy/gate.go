package policy

import (
	"net/netip"
	"slices"
)

// Gate is a policy with every name resolved to a bridge or an address. Ports are in order: the first match decides.
type Gate struct {
	Stack     string          `json:"stack"`
	Bridges   []Bridge        `json:"bridges,omitempty"`
	Ports     []GatedPort     `json:"ports,omitempty"`
	HostPorts []GatedHostPort `json:"host_ports,omitempty"`
	Proxies   []GatedProxy    `json:"egress_proxies,omitempty"`
}

// Bridge is a network whose addresses no other machine or bridge may reach.
type Bridge struct {
	Name      string       `json:"name"`
	Subnet    netip.Prefix `json:"subnet"`
	Subnet6   netip.Prefix `json:"subnet6,omitzero"`
	Contained bool         `json:"contained,omitempty"`
	Retired   bool         `json:"retired,omitempty"` // only a running release still uses it
}

// Is reports whether other is the same bridge with the same subnet.
func (b Bridge) Is(other Bridge) bool { return b.Name == other.Name && b.Subnet == other.Subnet }

// Endpoint is a container's address on a bridge.
type Endpoint struct {
	Bridge  string     `json:"bridge"`
	Address netip.Addr `json:"address"`
}

// GatedPort is a Port and the container addresses behind it.
type GatedPort struct {
	Port
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	Retired   bool       `json:"retired,omitempty"`
}

// GatedHostPort is a run of host ports on a gateway. Without From it is closed.
type GatedHostPort struct {
	Service  string     `json:"service"`
	Bridge   string     `json:"bridge"`
	Gateway  netip.Addr `json:"gateway"`
	Protocol Protocol   `json:"protocol"`
	Ports    PortRange  `json:"ports"`
	From     netip.Addr `json:"from,omitzero"`
}

// GatedProxy is an egress proxy's address on a bridge that leads out.
type GatedProxy struct {
	Service string `json:"service"`
	Endpoint
	Resolvers []netip.Addr `json:"resolvers,omitempty"`
}

// Gate resolves an assigned policy.
func (p Policy) Gate() Gate {
	gate := Gate{Stack: p.Stack}
	networks := map[string]Network{}
	routable := map[string][]Endpoint{} // by service
	for _, network := range p.Networks {
		networks[network.Name] = network
		gate.Bridges = append(gate.Bridges, Bridge{Name: network.Bridge, Subnet: network.Subnet, Subnet6: network.Subnet6, Contained: network.Contained})
		for _, member := range network.Members {
			if !network.Internal {
				routable[member.Service] = append(routable[member.Service], Endpoint{network.Bridge, member.Address})
			}
		}
	}
	for _, port := range p.Ports {
		gate.Ports = append(gate.Ports, GatedPort{Port: port, Endpoints: routable[port.Service]})
	}
	for _, port := range p.HostPorts {
		network := networks[port.Network]
		gate.HostPorts = append(gate.HostPorts, GatedHostPort{
			Service: port.Service, Bridge: network.Bridge, Gateway: network.Gateway,
			Protocol: port.Protocol, Ports: port.Ports, From: network.AddressOf(port.Service),
		})
	}
	for _, proxy := range p.Proxies {
		for _, endpoint := range routable[proxy.Service] {
			gate.Proxies = append(gate.Proxies, GatedProxy{proxy.Service, endpoint, proxy.Resolvers})
		}
	}
	return gate
}

// AddressOf returns a service's fixed address, or the zero address.
func (n Network) AddressOf(service string) netip.Addr {
	for _, member := range n.Members {
		if member.Service == service {
			return member.Address
		}
	}
	return netip.Addr{}
}

// Empty reports whether the gate guards nothing.
func (g Gate) Empty() bool { return len(g.Bridges)+len(g.Ports) == 0 }

// HasBridge reports whether the gate has that bridge, with that subnet.
func (g Gate) HasBridge(bridge Bridge) bool { return slices.ContainsFunc(g.Bridges, bridge.Is) }
