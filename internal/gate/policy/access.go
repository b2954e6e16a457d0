package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Grant is one peer's access to one port, in words for people.
type Grant struct {
	Who  string `json:"who"`
	What string `json:"what"`
}

func (s Source) String() string {
	who := s.Prefix.String()
	switch {
	case s.Prefix.IsSingleIP():
		who = s.Prefix.Addr().String()
	case s.Prefix.Bits() == 0 && s.Prefix.Addr().Is4():
		who = "any IPv4 address"
	case s.Prefix.Bits() == 0:
		who = "any IPv6 address"
	}
	onTailnet := Tailnet4.Contains(s.Prefix.Addr()) || Tailnet6.Contains(s.Prefix.Addr())
	if s.Interface == "" || s.Interface == TailnetInterface && onTailnet {
		return who
	}
	return who + " on " + s.Interface
}

// String names the binding as "web:8081" or "dns:53/udp".
func (b Binding) String() string { return portName(b.Service, b.Host, b.Protocol) }

// Listener names the host side, as "100.64.0.10:8081/tcp" or "*:53/udp".
func (b Binding) Listener() string {
	address := "*"
	if b.Address.Is4() {
		address = b.Address.String()
	} else if b.Address.IsValid() {
		address = "[" + b.Address.String() + "]"
	}
	return fmt.Sprintf("%s:%s/%s", address, b.Host, b.Protocol)
}

func (p GatedHostPort) String() string { return portName("host", p.Ports, p.Protocol) }

func portName(owner string, ports PortRange, protocol Protocol) string {
	return strings.TrimSuffix(fmt.Sprintf("%s:%s/%s", owner, ports, protocol), "/tcp")
}

// Admits reports whether a packet from peer that arrives on iface is let in.
func (p Port) Admits(peer netip.Addr, iface string) bool {
	return p.Serves(peer) && slices.ContainsFunc(p.Allow, func(source Source) bool {
		return source.Prefix.Contains(peer) && (source.Interface == "" || source.Interface == iface)
	})
}

// Grants lists who may reach what.
func (g Gate) Grants() []Grant {
	var grants []Grant
	seen := map[Grant]bool{}
	add := func(grant Grant) {
		if !seen[grant] {
			seen[grant] = true
			grants = append(grants, grant)
		}
	}
	for _, port := range g.Ports {
		what := port.String()
		for _, source := range port.Allow {
			if port.Serves(source.Prefix.Addr()) {
				add(Grant{source.String(), what})
			}
		}
	}
	for _, port := range g.HostPorts {
		if port.From.IsValid() {
			add(Grant{fmt.Sprintf("%s (%s)", port.Service, port.From), port.String()})
		}
	}
	return grants
}

// Changes says who gains and who loses access between two gates, one short sentence each.
func Changes(from, to Gate) []string {
	before, after := from.Grants(), to.Grants()
	changes := append(describe(without(after, before), "gains"), describe(without(before, after), "loses")...)
	guarded := map[Binding]bool{}
	for _, port := range from.Ports {
		guarded[port.Binding] = port.Retired
	}
	for _, port := range to.Ports {
		wasRetired, known := guarded[port.Binding]
		switch {
		case port.Retired && !wasRetired:
			changes = append(changes, fmt.Sprintf("%s is closed to everyone until install-systemd removes it", port.Listener()))
		case !known && len(port.Allow) == 0:
			changes = append(changes, fmt.Sprintf("%s closes to other machines", port.Binding))
		case !known && len(from.Ports) == 0:
			changes = append(changes, fmt.Sprintf("%s closes to everyone else", port.Binding))
		}
	}
	return changes
}

func without(grants, others []Grant) []Grant {
	skip := make(map[Grant]bool, len(others))
	for _, grant := range others {
		skip[grant] = true
	}
	var rest []Grant
	for _, grant := range grants {
		if !skip[grant] {
			rest = append(rest, grant)
		}
	}
	return rest
}

// describe names the first few peers of each port, and counts the rest.
func describe(grants []Grant, verb string) []string {
	const named = 10
	var lines, crowded []string
	count := map[string]int{}
	for _, grant := range grants {
		count[grant.What]++
		if count[grant.What] <= named {
			lines = append(lines, grant.Who+" "+verb+" "+grant.What)
		} else if count[grant.What] == named+1 {
			crowded = append(crowded, grant.What)
		}
	}
	for _, what := range crowded {
		lines = append(lines, fmt.Sprintf("each of %d more sources %s %s", count[what]-named, verb, what))
	}
	return lines
}
