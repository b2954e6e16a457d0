package installer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/finding"
	"switchgate/internal/state"
	"switchgate/templates"
)

// setDeadline makes next provisional if that was asked for. A change on top of a provisional one shares its fate.
func (s *stack) setDeadline(ctx context.Context, next *state.State, p *plan) error {
	if same(next.Ledger, s.state.Ledger) {
		return nil
	}
	provisional := state.Provisional{Before: s.state.Ledger}
	if s.state.Provisional != nil {
		provisional = *s.state.Provisional
	} else if s.ConfirmWithin == 0 {
		return nil
	}
	if same(next.Active(), provisional.Before.Active()) {
		next.Provisional = nil // rolled back by hand
		return nil
	}
	provisional.Dirs = slices.Concat(provisional.Dirs, p.dirs)
	if next.Provisional = &provisional; s.ConfirmWithin == 0 {
		return nil
	}
	provisional.SetDeadline(s.ConfirmWithin)
	provisional.Timer = fmt.Sprintf("switchgate-revert-%s-%d.timer", s.name, time.Now().UnixMilli())
	return s.systemd.StartTimer(ctx, provisional.Timer, "switchgate: revert an unconfirmed change", s.ConfirmWithin, templates.Program, "unit", "recover")
}

// stopOutdatedTimer is only tidiness: a timer that fires with nothing expired does nothing.
func (s *stack) stopOutdatedTimer(ctx context.Context, previous state.State) {
	if old := previous.Provisional; old != nil && (s.state.Provisional == nil || s.state.Provisional.Timer != old.Timer) {
		_ = s.systemd.Stop(ctx, old.Timer)
	}
}

func (s *stack) announceDeadline() {
	if s.state.Provisional != nil {
		s.result.ConfirmBy = s.state.Provisional.Deadline
	}
}

// Confirm keeps a provisional change.
func Confirm(ctx context.Context, name string, options Options) (*Result, error) {
	return exclusively(ctx, options, func(s *session) error {
		stack, err := s.choose(name)
		if err != nil {
			return err
		}
		previous := stack.state
		if previous.Provisional == nil {
			return finding.Refuse("nothing-to-confirm", fmt.Sprintf("no change to %s is waiting: it was confirmed already, or its time ran out", stack.name),
				"`sudo switchgate history` shows which generation is current.")
		}
		s.result.Changed, s.result.Steps = true, []string{fmt.Sprintf("keep generation %d", previous.Current)}
		if s.DryRun {
			return nil
		}
		stack.state.Provisional = nil
		if err := stack.store.Save(stack.state); err != nil {
			s.result.Changed = false
			return err
		}
		stack.stopOutdatedTimer(ctx, previous)
		return nil
	})
}
