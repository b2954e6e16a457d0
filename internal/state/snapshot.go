package state

import (
	"cmp"
	"fmt"
	"slices"

	"switchgate/internal/gate/policy"
)

// Snapshot is all the records of a stack, as they were read at one time. The gate in the kernel follows from these alone.
type Snapshot struct {
	Store Store
	State State
	// Expired and Confirmed are about State.Provisional.
	Expired, Confirmed bool
	// Policy is that of the settled generation.
	Policy   policy.Policy
	Closings []Closing
	Trial    *Trial
	// TrialOver means that a deadline has passed, so the trial no longer counts.
	TrialOver bool

	// Damage says why the state or the policy cannot be read. Fallback then stands in.
	Damage   error
	Fallback policy.Gate
	// HistoryLost means that it is the state itself that cannot be read.
	HistoryLost bool
	// FallbackDamage is set if the fallback cannot be read either, so that nothing can be loaded for the stack.
	FallbackDamage error
}

// Snapshots reads the records of every stack.
func (r Root) Snapshots() ([]Snapshot, error) {
	names, err := r.Stacks()
	var snapshots []Snapshot
	for _, name := range names {
		snapshots = append(snapshots, Store{Root: r, Stack: name}.Snapshot())
	}
	return snapshots, err
}

// Snapshot reads the stack's records without a lock.
func (s Store) Snapshot() Snapshot {
	// A commit replaces the state, and then removes closings and objects. A read that it cuts through is made again.
	for {
		before := s.Raw()
		snapshot := s.read()
		if slices.Equal(before, s.Raw()) {
			return snapshot
		}
	}
}

func (s Store) read() Snapshot {
	snapshot := Snapshot{Store: s}
	snapshot.State, snapshot.Damage = s.Load()
	snapshot.HistoryLost = snapshot.Damage != nil
	closings, closingsErr := s.closings()
	snapshot.Damage = cmp.Or(snapshot.Damage, closingsErr)

	provisional := snapshot.State.Provisional
	overdue := provisional.Overdue()
	snapshot.Confirmed = s.Confirmed(provisional)
	// Reverting a first install would open its ports to everyone, and so to the peers that a later run has revoked.
	keptByClosing := overdue && provisional.Before.Current == 0 && len(closings) > 0
	snapshot.Expired = overdue && !snapshot.Confirmed && !keptByClosing

	snapshot.Policy.Stack = s.Stack
	if snapshot.Damage == nil {
		snapshot.Policy, snapshot.Damage = s.Policy(snapshot.Settled().CurrentGeneration())
	}
	if snapshot.Damage != nil {
		var err error
		if snapshot.Fallback, err = s.fallback(); err != nil {
			snapshot.FallbackDamage = fmt.Errorf("%w, and so is its closed fallback", snapshot.Damage)
		}
	}
	if closingsErr == nil {
		snapshot.Trial, _ = unseal[*Trial](s.trialPath()) // With no trial, the stored generation counts.
	}
	snapshot.TrialOver = snapshot.Trial != nil && (snapshot.Expired || snapshot.Trial.Revert.Overdue())
	for _, closing := range closings {
		if closing.damaged {
			// Nobody knows what it revoked, so it revokes everything.
			closing.Revocation = policy.Revoked(snapshot.Policy, policy.Policy{})
		}
		snapshot.Closings = append(snapshot.Closings, closing)
	}
	return snapshot
}

// Name is the stack's name.
func (s Snapshot) Name() string { return s.Store.Stack }

// Settled returns the ledger that the host must converge on.
func (s Snapshot) Settled() Ledger {
	if s.Expired {
		return s.State.Provisional.Before
	}
	return s.State.Ledger
}

// AwaitsConfirmation reports whether the current generation will revert unless it is confirmed.
func (s Snapshot) AwaitsConfirmation() bool {
	return s.State.Provisional != nil && !s.Expired && !s.Confirmed
}

// Unfinished reports whether there is work for recovery, unless a run is still at it.
func (s Snapshot) Unfinished() bool {
	if s.Damage != nil {
		return s.Trial != nil // The rest waits until someone replaces what is damaged.
	}
	return s.State.Pending != nil || s.Expired || s.Trial != nil || slices.ContainsFunc(s.Closings, func(c Closing) bool { return c.Abandoned })
}

// Closing returns the closing of that name, if the stack has it.
func (s Snapshot) Closing(name string) (Closing, bool) {
	if i := slices.IndexFunc(s.Closings, func(closing Closing) bool { return closing.Name == name }); i >= 0 {
		return s.Closings[i], true
	}
	return Closing{}, false
}

// OnTrial reports whether the trial stands in for the settled generation.
func (s Snapshot) OnTrial() bool { return s.Trial != nil && !s.TrialOver }

// InForce returns the policy that decides now: the trial's or else the settled generation's, less every closing.
func (s Snapshot) InForce() policy.Policy {
	inForce := s.Policy
	if s.OnTrial() {
		inForce = s.Trial.Policy
	}
	for _, closing := range s.Closings {
		inForce = inForce.Without(closing.Revocation)
	}
	return inForce
}

// Gate returns what the kernel must enforce for the stack now.
func (s Snapshot) Gate() policy.Gate {
	switch {
	case s.OnTrial():
		return s.InForce().Gate().Covering(s.Trial.InUse)
	case s.Damage != nil:
		return s.Fallback
	case s.Expired && s.Settled().Current == 0 && s.State.CurrentGeneration().Release == "" && !s.State.Deploying:
		// An unconfirmed first install that has started nothing leaves the ports as it found them.
		return policy.Gate{Stack: s.Name()}
	}
	return s.InForce().Gate().Covering(s.State.InUse)
}

// Gates returns the gate of each stack.
func Gates(snapshots []Snapshot) []policy.Gate {
	var gates []policy.Gate
	for _, snapshot := range snapshots {
		gates = append(gates, snapshot.Gate())
	}
	return gates
}

// Names returns the name of each stack.
func Names(snapshots []Snapshot) []string {
	var names []string
	for _, snapshot := range snapshots {
		names = append(names, snapshot.Name())
	}
	return names
}
