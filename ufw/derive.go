package ufw

import (
	"net/netip"
	"slices"

	"switchgate/internal/gate/policy"
)

// MaxSources is how many sources of a port get a rule each. Above it the port gets one rule, and nft alone pins the sources.
const MaxSources = 256

// Rules returns the UFW rules that repeat what gate admits.
func Rules(gate policy.Gate) []Rule {
	var rules []Rule
	seen := map[Rule]bool{}
	add := func(rule Rule) {
		if !seen[rule] {
			seen[rule] = true
			rules = append(rules, rule)
		}
	}
	bridges := map[string]policy.Bridge{}
	for _, bridge := range gate.Bridges {
		if !bridge.Retired {
			bridges[bridge.Name] = bridge
		}
	}
	for _, port := range gate.Ports {
		for _, source := range sources(port) {
			from := Rule{In: source.Interface, Protocol: port.Protocol, From: source.Prefix}
			is4 := source.Prefix.Addr().Is4()
			// Route rules are judged after DNAT, so they name the container and its port.
			for _, endpoint := range port.Endpoints {
				bridge, current := bridges[endpoint.Bridge]
				if current && is4 {
					add(from.to(bridge.Name, only(endpoint.Address), port.Targets()))
				} else if current && bridge.Subnet6.IsValid() {
					add(from.to(bridge.Name, bridge.Subnet6, port.Targets()))
				}
			}
			// IPv6 clients are served by docker-proxy, which is a socket on the host.
			if !is4 && port.Address.IsValid() {
				add(from.to("", only(port.Address), port.Host))
			} else if !is4 {
				add(from.to("", everyone(source.Prefix), port.Host))
			}
		}
	}
	for _, port := range gate.HostPorts {
		if port.From.IsValid() {
			add(Rule{In: port.Bridge, Protocol: port.Protocol, From: only(port.From), To: only(port.Gateway), Ports: port.Ports})
		}
	}
	return rules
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
			if source.Prefix = everyone(source.Prefix); slices.Contains(served, source) {
				continue
			}
		}
		served = append(served, source)
	}
	return served
}

func only(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func everyone(like netip.Prefix) netip.Prefix { return netip.PrefixFrom(like.Addr(), 0).Masked() }
