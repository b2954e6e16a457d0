package policy

import (
	"net/netip"
	"slices"
)

// Revocation is the access that a change takes away. It can be applied to any policy of the stack,
// and never gives access, so it stays in force whatever becomes of the rest of the change.
type Revocation struct {
	Ports     []RevokedPort `json:"ports,omitempty"` // in order: the first match decides
	HostPorts []HostPort    `json:"host_ports,omitempty"`
	Contained []string      `json:"contained,omitempty"` // networks that nothing may leave any more
}

// RevokedPort takes a binding from the addresses in Lost, except where Kept still admits them.
type RevokedPort struct {
	Binding
	Lost     []netip.Prefix `json:"lost,omitempty"`
	Kept     []Source       `json:"kept,omitempty"`
	DenyHost bool           `json:"deny_host,omitempty"`
}

// Empty reports whether the revocation takes nothing away.
func (r Revocation) Empty() bool { return len(r.Ports)+len(r.HostPorts)+len(r.Contained) == 0 }

// Revoked returns what from admits and to does not. The policies need not be assigned.
func Revoked(from, to Policy) Revocation {
	var revocation Revocation
	for _, port := range from.Ports {
		revocation.Ports = append(revocation.Ports, revokedParts(port, to.Ports)...)
	}
	for _, port := range from.HostPorts {
		revocation.HostPorts = append(revocation.HostPorts, port.outside(to.HostPorts)...)
	}
	for _, network := range from.Networks {
		becomesContained := func(next Network) bool { return next.Name == network.Name && next.Contained }
		if !network.Contained && slices.ContainsFunc(to.Networks, becomesContained) {
			revocation.Contained = append(revocation.Contained, network.Name)
		}
	}
	return revocation
}

// revokedParts compares a port with its successors. A part that now leads to another service has none.
func revokedParts(port Port, successors []Port) []RevokedPort {
	var parts []RevokedPort
	rest := []Binding{port.Binding}
	for _, next := range successors {
		if !next.leadsWhere(port.Binding) {
			continue
		}
		var shared []Binding
		shared, rest = splitBindings(rest, next.Binding)
		for _, binding := range shared {
			parts = append(parts, revokedPart(binding, port, next))
		}
	}
	for _, binding := range rest {
		parts = append(parts, revokedPart(binding, port, Port{}))
	}
	if !slices.ContainsFunc(parts, func(part RevokedPort) bool { return len(part.Lost) > 0 || part.DenyHost }) {
		return nil
	}
	return parts
}

func revokedPart(binding Binding, before, after Port) RevokedPort {
	part := RevokedPort{Binding: binding, DenyHost: after.DenyHost && !before.DenyHost}
	admitted := newSourceSet(after.Allow)
	for _, source := range before.Allow {
		if binding.Serves(source.Prefix.Addr()) {
			part.Lost = append(part.Lost, admitted.on(source.Interface).outside(source.Prefix)...)
		}
	}
	lost := newAddressSet(part.Lost)
	for _, source := range after.Allow {
		part.Kept = append(part.Kept, sourcesOn(source.Interface, lost.inside(source.Prefix))...)
	}
	return part
}

// Without returns the policy less what the revocation takes away. It is the same policy if that is nothing.
func (p Policy) Without(revocation Revocation) Policy {
	narrowed := p
	narrowed.Ports, narrowed.HostPorts, narrowed.Networks = nil, nil, slices.Clone(p.Networks)
	for _, port := range p.Ports {
		narrowed.Ports = append(narrowed.Ports, port.without(revocation.Ports)...)
	}
	for _, port := range p.HostPorts {
		narrowed.HostPorts = append(narrowed.HostPorts, port.outside(revocation.HostPorts)...)
	}
	for i, network := range narrowed.Networks {
		narrowed.Networks[i].Contained = network.Contained || slices.Contains(revocation.Contained, network.Name)
	}
	return narrowed
}

// without splits the port where only a part of its range, or one of its addresses, loses peers.
func (p Port) without(revoked []RevokedPort) []Port {
	var parts []Port
	rest := []Binding{p.Binding}
	for _, revokedPort := range revoked {
		var shared []Binding
		shared, rest = splitBindings(rest, revokedPort.Binding)
		for _, binding := range shared {
			parts = append(parts, Port{binding, revokedPort.remaining(p.Allow), p.DenyHost || revokedPort.DenyHost})
		}
	}
	if !slices.ContainsFunc(parts, func(part Port) bool { return part.DenyHost != p.DenyHost || !slices.Equal(part.Allow, p.Allow) }) {
		return []Port{p}
	}
	for _, binding := range rest {
		parts = append(parts, Port{binding, p.Allow, p.DenyHost})
	}
	return parts
}

func (r RevokedPort) remaining(sources []Source) []Source {
	lost, kept := newAddressSet(r.Lost), newSourceSet(r.Kept)
	var remaining []Source
	for _, source := range sources {
		touched := lost.inside(source.Prefix)
		if !slices.ContainsFunc(touched, func(prefix netip.Prefix) bool { return len(kept.on(source.Interface).outside(prefix)) > 0 }) {
			remaining = append(remaining, source)
			continue
		}
		remaining = append(remaining, sourcesOn(source.Interface, lost.outside(source.Prefix))...)
		for _, prefix := range touched {
			remaining = append(remaining, kept.within(Source{prefix, source.Interface})...)
		}
	}
	return remaining
}

// outside returns the runs of the host port that none of the others has.
func (h HostPort) outside(others []HostPort) []HostPort {
	rest := []Binding{{Host: h.Ports}}
	for _, other := range others {
		if other.Service == h.Service && other.Network == h.Network && other.Protocol == h.Protocol {
			rest = withoutPorts(rest, other.Ports)
		}
	}
	var runs []HostPort
	for _, run := range rest {
		h.Ports = run.Host
		runs = append(runs, h)
	}
	return runs
}

// splitBindings returns the parts of bindings that other takes packets from, and what is left for later matches.
// A binding on every address is left whole by one on a single address.
func splitBindings(bindings []Binding, other Binding) (shared, rest []Binding) {
	for _, binding := range bindings {
		if !binding.Overlaps(other) {
			rest = append(rest, binding)
			continue
		}
		part := binding
		part.Host = PortRange{max(binding.Host.First, other.Host.First), min(binding.Host.Last, other.Host.Last)}
		part.Target += part.Host.First - binding.Host.First
		if binding.Address.IsValid() || !other.Address.IsValid() {
			rest = append(rest, withoutPorts([]Binding{binding}, other.Host)...)
		} else {
			part.Address = other.Address
			rest = append(rest, binding)
		}
		shared = append(shared, part)
	}
	return shared, rest
}
