package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"switchgate/internal/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Recover undoes every interrupted or unconfirmed change. systemd runs it at boot, at a deadline, and after a kill.
func Recover(ctx context.Context, options Options) (*Result, error) {
	s, err := newSession(options)
	defer s.close()
	if err == nil {
		s.lock, err = state.Lock(ctx, func() {})
	}
	if err == nil {
		err = s.recoverAll(ctx)
	}
	if err == nil && len(state.Host.Stacks())+len(unitsWithoutState()) == 0 {
		err = s.removeLeftovers(ctx)
	}
	return s.result, err
}

func (s *session) recoverAll(ctx context.Context) error {
	var errs []error
	for _, name := range state.Host.Stacks() {
		stack, err := s.open(name)
		if err != nil || !stack.state.Unsettled() && stack.state.Current != 0 {
			continue // damage is for the commands about that stack to report
		}
		what := "an interrupted change to " + name
		if stack.state.Provisional.Expired() {
			what = "the unconfirmed change to " + name
		}
		if s.DryRun {
			s.note("A real run would first undo %s.", what)
			continue
		}
		s.Progress("undoing " + what)
		s.result.Changed = true
		if err := stack.settle(context.WithoutCancel(ctx)); err != nil {
			errs = append(errs, err)
		} else {
			s.note("Undid %s.", what)
		}
	}
	return errors.Join(errs...)
}

// current returns the target that the stack's ledger stands for.
func (s *stack) current() (target, error) {
	return s.targetFor(s.state.Ledger)
}

func (s *stack) targetFor(ledger state.Ledger) (t target, err error) {
	t.ledger = ledger
	if t.policy, err = s.store.Policy(ledger.Active()); err == nil {
		t.release, err = release.Load(s.store, ledger.Active().Release)
	}
	return t, err
}

// settle converges on the ledger, which is all that recovery ever means.
func (s *stack) settle(ctx context.Context) error {
	force, within := s.Force, s.ConfirmWithin
	s.Force, s.ConfirmWithin = false, 0
	defer func() { s.Force, s.ConfirmWithin = force, within }()

	if s.state.Provisional.Expired() {
		if err := s.revert(ctx); err != nil {
			return err
		}
	}
	t, err := s.current()
	if err != nil {
		return err
	}
	t.deploy, t.recovering = s.state.Deploying, true
	if err = s.reach(ctx, t); err == nil || !t.deploy || t.ledger.Current == 0 {
		return err
	}
	// The gate must not wait for Docker. Deploying stays set, for status to report and the next start to mend.
	t.deploy = false
	return errors.Join(err, s.reach(ctx, t))
}

// revert turns an expired provisional change into an interrupted one.
func (s *stack) revert(ctx context.Context) error {
	previous, expired := s.state, s.state.Provisional
	pending := state.Pending{Dirs: expired.Dirs}
	if s.state.Pending != nil {
		pending.Dirs = slices.Concat(expired.Dirs, s.state.Pending.Dirs)
	}
	s.state.Deploying = s.state.Deploying || expired.Before.Active().Release != s.state.Active().Release
	s.state.Ledger, s.state.Provisional, s.state.Pending = expired.Before, nil, &pending
	s.stopOutdatedTimer(ctx, previous)
	return s.store.Save(s.state)
}

// reach runs a recovery's plan. It writes no journal unless it must, so that it works on a full disk.
func (s *stack) reach(ctx context.Context, t target) error {
	p, err := s.plan(ctx, t)
	if err != nil {
		return err
	}
	if !same(p.inUse, s.state.InUse) && p.deploying {
		s.state.InUse = p.inUse
		if err := s.store.Save(s.state); err != nil {
			return err
		}
	}
	if err := s.run(ctx, p); err != nil {
		return err
	}
	return s.commit(ctx, p, t)
}

// Repair converges a stack on its current generation, without reading its .env.
func Repair(ctx context.Context, name string, options Options) (*Result, error) {
	return exclusively(ctx, options, func(s *session) error {
		if len(state.Host.Stacks()) == 0 && s.result.Changed {
			return nil // recovery took back a first install
		}
		stack, err := s.choose(name)
		if err != nil {
			return err
		}
		t, err := stack.current()
		if err != nil {
			return err
		}
		t.deploy = t.release != nil || stack.state.Deploying
		return stack.converge(ctx, t)
	})
}

// collect drops the objects, images and files that no kept generation needs.
func (s *stack) collect(ctx context.Context, previous state.State, t target) {
	keep := []state.Digest{s.state.Found}
	var releases []*release.Release
	for _, generation := range s.state.Reachable() {
		if !slices.Contains(keep, generation.Release) && generation.Release != "" {
			if kept, _ := release.Load(s.store, generation.Release); kept != nil {
				keep, releases = append(keep, kept.Model), append(releases, kept)
			}
		}
		keep = append(keep, generation.Policy, generation.Inputs, generation.Release)
	}
	s.store.Prune(keep)
	if !t.deploy || !previous.Deploying {
		return
	}
	release.PruneConfigs(s.store, t.release)
	if err := s.host().KeepImages(ctx, t.release, releases); err != nil {
		s.report(finding.Finding{
			Rule: "images-unkept", Severity: finding.Warning, Message: fmt.Sprintf("the images of earlier generations could not all be kept or released: %v", err),
			Fix: "The next release tries again. Until then, do not prune images.",
		})
	}
}
