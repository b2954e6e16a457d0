package installer

import (
	"context"
	"fmt"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// follow has the gate cover the bridges that plain Compose has made for the stack, and with ports its ports too.
// It also lets go of any subnet that Docker has given to another network. It needs the stack's lock.
func (s *session) follow(ctx context.Context, stored state.Snapshot, ports bool) (err error) {
	if stored.Damage != nil || stored.State.Current == 0 {
		return nil
	}
	defer s.locks.releaseHost()
	desired := plan.AsRecorded(stored, "", now())
	if desired.Release, err = release.Load(stored.Store, desired.Ledger.CurrentGeneration().Release); err != nil {
		return nil //nolint:nilerr // Damage is for the commands about that stack to report.
	}
	project := s.observer.Project(ctx, stored.Name(), ports)
	if project.Err != nil {
		return project.Err
	}
	desired = desired.Following(stored.State, project.Value, ports)
	// A stopped Docker cannot say which of its bridges are the stack's own.
	if project.Value != nil && stored.State.Provisional == nil {
		if desired, err = s.leaveLostSubnets(ctx, desired); err != nil {
			return err
		}
	}
	if state.Same(desired.Policy.Gate().Covering(desired.InUse), stored.Policy.Gate().Covering(stored.State.InUse)) {
		return nil
	}
	s.options.Progress("the ports or networks of " + stored.Name() + " have changed outside switchgate")
	return s.planAndApply(ctx, desired, stored)
}

// leaveLostSubnets moves each network whose subnet we chose, and another network has taken, to a free one.
// That is no change of what the operator asked for, so it is made in every generation instead of in a new one.
func (s *session) leaveLostSubnets(ctx context.Context, desired plan.Desired) (plan.Desired, error) {
	lost, err := observe.LostSubnets(desired.Policy, desired.InUse)
	if err != nil || len(lost) == 0 {
		return desired, err
	}
	if err := s.locks.takeHost(ctx); err != nil {
		return desired, err
	}
	taken, err := takenSubnets(desired.Stack, desired.InUse)
	if err != nil {
		return desired, err
	}
	var moves []policy.Move
	for _, move := range desired.Policy.MoveAway(lost, taken) {
		moved, allowed := desired.Release.Moved(move)
		if !allowed {
			continue
		}
		moves = append(moves, move)
		desired.Release, desired.Policy, desired.InUse = moved, desired.Policy.Moved(move), desired.InUse.Moved(move)
		s.options.Progress(fmt.Sprintf("another network has taken %s, so %s moves to %s", move.From, move.Bridge, move.To))
	}
	return withGenerationsMoved(desired, moves), nil
}

func withGenerationsMoved(desired plan.Desired, moves []policy.Move) plan.Desired {
	store := storeOf(desired.Stack)
	for _, generation := range desired.Ledger.Generations {
		kept, policyErr := store.Policy(generation)
		deployed, releaseErr := release.Load(store, generation.Release)
		if policyErr != nil || releaseErr != nil {
			continue
		}
		for _, move := range moves {
			if moved, allowed := deployed.Moved(move); allowed {
				kept, deployed = kept.Moved(move), moved
			}
		}
		if deployed != nil {
			desired.Objects, generation.Release = append(desired.Objects, state.Encode(deployed)), state.DigestOf(state.Encode(deployed))
		}
		encoded := state.Encode(kept)
		desired.Objects, generation.Policy = append(desired.Objects, encoded), state.DigestOf(encoded)
		desired.Ledger = desired.Ledger.Replace(generation)
	}
	return desired
}
