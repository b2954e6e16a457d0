package policy

import (
	"net/netip"
	"slices"
)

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
		same := slices.IndexFunc(bridges, old.Is)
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

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
