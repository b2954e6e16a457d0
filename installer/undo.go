package installer

import (
	"context"
	"errors"
	"fmt"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// abandon ends a run that failed with cause, and says where that leaves the stack.
func (c *change) abandon(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		cause = rule.Interrupted.Refuse("the run was interrupted", "Run the command again.")
	}
	c.result.Access = c.result.Access[:c.earlierAccess]
	left := c.store.Snapshot()
	_, closed := left.Closing(c.closing.Name)
	if c.options.DryRun {
		c.result.Steps = append(c.result.Steps, c.wouldClose...)
		c.result.Changed = c.result.Changed || len(c.wouldClose) > 0
		return cause
	}
	if len(c.result.Steps) == c.earlierSteps && !closed {
		return cause
	}
	// While another run has the lock, this one leaves its closing to the recovery unit.
	var undoErr error
	if c.locks.stack == nil {
		_, undoErr = c.locks.tryStack(c.store)
	}
	if c.locks.stack != nil {
		undoErr = c.undo(context.WithoutCancel(ctx), c.store.Snapshot())
	}
	return errors.Join(cause, c.describeEnd(ctx, undoErr))
}

func (c *change) undo(ctx context.Context, left state.Snapshot) error {
	var err error
	if !c.store.Exists() && c.stored.State.Current != 0 {
		return c.removeLeftovers(ctx) // An uninstall that has deleted the records can only be finished.
	}
	if _, closed := left.Closing(c.closing.Name); closed || needsRecovery(left) {
		c.options.Progress("undoing what can safely be undone")
		err = c.restoreRecorded(ctx, left, c.closing.Name)
	}
	return errors.Join(err, c.apply(ctx, plan.Disarm(c.store.Snapshot(), c.executor.Armed())))
}

// describeEnd compares the records with those before the run, since a failure may come before or after the commit.
func (c *change) describeEnd(ctx context.Context, undoErr error) error {
	before, after := c.stored, c.store.Snapshot()
	current := after.Settled().Current
	c.result.Generation = current
	if current != 0 || after.OnTrial() {
		c.result.Access = append(c.result.Access, policy.Changes(before.Policy.Gate(), after.InForce().Gate())...)
	}
	moved := !state.Same(before.Settled(), after.Settled())
	c.result.Changed = c.result.Changed || moved || undoErr != nil || len(c.result.Access) > 0

	closing, unrecorded := after.Closing(c.closing.Name)
	switch first := before.Settled().Current == 0 && c.options.ConfirmWithin == 0; {
	case unrecorded && !closing.OnDisk:
		return rule.ClosingUnsaved.Refuse("the access is taken away, but that could not be stored, so a boot would undo it",
			"Free some disk space, then run: sudo switchgate repair")
	case first && (current != 0 || after.OnTrial()):
		c.describeFirstGate(ctx, after)
		return nil
	case undoErr != nil:
		return rule.UndoFailed.Refuse(fmt.Sprintf("the change could not be undone: %v", undoErr),
			"The gate stays closed to strangers, and to any peer that this run revoked. Remove the cause, then run: sudo switchgate repair")
	case after.Settled().CurrentGeneration().Failed:
		c.result.report(plan.ReleaseFailed(c.store.Stack, current))
	case unrecorded:
		c.result.note("The access that this run took away stays closed, also after a boot.")
	case current == 0 && before.Settled().Current == 0:
		c.result.note("The host is as it was before.")
	case current == 0:
		c.result.note("The stack is uninstalled all the same.")
	case moved && state.Same(after.Settled(), c.goal):
		c.result.note("The change was made all the same.")
	case moved:
		c.result.note("The access that this run took away stays closed. `sudo switchgate rollback` restores generation %d. Data is not rolled back.", before.Settled().Current)
	case len(c.result.Access) > c.earlierAccess:
		c.result.note("This run is undone. The change of access is another run's.")
	default:
		c.result.note("The host is at generation %d, as it was before. Data is not rolled back.", current)
	}
	running, _ := release.Load(c.store, after.Settled().CurrentGeneration().Release) // Status reports a damaged one.
	c.result.report(plan.ReleaseBehind(after.Policy, running)...)
	return nil
}

// describeFirstGate is about a first install that failed. Its gate stays, since removing it would open the ports again.
func (c *change) describeFirstGate(ctx context.Context, after state.Snapshot) {
	c.observer.DropReadAhead()
	host, err := c.observer.Host(context.WithoutCancel(ctx), nil)
	const choices = "Run the command again to finish, or `sudo switchgate uninstall` to remove it."
	switch {
	case err != nil || host.Gate.Inactive() != "":
		c.result.note("The gate is not active. %s", choices)
	case after.State.Current != 0 && plan.LoadsAtBoot(host):
		c.result.note("The nft gate stays, and survives a boot. %s", choices)
	default:
		c.result.note("The nft gate stays, but would not survive a boot. %s", choices)
	}
}
