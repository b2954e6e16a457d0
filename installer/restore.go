package installer

import (
	"context"
	"errors"

	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// restoreRecorded converges on what the records call for, which is all that recovery and undo ever mean. own names this run's closing.
func (s *session) restoreRecorded(ctx context.Context, stored state.Snapshot, own string) error {
	desired := plan.AsRecorded(stored, own, now())
	desired.Recovering = true
	if stored.Damage != nil && desired.First == nil {
		return s.apply(ctx, plan.EndTrial(stored))
	}
	var releaseErr error
	desired.Release, releaseErr = release.Load(stored.Store, desired.Ledger.CurrentGeneration().Release)
	if releaseErr != nil || !plan.MayBeDeploying(stored) {
		return errors.Join(releaseErr, s.planAndApply(ctx, desired, stored))
	}

	// Access goes back first, since it must not wait for Docker.
	gateErr := errors.Join(s.apply(ctx, plan.EndTrial(stored)), s.mend(ctx))
	s.locks.releaseHost()
	desired, err := s.undoOrKeep(ctx, desired, stored, own)
	if err == nil {
		err = s.planAndApply(ctx, desired, stored)
	}
	if err == nil || desired.Ledger.Current == 0 {
		return errors.Join(gateErr, err)
	}
	// The state goes on saying that the containers may be another release's, for status to report and a repair to mend.
	left := stored.Store.Snapshot()
	desired.InUse, desired.Containers = left.State.InUse, plan.Leave
	return errors.Join(err, s.planAndApply(ctx, desired, left))
}

// undoOrKeep says what becomes of the containers that a run has begun to deploy. They stay once a new image has run on data.
func (s *session) undoOrKeep(ctx context.Context, desired plan.Desired, stored state.Snapshot, own string) (plan.Desired, error) {
	if err := s.observer.AwaitQuiet(ctx, stored.Name()); err != nil {
		return desired, err
	}
	live, attempt := s.observer.Live(ctx, stored.Store), stored.Attempt()
	if live.Err != nil {
		return desired, live.Err
	}
	// If another run died with the power, Docker may have forgotten that it started a container.
	notOurRun := own == ""
	ranOnData := live.Value.RanOnData(attempt, notOurRun)
	// A first install that is not confirmed leaves no generation to keep. What was found then comes back on the new images.
	if len(ranOnData) == 0 || desired.Ledger.Current == 0 {
		return desired.Undoing(attempt, ranOnData), nil
	}
	attempted, err := release.Load(stored.Store, attempt.Generation.Release)
	if err != nil {
		return desired, err
	}
	desired = desired.Keeping(attempt, attempted)
	desired.Containers = plan.LeaveFailed
	if notOurRun {
		desired.Containers = plan.Deploy
	}
	return desired, nil
}

// planAndApply is converge for work that the command was not asked for.
func (s *session) planAndApply(ctx context.Context, desired plan.Desired, stored state.Snapshot) error {
	s.observer.DropReadAhead()
	p, err := s.plan(ctx, desired, stored.State)
	if err != nil {
		return err
	}
	return s.apply(ctx, p)
}
