package plan

import (
	"slices"

	"switchgate/internal/state"
)

// provisional returns what the committed state reverts to unless it is confirmed, or nil, and the objects that this names.
// A change on top of a provisional one shares its fate, apart from the access that it takes away.
func (p *planner) provisional(containers containerWork) (*state.Provisional, [][]byte) {
	desired, waiting := p.desired, p.stored.State.Provisional
	if p.stored.Expired || p.stored.Confirmed {
		waiting = nil
	}
	next, before := state.Provisional{Before: p.origin()}, p.stored.Policy
	changes := !state.Same(desired.Ledger, p.origin())
	switch {
	case waiting != nil:
		next, before = *waiting, p.seen.RevertPolicy
	case desired.Revert == nil || !changes:
		return nil, nil
	}
	if desired.Revert != nil && changes {
		next.Timer = desired.Revert.Timer
	}
	next.Dirs, next.Attempt = slices.Concat(next.Dirs, containers.dirs), next.Attempt.Then(containers.attempt)
	if desired.Verdict == Kept {
		next.Attempt = next.Attempt.Then(p.stored.Attempt())
	}

	var objects [][]byte
	closings := slices.DeleteFunc(slices.Clone(p.records.Closings), func(closing state.Closing) bool { return !p.absorbed(closing) })
	if len(closings) > 0 && next.Before.Current == 0 && waiting != nil {
		p.note("The first install of %s is kept without a confirmation, since reverting it would open the access that this run took away.", desired.Stack)
		return nil, nil
	}
	if ledger, narrowed, changed := narrow(next.Before, before, closings, desired.Time); changed {
		next.Before, objects = ledger, [][]byte{state.Encode(narrowed)}
	}
	if state.Same(desired.Ledger.CurrentGeneration(), next.Before.CurrentGeneration()) {
		return nil, nil // The change was rolled back by hand.
	}
	return &next, objects
}

// startsClockAtCommit gives a run that starts containers its whole time to confirm after they are up.
func (p *planner) startsClockAtCommit(containers containerWork, provisional *state.Provisional) bool {
	revert := p.desired.Revert
	return revert != nil && provisional != nil && provisional.Timer == revert.Timer && (len(containers.steps) > 0 || !p.changesPolicy())
}

// disarm is only tidiness: a timer that fires with nothing expired does nothing.
func (p *planner) disarm(next *state.Provisional) steps {
	old := p.stored.State.Provisional
	if old == nil || next != nil && next.Timer == old.Timer {
		return nil
	}
	return steps{{Action: DisarmRevert{old.Timer}, Quiet: true, OnFailure: Ignore}}
}

// Keep returns the steps that make a confirmed change final.
func Keep(stack state.Snapshot) Plan {
	final := stack.State
	final.Provisional = nil
	return Plan{Stack: stack.Name(), Steps: steps{
		{Action: Record{State: final, Commit: true}, Quiet: true},
		{Action: DisarmRevert{stack.State.Provisional.Timer}, Quiet: true, OnFailure: Ignore},
	}}
}

// Confirm returns the step that stops the clock of the stack's provisional change. It needs no lock.
func Confirm(stack state.Snapshot) Plan {
	return Plan{Stack: stack.Name(), Steps: steps{{Action: StoreConfirmation{*stack.State.Provisional}, Quiet: true}}}
}

// Disarm returns the step that stops the timer of a run that has failed, unless the stack's state depends on it.
func Disarm(stack state.Snapshot, timer string) Plan {
	if waiting := stack.State.Provisional; timer == "" || waiting != nil && waiting.Timer == timer {
		return Plan{}
	}
	return Plan{Stack: stack.Name(), Steps: steps{{Action: DisarmRevert{timer}, Quiet: true, OnFailure: Ignore}}}
}

// Expire returns the step that ends the time to confirm the stack's provisional change.
func Expire(stack state.Snapshot) Plan {
	expired, change := stack.State, *stack.State.Provisional
	change.Boot = "" // A change of another boot is overdue.
	expired.Provisional = &change
	return Plan{Stack: stack.Name(), Steps: steps{{Action: Record{State: expired}, Quiet: true}}}
}
