package ufw

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"switchgate/internal/gate/policy"
)

// MaxSources is how many sources of a port get a rule each. Above it the port gets one rule, and nft alone pins the sources.
const MaxSources = 256

// Rules returns the UFW rules that repeat what gate admits.
func Rules(gate policy.Gate) []Rule {
	var rules []Rule
	for _, port := range gate.Ports {
		rules = append(rules, PortRules(gate, port)...)
	}
	for _, port := range gate.HostPorts {
		if port.From.IsValid() {
			rules = append(rules, Rule{In: port.Bridge, Protocol: port.Protocol, From: only(port.From), To: only(port.Gateway), Ports: port.Ports})
		}
	}
	return Distinct(rules)
}

// PortRules returns the rules for one of the gate's published ports.
func PortRules(gate policy.Gate, port policy.GatedPort) []Rule {
	var rules []Rule
	for _, source := range sources(port) {
		from := Rule{In: source.Interface, Protocol: port.Protocol, From: source.Prefix}
		is4 := source.Prefix.Addr().Is4()
		// Route rules are judged after DNAT, so they name the container's network and its port.
		for _, endpoint := range port.Endpoints {
			i := slices.IndexFunc(gate.Bridges, func(bridge policy.Bridge) bool { return bridge.Name == endpoint.Bridge && !bridge.Retired })
			switch {
			case i < 0:
			case !is4 && gate.Bridges[i].Subnet6.IsValid():
				rules = append(rules, from.to(endpoint.Bridge, gate.Bridges[i].Subnet6, port.Targets()))
			case is4 && port.DenyHost:
				rules = append(rules, from.to(endpoint.Bridge, only(endpoint.Address), port.Targets()))
			case is4:
				for _, destination := range sharedAddresses(gate, port, gate.Bridges[i].Subnet) {
					rules = append(rules, from.to(endpoint.Bridge, destination, port.Targets()))
				}
			}
		}
		// IPv6 clients are served by docker-proxy, which is a socket on the host.
		if !is4 && port.Address.IsValid() {
			rules = append(rules, from.to("", only(port.Address), port.Host))
		} else if !is4 {
			rules = append(rules, from.to("", everyone(source.Prefix), port.Host))
		}
	}
	return rules
}

// sharedAddresses is where on a subnet the port's container may be, whoever made it.
// That is all of it, apart from a container port of Switchyard's, which only its own exact rule may open.
func sharedAddresses(gate policy.Gate, port policy.GatedPort, subnet netip.Prefix) []netip.Prefix {
	var addresses netipx.IPSetBuilder
	addresses.AddPrefix(subnet)
	for _, exact := range gate.Ports {
		if exact.DenyHost && exact.Service != port.Service && exact.Protocol == port.Protocol && exact.Targets().Overlaps(port.Targets()) {
			for _, endpoint := range exact.Endpoints {
				addresses.Remove(endpoint.Address)
			}
		}
	}
	set, _ := addresses.IPSet() // An invalid address is left out.
	return set.Prefixes()
}

// Distinct drops the repeats from rules, and keeps their order.
func Distinct(rules []Rule) []Rule {
	seen := make(map[Rule]bool, len(rules))
	return slices.DeleteFunc(rules, func(rule Rule) bool {
		repeated := seen[rule]
		seen[rule] = true
		return repeated
	})
}

// HasIPv6 reports whether any of the rules is for that family.
func HasIPv6(rules []Rule) bool {
	return slices.ContainsFunc(rules, func(rule Rule) bool { return rule.family() == ipv6 })
}

func (r Rule) to(bridge string, to netip.Prefix, ports policy.PortRange) Rule {
	r.Out, r.To, r.Ports = bridge, to, ports
	return r
}

func sources(port policy.GatedPort) []policy.Source {
	var served []policy.Source
	for _, source := range port.Allow {
		if !port.Serves(source.Prefix.Addr()) {
			continue
		}
		if len(port.Allow) > MaxSources {
			source.Prefix = everyone(source.Prefix)
			if slices.Contains(served, source) {
				continue
			}
		}
		served = append(served, source)
	}
	return served
}

func only(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func everyone(like netip.Prefix) netip.Prefix { return netip.PrefixFrom(like.Addr(), 0).Masked() }
