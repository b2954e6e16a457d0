package apply

import (
	"context"
	"errors"

	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/templates"
)

func (e *Executor) onGate(ctx context.Context, store state.Store, action plan.Action) error {
	switch a := action.(type) {
	case plan.Close:
		if err := store.BeginClosing(a.Closing); err != nil {
			return err
		}
		return e.Gate.LoadClosing()
	case plan.SetTrial:
		return store.SetTrial(e.trialWithDeadline(a.Trial))
	case plan.LoadGate:
		return e.Gate.Load()
	case plan.SyncUFW:
		return a.Request.Apply(ctx, a.Filter)
	case plan.JudgeBridges:
		return e.Gate.JudgeBridges(ctx)
	case plan.ArmRevert:
		return e.arm(ctx, a.Revert)
	case plan.DisarmRevert:
		return errors.Join(store.ForgetConfirmation(a.Timer), e.Systemd.Stop(ctx, a.Timer))
	}
	return errNotMine
}

// arm sets the deadline first, so that the timer never fires before it.
func (e *Executor) arm(ctx context.Context, revert plan.Revert) error {
	if e.armed.Timer == revert.Timer {
		if err := e.Systemd.Stop(ctx, revert.Timer); err != nil {
			return err
		}
	}
	e.armed.Timer = revert.Timer
	e.armed.SetDeadline(revert.Within)
	return e.Systemd.StartTimer(ctx, revert.Timer, "switchgate: revert an unconfirmed change", revert.Within, templates.Program, "unit", "recover")
}

// Armed returns the timer that this run has started, or "".
func (e *Executor) Armed() string { return e.armed.Timer }

// withDeadline fills in the deadline if the change names the timer that this run has started.
func (e *Executor) withDeadline(change *state.Provisional) *state.Provisional {
	if change == nil || change.Timer != e.armed.Timer {
		return change
	}
	stamped := e.armed
	stamped.Before, stamped.Dirs, stamped.Attempt = change.Before, change.Dirs, change.Attempt
	return &stamped
}

func (e *Executor) trialWithDeadline(trial *state.Trial) *state.Trial {
	if trial == nil {
		return nil
	}
	stamped := *trial
	stamped.Revert = e.withDeadline(trial.Revert)
	return &stamped
}
