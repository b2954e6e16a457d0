package release

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/docker"
)

// Gap is how a project differs from a release.
type Gap struct {
	Create, Recreate, Start, Remove []string // services
	Rerun                           []string // one-shot services, which Compose runs again whenever it starts anything
	Networks                        []docker.Network
}

// Empty reports whether the release is running as it should.
func (g Gap) Empty() bool {
	return len(g.Create)+len(g.Recreate)+len(g.Start)+len(g.Remove)+len(g.Networks) == 0
}

func (g Gap) String() string {
	var networks, parts []string
	for _, network := range g.Networks {
		networks = append(networks, network.Name)
	}
	for _, part := range []struct {
		verb  string
		names []string
	}{{"create", g.Create}, {"re-create", g.Recreate}, {"start", g.Start}, {"run again", g.Rerun}, {"remove", g.Remove}, {"replace network", networks}} {
		if len(part.names) > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", part.verb, strings.Join(part.names, ", ")))
		}
	}
	return strings.Join(parts, "; ")
}

// Compare returns what deploying the release would do.
func (r *Release) Compare(project docker.Project) Gap {
	gap := Gap{Networks: r.staleNetworks(project)}
	containers := byService(project.Containers)
	for _, service := range r.Services {
		have := containers[service.Name]
		switch {
		case slices.ContainsFunc(have, func(c docker.Container) bool {
			return c.Config.Labels[hashLabel] != service.Hash || r.adrift(c, project.Networks, gap.Networks)
		}):
			gap.Recreate = append(gap.Recreate, service.Name)
		case len(have) != service.Replicas:
			gap.Create = append(gap.Create, service.Name)
		case slices.ContainsFunc(have, func(c docker.Container) bool { return !serving(c) && !finished(c) }):
			gap.Start = append(gap.Start, service.Name)
		case slices.ContainsFunc(have, finished):
			gap.Rerun = append(gap.Rerun, service.Name)
		}
		delete(containers, service.Name)
	}
	gap.Remove = slices.Sorted(maps.Keys(containers))
	return gap
}

func byService(containers []docker.Container) map[string][]docker.Container {
	grouped := map[string][]docker.Container{}
	for _, container := range containers {
		grouped[container.Service()] = append(grouped[container.Service()], container)
	}
	return grouped
}

// adrift reports whether the container cannot join its networks as it is. Compose would not notice.
func (r *Release) adrift(container docker.Container, networks, stale []docker.Network) bool {
	service, _ := r.Service(container.Service())
	return container.Stranded(networks) ||
		slices.ContainsFunc(stale, func(network docker.Network) bool { return container.AttachedTo(network.Name) }) ||
		slices.ContainsFunc(service.Networks, func(name string) bool {
			exists := slices.ContainsFunc(networks, func(network docker.Network) bool { return network.Name == name })
			return !container.AttachedTo(name) || !exists && !slices.Contains(r.Borrowed, name)
		})
}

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
