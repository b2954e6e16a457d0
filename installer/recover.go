package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// Recover undoes every interrupted or unconfirmed change, and has the gates cover bridges that were made by hand.
// systemd runs it at boot, at a deadline, after a kill, and when Docker starts or brings up a network.
func Recover(ctx context.Context, options Options) (*Result, error) {
	s, err := newSession(options)
	defer s.close()
	if err == nil {
		err = s.lockHost(ctx)
	}
	if err != nil {
		return s.result, err
	}
	errs := []error{s.recoverAll(ctx)}
	for _, name := range idleFirst(state.Host.Stacks()) {
		if stack, err := s.take(ctx, name); err == nil && stack.state.Current != 0 && stack.state.Pending == nil {
			errs = append(errs, stack.coverStrayBridges(ctx))
		} else if err == nil && stack.state.Pending != nil {
			errs = append(errs, fmt.Errorf("%s is not recovered yet", name))
		}
		unlock(&s.stackLock)
	}
	if err = errors.Join(errs...); err == nil && len(state.Host.Stacks())+len(unitsWithoutState()) == 0 {
		err = s.removeLeftovers(ctx)
	}
	return s.result, err
}

// idleFirst puts last the stacks that we would have to wait for.
func idleFirst(names []string) []string {
	var idle, busy []string
	for _, name := range names {
		if lock, _ := (state.Store{Stack: name}).Mutex().TryLock(); lock != nil {
			lock.Close()
			idle = append(idle, name)
		} else {
			busy = append(busy, name)
		}
	}
	return append(idle, busy...)
}

// recoverAll passes over a stack whose lock is held, since its run is still alive.
func (s *session) recoverAll(ctx context.Context) error {
	var errs []error
	for _, name := range state.Host.Stacks() {
		var err error
		if s.stackLock, err = (state.Store{Stack: name}).Mutex().TryLock(); s.stackLock != nil {
			err = s.recover(ctx, name)
			unlock(&s.stackLock)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// recover needs the stack's lock.
func (s *session) recover(ctx context.Context, name string) error {
	stack, err := s.open(name)
	if err != nil || !slices.Contains(state.Host.Stacks(), name) {
		return nil //nolint:nilerr // damage is for the commands about that stack to report
	}
	if stack.state.Provisional.Confirmed() && !s.DryRun {
		if err := stack.keep(ctx); err != nil {
			return err
		}
	}
	if !stack.state.Unsettled() && stack.state.Current != 0 || slices.Contains(s.recovered, name) {
		return nil
	}
	s.recovered = append(s.recovered, name)
	what := "an interrupted change to " + name
	if stack.state.Provisional.Expired() {
		what = unconfirmedChange(name)
	}
	if s.DryRun {
		s.note("A real run would first undo %s.", what)
		return nil
	}
	s.Progress("undoing " + what)
	s.result.Changed = true
	if err := stack.settle(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	s.note("Undid %s.", what)
	return nil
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
		stack, err := s.choose(ctx, name)
		if err != nil {
			return err
		}
		t, err := stack.current()
		if err != nil {
			return err
		}
		t.deploy = t.release != nil || stack.state.Deploying
		if err := stack.followContainers(ctx, t, false); err != nil {
			return err
		}
		return stack.converge(ctx, t)
	})
}

// collect drops the objects, images and files that no kept generation needs.
func (s *stack) collect(ctx context.Context, previous state.State, t target) {
	keep := []state.Digest{s.state.Found}
	var releases []*release.Release
	var found []docker.Container // what a generation with no release would bring back
	for _, generation := range s.state.Reachable() {
		if !slices.Contains(keep, generation.Release) && generation.Release != "" {
			if kept, _ := release.Load(s.store, generation.Release); kept != nil {
				keep, releases = append(keep, kept.Model), append(releases, kept)
			}
		}
		if generation.Release == "" && found == nil {
			snapshot, _ := s.store.Get[docker.Snapshot](s.state.Found)
			found = snapshot.Project().Containers
		}
		keep = append(keep, generation.Policy, generation.Inputs, generation.Release)
	}
	s.store.Prune(keep)
	if !t.deploy || !previous.Deploying {
		return
	}
	release.PruneConfigs(s.store, t.release)
	if err := s.host().KeepImages(ctx, t.release, releases, found); err != nil {
		s.report(finding.Finding{
			Rule: "images-unkept", Severity: finding.Warning, Message: fmt.Sprintf("the images of earlier generations could not all be kept or released: %v", err),
			Fix: "The next release tries again. Until then, do not prune images.",
		})
	}
}
