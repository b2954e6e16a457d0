package installer

import (
	"context"
	"errors"
	"slices"

	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/nft"
)

// Recover undoes every interrupted or unconfirmed change, and has the gate cover bridges that were made by hand.
// systemd runs it at boot, at a deadline, after a kill, and when Docker starts or brings up a network.
func Recover(ctx context.Context, options Options) (*Result, error) {
	return inSession(options, func(s *session) error {
		stacks, err := state.Host.Snapshots()
		if err != nil {
			return err
		}
		errs := []error{s.meetDeadlines(ctx, stacks)}
		for _, name := range idleFirst(state.Names(stacks)) {
			errs = append(errs, s.recoverAndFollow(ctx, storeOf(name)))
		}
		s.locks.releaseAll()
		left, err := state.Host.Stacks()
		if err := errors.Join(append(errs, err)...); err != nil || len(left) > 0 || len(observe.LostStacks()) > 0 {
			return err
		}
		return s.removeLeftovers(ctx)
	})
}

// Mend brings the kernel and UFW in line with the records. The guard has it run when one of our UFW rules is lost or has come back.
func Mend(ctx context.Context, options Options) (*Result, error) {
	return inSession(options, func(s *session) error { return s.mend(ctx) })
}

func (s *session) mend(ctx context.Context) error {
	// The kernel's gate needs no lock, so it goes first.
	records, err := s.observer.Records()
	if err != nil {
		return err
	}
	if err := s.apply(ctx, plan.MendGate(records.Gate)); err != nil {
		return err
	}
	s.observer.DropReadAhead()
	host, err := s.observeHost(ctx, nil)
	if err != nil {
		return err
	}
	return s.apply(ctx, plan.Mend(host))
}

// meetDeadlines reverts access without any stack's lock, which a slow run may hold for minutes.
func (s *session) meetDeadlines(ctx context.Context, stacks []state.Snapshot) error {
	overdue := slices.DeleteFunc(slices.Clone(stacks), func(stack state.Snapshot) bool { return !stack.Expired && !stack.TrialOver })
	if len(overdue) == 0 {
		return nil
	}
	errs := []error{s.mend(ctx)}
	s.locks.releaseHost()
	for _, stack := range overdue {
		running, _ := release.Load(stack.Store, stack.Settled().CurrentGeneration().Release) // The stack's own recovery reports damage.
		seen := s.observer.Stack(ctx, stack.State, observe.Interest{Stack: stack.Name()})
		fronts, err := plan.MendFronts(stack, running, seen)
		errs = append(errs, err, s.apply(ctx, fronts))
	}
	return errors.Join(errs...)
}

// idleFirst puts last the stacks that we would have to wait for.
func idleFirst(names []string) []string {
	var idle, busy []string
	for _, name := range names {
		if storeOf(name).Mutex().Busy() {
			busy = append(busy, name)
		} else {
			idle = append(idle, name)
		}
	}
	return append(idle, busy...)
}

func (s *session) recoverAndFollow(ctx context.Context, store state.Store) error {
	if err := s.locks.takeStack(ctx, store); err != nil {
		return err
	}
	stored, err := s.recover(ctx, store)
	if err != nil {
		return err
	}
	return s.follow(ctx, stored, false)
}

// needsRecovery is also true of a stack that has files and no generation, which is an uninstall that did not finish.
func needsRecovery(stack state.Snapshot) bool {
	return stack.Unfinished() || stack.Damage == nil && stack.State.Current == 0 && stack.Store.Exists()
}

// recover finishes what earlier runs have left, and returns the records as they then are. It needs the stack's lock.
func (s *session) recover(ctx context.Context, store state.Store) (state.Snapshot, error) {
	defer s.locks.releaseHost()
	convertErr := s.convert(ctx)
	stored := store.Snapshot()
	var err error
	switch {
	case needsRecovery(stored):
		err = s.undoEarlier(ctx, stored)
	case stored.Confirmed:
		err = s.apply(ctx, plan.Keep(stored))
	default:
		return stored, convertErr
	}
	return store.Snapshot(), errors.Join(convertErr, err)
}

// convert replaces the tables and the guard of a host that has one gate for each stack.
func (s *session) convert(ctx context.Context) error {
	installed, err := state.Host.Stacks()
	if err != nil {
		return err
	}
	if tables, err := s.observer.Kernel.PerStackTables(installed); len(tables) == 0 || s.options.DryRun {
		return err
	}
	defer s.observer.DropReadAhead()
	host, err := s.observeHost(ctx, nil)
	if err != nil || !host.Gate.PerStackTables {
		return err
	}
	s.result.Changed = true
	if err := s.apply(ctx, plan.Convert(host)); err != nil {
		return err
	}
	s.result.note("This host now has one gate for all its stacks, in nft table inet %s.", nft.TableName)
	return nil
}

func (s *session) undoEarlier(ctx context.Context, stored state.Snapshot) error {
	what := "an interrupted change to " + stored.Name()
	if stored.Expired {
		what = "the unconfirmed change to " + stored.Name()
	}
	if s.options.DryRun {
		s.result.note("A real run would first undo %s.", what)
		return nil
	}
	s.options.Progress("undoing " + what)
	s.result.Changed = true
	if err := s.restoreRecorded(context.WithoutCancel(ctx), stored, ""); err != nil {
		return err
	}
	switch now := stored.Store.Snapshot().State.CurrentGeneration(); {
	case now.Failed:
		failure := plan.ReleaseFailed(stored.Name(), now.Number)
		failure.Severity = finding.Warning
		s.result.report(failure)
	case stored.Trial != nil && stored.Trial.First != nil:
		s.result.note("Finished the interrupted first install of %s.", stored.Name())
	case slices.ContainsFunc(stored.Closings, func(closing state.Closing) bool { return closing.Abandoned }):
		s.result.note("Undid %s, apart from the access that it took away.", what)
	default:
		s.result.note("Undid %s.", what)
	}
	return nil
}
