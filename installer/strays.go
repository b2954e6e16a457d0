package installer

import (
	"context"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release"
	"switchgate/internal/system/docker"
)

// dockerPatience keeps a Docker that hangs from holding up the gate.
const dockerPatience = 5 * time.Second

// followContainers has the gate cover what the stack's containers have now, which plain Compose may have changed.
// It looks at ports only if asked, as that takes a call for each container. It never starts Docker.
func (s *stack) followContainers(ctx context.Context, t target, ports bool) error {
	if !docker.Running() {
		return nil // the recovery unit looks when Docker starts
	}
	ctx, cancel := context.WithTimeout(ctx, dockerPatience)
	defer cancel()
	var project docker.Project
	var err error
	if ports {
		project, err = s.docker.Project(ctx, s.name)
	} else {
		project.Networks, err = s.docker.Networks(ctx, s.name)
	}
	if err != nil {
		return err
	}
	project.Networks = t.release.Own(project.Networks)
	observed, known := release.Exposure(project, t.policy), s.state.InUse
	if ports && s.state.Active().Release == "" && !s.state.Deploying {
		known = policy.Gate{Stack: s.name}
	}
	// A bridge that is gone must leave the gate, or it would cut off the next network that Docker gives its subnet to.
	known.Bridges = slices.DeleteFunc(slices.Clone(known.Bridges), func(bridge policy.Bridge) bool {
		return !s.state.Deploying && !hasBridge(observed, bridge) && (t.release == nil || !hasBridge(t.release.Uses, bridge))
	})
	s.state.InUse = known.Covering(observed).Closed()
	return nil
}

func hasBridge(gate policy.Gate, bridge policy.Bridge) bool {
	return slices.ContainsFunc(gate.Bridges, bridge.Is)
}

// coverStrayBridges is the recovery unit's part in this. The guard starts it when a bridge that it does not know comes up.
func (s *stack) coverStrayBridges(ctx context.Context) error {
	t, err := s.current()
	if err != nil {
		return nil //nolint:nilerr // damage is for the commands about that stack to report
	}
	before := t.policy.Gate().Covering(s.state.InUse)
	if err := s.followContainers(ctx, t, false); err != nil || same(before, t.policy.Gate().Covering(s.state.InUse)) {
		return err
	}
	s.Progress("the bridges of " + s.name + " have changed outside switchgate")
	return s.converge(ctx, t)
}

// strayBridges lists the bridges of the stack that gate does not cover.
func (s *stack) strayBridges(ctx context.Context, t target, gate policy.Gate) ([]policy.Bridge, error) {
	probe := *s
	err := probe.followContainers(ctx, t, false)
	return slices.DeleteFunc(probe.state.InUse.Bridges, func(bridge policy.Bridge) bool { return hasBridge(gate, bridge) }), err
}
