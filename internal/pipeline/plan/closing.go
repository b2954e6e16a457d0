package plan

import (
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
)

// Closing returns only the steps that take access away. They are the first steps of For, and need nothing but the stack's records,
// so a run takes them before it waits for anything.
func Closing(desired Desired, stack state.Snapshot) Plan {
	all, _ := closingSteps(desired, stack)
	return Plan{Stack: desired.Stack, Steps: all}
}

// closingSteps also returns the closings that the stack has afterwards.
func closingSteps(desired Desired, stack state.Snapshot) (steps, []state.Closing) {
	// Nothing is taken away ahead of a provisional change, since that must revert as a whole.
	if desired.Closing == nil || desired.Revert != nil {
		return nil, stack.Closings
	}
	closing := *desired.Closing
	_, closedBefore := stack.Closing(closing.Name)
	if closedBefore && policy.Revoked(stack.InForce(), desired.Policy).Empty() {
		return nil, stack.Closings
	}
	withoutOwn := stack
	withoutOwn.Closings = slices.DeleteFunc(slices.Clone(stack.Closings), func(c state.Closing) bool { return c.Name == closing.Name })
	closing.Revocation = policy.Revoked(withoutOwn.InForce(), desired.Policy)
	if closing.Revocation.Empty() {
		return nil, stack.Closings
	}
	// If the disk refuses, the commit may still succeed. The installer reports a closing that neither has stored.
	return steps{{Action: Close{closing}}, {Action: KeepClosing{closing}, Quiet: true, OnFailure: Ignore}}, append(withoutOwn.Closings, closing)
}

func (p *planner) close() steps {
	var all steps
	all, p.records.Closings = closingSteps(p.desired, p.records)
	if len(all) > 0 {
		p.loaded = new(p.records.Gate())
	}
	return all
}

// WithoutMoves returns wanted, plus the ports of current that it has no more.
// Those may only be moving, so they are not closed until it is known that they can be opened in the new place.
func WithoutMoves(wanted, current policy.Policy) policy.Policy {
	ports, hostPorts := slices.Clone(wanted.Ports), slices.Clone(wanted.HostPorts)
	for _, port := range current.Ports {
		if slices.ContainsFunc(wanted.Ports, func(next policy.Port) bool { return next.Binding == port.Binding }) {
			continue
		}
		// A peer that the new place leaves out has no business in the old one.
		if i := slices.IndexFunc(wanted.Ports, func(next policy.Port) bool { return leadToSamePlace(next, port) }); i >= 0 {
			port.Allow = wanted.Ports[i].Allow
		}
		ports = append(ports, port)
	}
	for _, port := range current.HostPorts {
		if !slices.ContainsFunc(wanted.Networks, func(network policy.Network) bool { return network.Name == port.Network }) {
			hostPorts = append(hostPorts, port)
		}
	}
	wanted.Ports, wanted.HostPorts = ports, hostPorts
	return wanted
}

func leadToSamePlace(a, b policy.Port) bool {
	return a.Service == b.Service && a.Protocol == b.Protocol && a.Target == b.Target
}

// Superseded reports whether a newer request asks for other access than this one.
func Superseded(request, latest state.Request) bool {
	return latest.Began > request.Began && (!policy.Revoked(request.Policy, latest.Policy).Empty() || !policy.Revoked(latest.Policy, request.Policy).Empty())
}

// Readmits reports whether wanted admits someone who has lost access between two readings of the stack's records.
func Readmits(wanted policy.Policy, before, after state.Snapshot) bool {
	if before.Settled().CurrentGeneration().Policy == after.Settled().CurrentGeneration().Policy || after.Settled().Current == 0 {
		return false
	}
	before.Trial = nil
	lost := policy.Revoked(before.InForce(), after.Policy)
	return !policy.Revoked(wanted, wanted.Without(lost)).Empty()
}
