package installer

import (
	"context"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/output/finding"
	"switchgate/internal/state"
	"switchgate/templates"
)

// setDeadline makes next provisional if that was asked for. A change on top of a provisional one shares its fate.
func (s *stack) setDeadline(ctx context.Context, next *state.State, p *plan) error {
	if same(next.Ledger, s.state.Ledger) {
		return nil
	}
	provisional := state.Provisional{Before: s.state.Ledger}
	if s.state.Provisional != nil && !s.state.Provisional.Confirmed() {
		provisional = *s.state.Provisional
	} else if next.Provisional = nil; s.ConfirmWithin == 0 {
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
		old.ForgetConfirmation()
	}
}

func (s *stack) announceDeadline() {
	if s.state.Provisional != nil {
		s.result.ConfirmBy = s.state.Provisional.Deadline
	}
}

// Confirm keeps a provisional change. It takes effect before it waits for any lock, so that another run cannot make it late.
func Confirm(ctx context.Context, name string, options Options) (*Result, error) {
	result := NewResult(options)
	name, stored, err := History(name)
	if result.Stack, result.Generation = name, stored.Current; err != nil {
		return result, err
	}
	if stored.Provisional == nil || stored.Provisional.Expired() {
		return result, finding.Refuse("nothing-to-confirm", fmt.Sprintf("no change to %s is waiting: it was confirmed already, or its time ran out", name),
			"`sudo switchgate history` shows which generation is current.")
	}
	if !options.DryRun {
		if err := stored.Provisional.Confirm(); err != nil {
			return result, err
		}
		result, err = exclusively(ctx, options, func(s *session) error {
			stack, err := s.choose(ctx, name)
			if err != nil || !stack.state.Provisional.Confirmed() {
				return err
			}
			return stack.keep(ctx)
		})
		if err == nil && slices.Contains(result.Notes, "Undid "+unconfirmedChange(name)+".") {
			return result, finding.Refuse("nothing-to-confirm", "the time ran out at that very moment", "Make the change again.")
		}
	}
	result.Changed, result.Steps = err == nil, []string{fmt.Sprintf("keep generation %d", result.Generation)}
	return result, err
}

// keep makes the provisional change final.
func (s *stack) keep(ctx context.Context) error {
	previous := s.state
	s.state.Provisional = nil
	if err := s.store.Save(s.state); err != nil {
		return err
	}
	s.stopOutdatedTimer(ctx, previous)
	return nil
}

func unconfirmedChange(stack string) string { return "the unconfirmed change to " + stack }
