package policy

import (
	"cmp"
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

// Closed returns the gate with nobody admitted. It also serves as the record of what a release uses.
func (g Gate) Closed() Gate {
	closed := Gate{Stack: g.Stack, Proxies: g.Proxies}
	for _, bridge := range g.Bridges {
		bridge.Retired = false
		closed.Bridges = append(closed.Bridges, bridge)
	}
	for _, port := range g.Ports {
		port.Allow, port.Retired = nil, false
		closed.Ports = append(closed.Ports, port)
	}
	for _, port := range g.HostPorts {
		port.From = netip.Addr{}
		closed.HostPorts = appendNew(closed.HostPorts, port)
	}
	return closed
}

// Covering adds, closed, whatever containers may still use and the gate does not name.
func (g Gate) Covering(inUse Gate) Gate {
	inUse = inUse.Closed()
	covered := Gate{
		Stack:     g.Stack,
		Bridges:   coverBridges(g.Bridges, inUse.Bridges),
		Ports:     coverPorts(g.Ports, inUse.Ports),
		HostPorts: slices.Clone(g.HostPorts),
		Proxies:   slices.Clone(g.Proxies),
	}
	named := g.Closed().HostPorts
	for _, old := range inUse.HostPorts {
		if !slices.Contains(named, old) {
			covered.HostPorts = append(covered.HostPorts, old)
		}
	}
	for _, old := range inUse.Proxies {
		if !slices.ContainsFunc(g.Proxies, func(p GatedProxy) bool { return p.Endpoint == old.Endpoint }) {
			covered.Proxies = append(covered.Proxies, old)
		}
	}
	return covered
}

func coverBridges(current, inUse []Bridge) []Bridge {
	bridges := slices.Clone(current)
	for _, old := range inUse {
		same := slices.IndexFunc(bridges, func(b Bridge) bool { return b.Name == old.Name && b.Subnet == old.Subnet })
		if same >= 0 {
			bridges[same].Contained = bridges[same].Contained || old.Contained
			continue
		}
		old.Retired = true
		bridges = append(bridges, old)
	}
	return bridges
}

// coverPorts puts a retired port first when the new policy would open it for another container's sake.
func coverPorts(current, inUse []GatedPort) []GatedPort {
	ports := slices.Clone(current)
	byService := map[string][]int{}
	for i, port := range ports {
		byService[port.Service] = append(byService[port.Service], i)
	}
	var before, after []GatedPort
	for _, old := range inUse {
		retired := []Binding{old.Binding}
		for _, i := range byService[old.Service] {
			if port := &ports[i]; port.leadsWhere(old.Binding) {
				for _, endpoint := range old.Endpoints {
					port.Endpoints = appendNew(slices.Clip(port.Endpoints), endpoint)
				}
				if port.Address == old.Address || !port.Address.IsValid() {
					retired = withoutPorts(retired, port.Host)
				}
			}
		}
		old.Retired = true
		for _, old.Binding = range retired {
			if slices.ContainsFunc(current, func(port GatedPort) bool { return port.Overlaps(old.Binding) && !port.leadsWhere(old.Binding) }) {
				before = append(before, old)
			} else {
				after = append(after, old)
			}
		}
	}
	return slices.Concat(before, ports, after)
}

func withoutPorts(bindings []Binding, ports PortRange) (rest []Binding) {
	for _, b := range bindings {
		if b.Host.First < ports.First {
			below := b
			below.Host.Last = min(b.Host.Last, ports.First-1)
			rest = append(rest, below)
		}
		if b.Host.Last > ports.Last {
			first := max(b.Host.First, ports.Last+1)
			b.Host.First, b.Target = first, b.Target+first-b.Host.First
			rest = append(rest, b)
		}
	}
	return rest
}

// leadsWhere reports whether the bindings share host ports, and map them to the same ports of one service.
func (b Binding) leadsWhere(other Binding) bool {
	return b.Service == other.Service && b.Protocol == other.Protocol && b.Host.Overlaps(other.Host) &&
		b.Target-b.Host.First == other.Target-other.Host.First
}

// Overlaps reports whether one packet could be meant for both bindings.
func (b Binding) Overlaps(other Binding) bool {
	return b.Protocol == other.Protocol && b.Host.Overlaps(other.Host) &&
		(b.Address == other.Address || !b.Address.IsValid() || !other.Address.IsValid())
}

// Targets returns the container ports behind the binding.
func (b Binding) Targets() PortRange {
	return PortRange{b.Target, b.Target + (b.Host.Last - b.Host.First)}
}

// Serves reports whether a peer of that address family can reach the binding at all.
func (b Binding) Serves(peer netip.Addr) bool {
	return !b.Address.IsValid() || b.Address.Is4() == peer.Is4()
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// MergeBindings sorts bindings, drops repeats and joins consecutive ports into runs.
func MergeBindings(bindings []Binding) []Binding {
	slices.SortFunc(bindings, func(a, b Binding) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Protocol, b.Protocol), a.Address.Compare(b.Address),
			cmp.Compare(a.Host.First, b.Host.First), cmp.Compare(a.Target, b.Target))
	})
	var merged []Binding
	for _, next := range slices.Compact(bindings) {
		if n := len(merged); n > 0 {
			last := &merged[n-1]
			if last.Service == next.Service && last.Protocol == next.Protocol && last.Address == next.Address &&
				last.Host.Last+1 == next.Host.First && last.Targets().Last+1 == next.Target {
				last.Host.Last = next.Host.Last
				continue
			}
		}
		merged = append(merged, next)
	}
	return merged
}
