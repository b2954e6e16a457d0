package installer

import (
	"context"
	"errors"
	"fmt"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
)

// Confirm keeps a provisional change. It waits for no lock, so that another run cannot make it late.
func Confirm(ctx context.Context, name string, options Options) (*Result, error) {
	return inSession(options, func(s *session) error {
		name, err := state.Host.Choose(name)
		if err != nil {
			return err
		}
		stored := storeOf(name).Snapshot()
		s.result.Stack, s.result.Generation = name, stored.Settled().Current
		if stored.HistoryLost {
			return stored.Damage
		}
		if stored.State.Provisional == nil || stored.Expired {
			return rule.NothingToConfirm.Refuse(fmt.Sprintf("no change to %s is waiting: it was confirmed already, or its time ran out", name),
				"`sudo switchgate history` shows which generation is current.")
		}
		if !options.DryRun {
			if err := s.confirm(ctx, stored); err != nil {
				return err
			}
		}
		s.result.Changed = true
		s.result.Steps = []string{fmt.Sprintf("keep generation %d", stored.State.Current)}
		return nil
	})
}

func (s *session) confirm(ctx context.Context, stored state.Snapshot) error {
	waiting := stored.State.Provisional
	if err := s.apply(ctx, plan.Confirm(stored)); err != nil {
		return err
	}
	// Past the deadline, the revert may have begun before the confirmation was written.
	if waiting.Overdue() && !stored.Confirmed {
		tooLate := rule.NothingToConfirm.Refuse("the time ran out at that very moment", "Make the change again.")
		return errors.Join(tooLate, stored.Store.ForgetConfirmation(waiting.Timer))
	}
	// If another run has the lock, the timer makes the change final when it fires.
	if free, err := s.locks.tryStack(stored.Store); !free {
		return err
	}
	stored = stored.Store.Snapshot()
	if !stored.Confirmed {
		return nil
	}
	return s.apply(ctx, plan.Keep(stored))
}

// History returns a stack's generations. A change that is confirmed is no longer provisional there.
func History(name string) (string, state.State, error) {
	if err := observe.RequireRoot(); err != nil {
		return "", state.State{}, err
	}
	name, err := state.Host.Choose(name)
	if err != nil {
		return "", state.State{}, err
	}
	stored, err := storeOf(name).Load()
	if storeOf(name).Confirmed(stored.Provisional) {
		stored.Provisional = nil
	}
	return name, stored, err
}
