package release

import (
	"net/netip"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/docker"
)

// staleNetworks are the project's bridges that the release does not have, or has with other settings.
// Compose 2.26 would keep them without a word.
func (r *Release) staleNetworks(project docker.Project) []docker.Network {
	return slices.DeleteFunc(r.Own(project.Networks), func(live docker.Network) bool {
		return live.Bridge() == "" || slices.ContainsFunc(r.Networks, func(n Network) bool { return n.is(live) })
	})
}

// Own leaves out the networks that r, which may be nil, marks external. One of them may still carry the project's label.
func (r *Release) Own(networks []docker.Network) []docker.Network {
	return slices.DeleteFunc(slices.Clone(networks), func(network docker.Network) bool { return r != nil && slices.Contains(r.Borrowed, network.Name) })
}

func (n Network) is(live docker.Network) bool {
	subnet, pool := live.Pool(true)
	for key, value := range n.Options {
		if live.Options[key] != value {
			return false
		}
	}
	return live.Name == n.Name && live.Labels[networkHashLabel] == n.Hash && subnet == n.Subnet && pool.Gateway == n.Gateway.String() &&
		(!n.Pool.IsValid() || pool.IPRange == n.Pool.String()) && live.Internal == n.Internal && (live.EnableIPv6 || !n.IPv6)
}

// Exposure returns the ports and bridges of a project that we did not deploy, for the gate to cover.
func Exposure(project docker.Project, wanted policy.Policy) policy.Gate {
	gate := policy.Gate{Stack: wanted.Stack}
	for _, network := range project.Networks {
		bridge := policy.Bridge{Name: network.Bridge()}
		bridge.Subnet, _ = network.Pool(true)
		bridge.Subnet6, _ = network.Pool(false)
		bridge.Contained = slices.ContainsFunc(wanted.Networks, func(n policy.Network) bool { return n.Contained && n.Name == network.Key() })
		if bridge.Name != "" && bridge.Subnet.IsValid() {
			gate.Bridges = append(gate.Bridges, bridge)
		}
	}
	for _, container := range project.Containers {
		var endpoints []policy.Endpoint
		for _, network := range project.Networks {
			if address, err := netip.ParseAddr(container.NetworkSettings.Networks[network.Name].IPAddress); err == nil && !network.Internal {
				endpoints = append(endpoints, policy.Endpoint{Bridge: network.Bridge(), Address: address})
			}
		}
		for _, binding := range container.Bindings() {
			gate.Ports = append(gate.Ports, policy.GatedPort{Binding: binding, Endpoints: endpoints})
		}
	}
	return gate
}

// Deployed reports whether we made the container.
func Deployed(container docker.Container) bool { return container.Config.Labels[hashLabel] != "" }
