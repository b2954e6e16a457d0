package plan

import (
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Desired is what a stack should come to. Install, rollback, repair, uninstall and recovery differ only in this.
type Desired struct {
	Stack string
	// Ledger is the history to store. With no current generation, the stack leaves the host.
	Ledger  state.Ledger
	Policy  policy.Policy
	Release *release.Release // It is nil for a generation that has only a gate.
	// InUse is the ports and bridges that the stack's containers have before the run.
	InUse policy.Gate
	// Objects is the records that the ledger names, and that may not be stored yet.
	Objects    [][]byte
	Containers Containers
	// Aim says how far Deploy may go.
	Aim release.Aim
	// IfFailed, if set, is the generation that stays when the run fails after a new image has run on data.
	IfFailed *state.Generation
	// Previous is the release that an install replaces, and NewBinds the sources that it has to make.
	Previous *release.Release
	NewBinds []string

	// Closing is the record under which this run takes access away. The planner fills in what it revokes.
	// Without one, the run must not take away anything that is still in force.
	Closing *state.Closing
	// Absorbs names the closings of other runs that the commit makes needless.
	Absorbs []string
	// First is set if there is no generation to go back to, so that a failure leaves the new one.
	First *state.FirstGeneration
	// Origin, if set, replaces a history that is lost. It is where a failure or a revert ends.
	Origin *state.Ledger
	// DamagedState, if set, is the state file that the run replaces. A copy of it is kept.
	DamagedState []byte
	// Revert, if set, makes the change provisional.
	Revert *Revert
	// OnUnconfirmed means that Ledger includes an earlier change that was still waiting for its confirmation.
	OnUnconfirmed bool

	// Force replaces files and UFW rules that someone has changed.
	Force bool
	// Recovering means that a step of an earlier run may be half done, in a way that cannot be observed.
	Recovering bool
	// Verdict is what recovery has decided about an earlier run's attempt.
	Verdict Verdict
	// Time is when the run began, for a generation that the planner has to add.
	Time time.Time
}

// Containers says what a run does about the stack's containers.
type Containers int

const (
	// Leave does not ask Docker at all.
	Leave Containers = iota
	// Deploy runs the release. With none, it brings back the containers that were there before the first.
	Deploy
	// TakeDown leaves none running.
	TakeDown
	// HandBack leaves them running, with no unit.
	HandBack
	// LeaveFailed leaves a release that has failed as it stands, and only gives it its unit.
	LeaveFailed
)

// Revert is the timer that undoes a change unless it is confirmed.
type Revert struct {
	Timer  string
	Within time.Duration
}

// Interest returns what has to be observed of the stack for a plan.
func (d Desired) Interest() observe.Interest {
	return observe.Interest{
		Stack: d.Stack, Release: d.Release, Objects: d.Objects, Aim: d.Aim,
		Containers: d.Containers != Leave, Leaving: d.Containers == TakeDown || d.Containers == HandBack,
	}
}

// AsRecorded returns the desire for no change but what the records already call for: an expired change is reverted,
// and each abandoned closing becomes part of a generation. So does the closing that is named own.
// The caller adds the generation's release, and says what to do about the containers.
func AsRecorded(stack state.Snapshot, own string, now time.Time) Desired {
	desired := Desired{Stack: stack.Name(), Ledger: stack.Settled(), Policy: stack.Policy, InUse: stack.State.InUse, Time: now}
	desired.OnUnconfirmed = stack.AwaitsConfirmation()
	if stack.Trial != nil && stack.Trial.First != nil {
		desired.First, desired.Ledger, desired.Policy, desired.InUse = stack.Trial.First, stack.Trial.First.Ledger, stack.Trial.Policy, stack.Trial.InUse
		desired.Objects = [][]byte{state.Encode(desired.Policy), state.Encode(desired.First.Inputs)}
	}
	closings := slices.DeleteFunc(slices.Clone(stack.Closings), func(c state.Closing) bool { return !c.Abandoned && c.Name != own })
	for _, closing := range closings {
		desired.Absorbs = append(desired.Absorbs, closing.Name)
	}
	if ledger, narrowed, changed := narrow(desired.Ledger, desired.Policy, closings, now); changed {
		desired.Ledger, desired.Policy, desired.First = ledger, narrowed, nil
		desired.Objects = append(desired.Objects, state.Encode(narrowed))
	}
	return desired
}

// narrow adds a generation that admits what the current one does, less the closings. current is that generation's policy.
func narrow(ledger state.Ledger, current policy.Policy, closings []state.Closing, now time.Time) (_ state.Ledger, narrowed policy.Policy, changed bool) {
	generation, narrowed := ledger.CurrentGeneration(), current
	for _, closing := range closings {
		narrowed, generation.User = narrowed.Without(closing.Revocation), closing.User
	}
	if ledger.Current == 0 || len(closings) == 0 || state.Same(narrowed, current) {
		return ledger, current, false
	}
	generation.Time, generation.Policy, generation.Keys, generation.Replaced = now, state.DigestOf(state.Encode(narrowed)), nil, nil
	generation.Open, generation.Changes = false, policy.Changes(current.Gate(), narrowed.Gate())
	return ledger.Append(generation), narrowed, true
}
