package plan

import (
	"fmt"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// Following returns the desire with the gate covering what the stack's containers have now, which plain Compose may have changed.
// project is nil if Docker has not said. withPorts means that it lists the containers, and not only the networks.
func (d Desired) Following(stored state.State, project *docker.Project, withPorts bool) Desired {
	if project == nil {
		return d
	}
	observed := d.exposure(*project)
	known := d.InUse
	if withPorts && !stored.MayHaveContainers() {
		known = policy.Gate{Stack: d.Stack}
	}
	// A bridge that is gone must leave the gate, or it would cut off the next network that Docker gives its subnet to.
	known.Bridges = slices.DeleteFunc(slices.Clone(known.Bridges), func(bridge policy.Bridge) bool {
		return !stored.Deploying && !observed.HasBridge(bridge) && (d.Release == nil || !d.Release.Uses.HasBridge(bridge))
	})
	d.InUse = known.Covering(observed).Closed()
	return d
}

func (d Desired) exposure(project docker.Project) policy.Gate {
	exposure := release.Exposure(docker.Project{Containers: project.Containers, Networks: d.Release.Own(project.Networks)}, d.Policy)
	// Under a release, the policy alone says which addresses a port may lead to.
	if d.Release != nil {
		for i := range exposure.Ports {
			exposure.Ports[i].Endpoints = nil
		}
	}
	return exposure
}

// covering returns uses, with the ports and bridges of the project.
func (d Desired) covering(uses policy.Gate, project docker.Project) policy.Gate {
	return uses.Covering(d.exposure(project)).Closed()
}

// Unfollowed is Following for when Docker has not said. Plain Compose may have published any port of the outgoing policy.
func (d Desired) Unfollowed(outgoing policy.Policy) Desired {
	moved := policy.Gate{Stack: d.Stack, Ports: NewParts(outgoing, d.Policy).Ports}
	if !moved.Empty() {
		d.InUse = moved.Closed().Covering(d.InUse).Closed()
	}
	return d
}

// ReleaseBehind says when the gate has moved on from the release, which may be nil, and so leaves a service out of reach.
func ReleaseBehind(current policy.Policy, running *release.Release) (findings finding.List) {
	if running == nil {
		return nil
	}
	for _, port := range current.Gate().Covering(running.Uses).Ports {
		if port.Retired && !port.Address.IsLoopback() {
			findings = append(findings, rule.ReleaseBehind.At(rule.Place{Service: port.Service},
				fmt.Sprintf("%s still runs on %s, which the gate has closed to everyone", port.Service, port.Listener()),
				"Run `sudo install-systemd` to move it, or `sudo switchgate rollback` to return to the gate before."))
		}
	}
	return findings
}
