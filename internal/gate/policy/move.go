package policy

import (
	"encoding/binary"
	"net/netip"
	"slices"
)

// Move gives a bridge another IPv4 subnet of the same size. Every address keeps its place in it.
type Move struct {
	Bridge   string
	From, To netip.Prefix
}

// MoveAway returns a move to a free subnet for each network whose subnet we chose and is among those lost to others.
func (p Policy) MoveAway(lost, taken []netip.Prefix) []Move {
	var moves []Move
	taken = slices.Clone(taken)
	for _, network := range p.Networks {
		taken = append(taken, network.Subnet)
	}
	for _, network := range p.Networks {
		ours := network.Bridge == bridgeName(p.Stack, network.Name) && slices.ContainsFunc(assignable, network.Subnet.Overlaps)
		if to := freeSubnet(taken, network.Subnet.Bits()); ours && slices.Contains(lost, network.Subnet) && to.IsValid() {
			moves, taken = append(moves, Move{network.Bridge, network.Subnet, to}), append(taken, to)
		}
	}
	return moves
}

// AddressIn returns the address that has the same place in subnet as address has in its own of that size.
func AddressIn(subnet netip.Prefix, address netip.Addr) netip.Addr {
	base, host := subnet.Addr().As4(), address.As4()
	var moved [4]byte
	binary.BigEndian.PutUint32(moved[:], binary.BigEndian.Uint32(base[:])|binary.BigEndian.Uint32(host[:])&(1<<(32-subnet.Bits())-1))
	return netip.AddrFrom4(moved)
}

// Address returns where an address is after the move.
func (m Move) Address(address netip.Addr) netip.Addr {
	if !m.From.Contains(address) {
		return address
	}
	return AddressIn(m.To, address)
}

// Prefix is Address for the subnet, or a part of it.
func (m Move) Prefix(prefix netip.Prefix) netip.Prefix {
	if prefix.Bits() < m.From.Bits() {
		return prefix
	}
	return netip.PrefixFrom(m.Address(prefix.Addr()), prefix.Bits())
}

// Moved returns the policy after the move.
func (p Policy) Moved(m Move) Policy {
	p.Networks = slices.Clone(p.Networks)
	for i := range p.Networks {
		network := &p.Networks[i]
		if network.Bridge != m.Bridge || network.Subnet != m.From {
			continue
		}
		network.Subnet, network.Gateway, network.Pool = m.To, m.Address(network.Gateway), m.Prefix(network.Pool)
		network.Members = slices.Clone(network.Members)
		for j, member := range network.Members {
			network.Members[j].Address = m.Address(member.Address)
		}
	}
	return p
}

// Moved returns the gate after the move.
func (g Gate) Moved(m Move) Gate {
	if !g.HasBridge(Bridge{Name: m.Bridge, Subnet: m.From}) {
		return g
	}
	g.Bridges, g.Ports, g.HostPorts, g.Proxies = slices.Clone(g.Bridges), slices.Clone(g.Ports), slices.Clone(g.HostPorts), slices.Clone(g.Proxies)
	for i, bridge := range g.Bridges {
		if bridge.Name == m.Bridge {
			g.Bridges[i].Subnet = m.Prefix(bridge.Subnet)
		}
	}
	for i, port := range g.Ports {
		g.Ports[i].Endpoints = nil
		for _, endpoint := range port.Endpoints {
			g.Ports[i].Endpoints = append(g.Ports[i].Endpoints, Endpoint{endpoint.Bridge, m.Address(endpoint.Address)})
		}
	}
	for i, port := range g.HostPorts {
		g.HostPorts[i].Gateway, g.HostPorts[i].From = m.Address(port.Gateway), m.Address(port.From)
	}
	for i, proxy := range g.Proxies {
		g.Proxies[i].Address = m.Address(proxy.Address)
	}
	return g
}
