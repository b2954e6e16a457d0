package compile

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

func (k *compiler) compileRole(service types.ServiceConfig) {
	switch k.Role(service.Name) {
	case compose.RoleAgent:
		k.containAgent(service)
	case compose.RoleEgressProxy:
		k.compileEgressProxy(service)
	case compose.RoleFront:
		k.checkFront(service)
	}
}

// isSealed reports whether a network is known to lead nowhere: it is an internal bridge that the stack creates.
func (d *Deployment) isSealed(network string) bool {
	config := d.Model.Project.Networks[network]
	return config.Internal && isBridge(config) && !isExternal(config)
}

// HasWayOut reports whether a service may reach more than its siblings.
func (d *Deployment) HasWayOut(service types.ServiceConfig) bool {
	for network := range service.Networks {
		if !d.isSealed(network) {
			return true
		}
	}
	return service.NetworkMode != "" && service.NetworkMode != "none"
}

func (k *compiler) containAgent(service types.ServiceConfig) {
	const fix = "Attach it only to a network of this stack with `internal: true`, or give it `network_mode: none`."
	name := service.Name
	if service.NetworkMode != "" && service.NetworkMode != "none" {
		k.Add(rule.AgentNetwork, k.Model.Place(name, "network_mode"), "agent "+name+" has a network_mode that bypasses the egress proxy", fix)
	}
	for _, network := range slices.Sorted(maps.Keys(service.Networks)) {
		if !k.isSealed(network) {
			k.Add(rule.AgentNetwork, k.Model.Place(name, "networks", network),
				"agent "+name+" is on network "+rule.Name(network)+", which is not an internal bridge of this stack", fix)
			continue
		}
		k.bridges[network].Contained = true
		if k.bridges[network].ipv6 {
			k.Add(rule.AgentNetwork, k.Model.Place(name, "networks", network),
				"agent "+name+" is on network "+network+", which has IPv6", "Remove enable_ipv6 and the IPv6 subnet from that network.")
		}
	}
	k.refuseOpenings(rule.AgentNetwork, "agent "+name, service)
}

// refuseOpenings refuses published ports and host ports.
func (k *compiler) refuseOpenings(r *rule.Rule, subject string, service types.ServiceConfig) {
	if len(service.Ports) > 0 {
		k.Add(r, k.Model.Place(service.Name, "ports"), subject+" publishes ports", "Remove `ports`.")
	}
	if len(k.Model.Extensions[service.Name].HostPorts) > 0 {
		k.Add(r, k.Model.Place(service.Name, compose.ExtensionKey, "host-ports"), subject+" may not reach the host", "Remove `host-ports`.")
	}
}

// checkAgentBridging runs once every agent has marked its networks.
func (k *compiler) checkAgentBridging() {
	for name, service := range k.Model.Services() {
		if k.Role(name) == compose.RoleAgent || k.Role(name) == compose.RoleEgressProxy || !k.HasWayOut(service) {
			continue
		}
		internal, _ := k.ownBridges(service)
		if i := slices.IndexFunc(internal, func(b *bridge) bool { return b.Contained }); i >= 0 {
			k.Add(rule.AgentBridge, k.Model.Place(name, "networks"),
				name+" is on the agents' network "+internal[i].Name+" and on an outer one, so it is a way around the egress proxy",
				"Take it off one of them. Only a service with `role: egress-proxy` may be on both.")
		}
	}
}

func (k *compiler) compileEgressProxy(service types.ServiceConfig) {
	name := service.Name
	internal, outer := k.ownBridges(service)
	all := slices.Concat(internal, outer)
	if len(internal) == 0 || len(outer) == 0 || len(all) < len(service.Networks) {
		k.Add(rule.EgressProxy, k.Model.Place(name, "networks"),
			"egress proxy "+name+" must be on an internal and an outer bridge of this stack, and on nothing else",
			"List the agents' network and one that is not internal under its `networks`.")
	}
	if i := slices.IndexFunc(all, func(b *bridge) bool { return b.ipv6 }); i >= 0 {
		k.Add(rule.EgressProxy, k.Model.Place(name, "networks", all[i].Name),
			"egress proxy "+name+" is on network "+all[i].Name+", which has IPv6", "Remove enable_ipv6 and the IPv6 subnet from that network.")
	}
	k.refuseOpenings(rule.EgressProxy, "egress proxy "+name, service)
	k.needAddress(service, all)

	proxy := policy.Proxy{Service: name}
	for _, text := range service.DNS {
		if resolver, err := netip.ParseAddr(text); err == nil && resolver.Is4() && !resolver.IsUnspecified() {
			proxy.Resolvers = append(proxy.Resolvers, resolver)
		} else {
			k.Add(rule.EgressProxy, k.Model.Place(name, "dns"), "a resolver of egress proxy "+name+" is not an IPv4 address", "List IPv4 addresses under `dns`.")
		}
	}
	k.Policy.Proxies = append(k.Policy.Proxies, proxy)
}

func (k *compiler) checkFront(service types.ServiceConfig) {
	name := service.Name
	if !slices.ContainsFunc(service.Ports, func(p types.ServicePortConfig) bool { return strings.EqualFold(p.Protocol, "tcp") }) {
		k.Add(rule.Front, k.Model.Place(name, "ports"), "front "+name+" publishes no TCP port", "Publish the port that the reverse proxy connects to.")
	}
	upstream, _, valid := strings.Cut(k.Model.Extensions[name].Front.Upstream, ":")
	for network := range k.Model.Project.Services[upstream].Networks {
		if _, shared := service.Networks[network]; shared {
			return
		}
	}
	if valid {
		k.Add(rule.Front, k.Model.Place(name, compose.ExtensionKey, "upstream"),
			"front "+name+" shares no network with its upstream "+upstream, "Attach both to one network.")
	}
}
