package release

import (
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/docker"
)

// unedited reports whether the user's files still say of the service what the release does.
func (t *targeter) unedited(service Service) bool {
	written, defined := t.live.Written[service.Name]
	// A release of an earlier version has no fingerprint.
	return defined && (service.Written == "" || written == service.Written)
}

// staysByHand reports whether the service keeps the containers that plain Compose made.
func (t *targeter) staysByHand(service Service) bool {
	have := t.containers[service.Name]
	replaceable := t.aim.ByHand == ReplaceAll || t.aim.ByHand == ReplaceUnedited && t.unedited(service)
	// Replicas that were added by hand stand beside our own.
	anyByHand := slices.ContainsFunc(have, func(c docker.Container) bool { return !Deployed(c) })
	return !replaceable && anyByHand && !slices.ContainsFunc(have, func(c docker.Container) bool {
		return Deployed(c) && c.Config.Labels[hashLabel] != service.Hash || c.Image != t.services[service.Name].image.ID || t.stranded(c)
	})
}

// stranded reports whether a network of the container is gone, or has been made anew. It cannot start again.
func (t *targeter) stranded(container docker.Container) bool {
	service, _ := t.Release.Service(container.Service())
	return container.Stranded(t.live.Project.Networks) || slices.ContainsFunc(service.Networks, func(name string) bool {
		exists := slices.ContainsFunc(t.live.Project.Networks, func(network docker.Network) bool { return network.Name == name })
		return container.AttachedTo(name) && !exists && !slices.Contains(t.Release.Borrowed, name)
	})
}

func (t *targeter) chooseNetworks() {
	for _, network := range t.Release.staleNetworks(t.live.Project) {
		holdsIt := func(container docker.Container) bool {
			service, inRelease := t.Release.Service(container.Service())
			return container.AttachedTo(network.Name) && (inRelease && t.staysByHand(service) || !inRelease && t.isExtra(container.Service()))
		}
		guests := t.live.Guests[network.Name]
		switch {
		case len(guests) > 0 && t.aim.ByHand == ReplaceAll:
			t.Refusals = t.Refusals.With(NetworkInUse(network, guests))
		case len(guests) > 0 || slices.ContainsFunc(t.live.Project.Containers, holdsIt):
			t.keptNetworks[network.Name], _ = network.Pool(true)
		default:
			t.Gap.Networks = append(t.Gap.Networks, network)
		}
	}
}

// NetworkInUse is the refusal to remove a network that other containers depend on.
func NetworkInUse(network docker.Network, guests []string) finding.Finding {
	return rule.NetworkInUse.Says(fmt.Sprintf("network %s must be removed or made anew, and is also used by %s", network.Name, strings.Join(guests, ", ")),
		"Stop those containers first. A network that stacks share is best marked `external: true`.")
}

// LeftByHand returns what plain Compose has made of the project, and the target leaves as it is.
func (t Target) LeftByHand(project docker.Project) docker.Project {
	return docker.Project{
		Containers: slices.DeleteFunc(slices.Clone(project.Containers), func(c docker.Container) bool {
			return Deployed(c) || slices.Contains(t.Gap.Recreate, c.Service()) || slices.Contains(t.Gap.Remove, c.Service())
		}),
		Networks: slices.DeleteFunc(slices.Clone(project.Networks), func(network docker.Network) bool {
			_, kept := t.keptNetworks[network.Name]
			return !kept
		}),
	}
}
