package plan

import (
	"fmt"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
	"switchgate/nft"
	"switchgate/ufw"
)

// Close records a closing and loads the gate. It needs no lock, and nothing but the kernel.
type Close struct{ Closing state.Closing }

func (Close) String() string { return "take the revoked access out of nft table inet " + nft.TableName }

// KeepClosing writes a closing to the disk, so that it outlasts a boot.
type KeepClosing struct{ Closing state.Closing }

func (KeepClosing) String() string { return "store the revocation" }

// ForgetClosing removes a closing that the stored generation has made needless.
type ForgetClosing struct{ Name string }

func (ForgetClosing) String() string { return "forget a revocation that the generation records" }

// SetTrial has later loads use a gate that is not committed yet. With nil they use the stored one again.
type SetTrial struct{ Trial *state.Trial }

func (a SetTrial) String() string {
	if a.Trial == nil {
		return "end the trial of the new gate"
	}
	return "put the new gate on trial"
}

// LoadGate makes the kernel's gate the one that the records of all stacks stand for, and reads it back.
type LoadGate struct{}

func (LoadGate) String() string { return "load nft table inet " + nft.TableName }

// SaveFallback stores the gate that is loaded if the state is ever damaged.
type SaveFallback struct{ Gate policy.Gate }

func (SaveFallback) String() string {
	return "update the gate's fallback in /etc/switchgate"
}

// SyncUFW makes a stack's UFW rules the wanted ones. Changes is what that takes, going by Filter.
type SyncUFW struct {
	Request ufw.Request
	Filter  ufw.Filter
	Changes ufw.Plan
}

func (a SyncUFW) String() string {
	const shown = 6
	added, removed := a.Changes.Add, a.Changes.Remove
	if count := len(added) + len(removed); count > shown || count == 0 {
		return fmt.Sprintf("add %d and delete %d UFW rules", len(added), len(removed)+len(a.Changes.Overridden))
	}
	var lines []string
	for _, rule := range removed {
		lines = append(lines, "delete UFW rule: "+rule.String())
	}
	for _, rule := range added {
		lines = append(lines, "add UFW rule: "+rule.String())
	}
	return strings.Join(lines, "\n")
}

// JudgeBridges sends the traffic for the bridges of all stacks, and no others, through UFW. Bridges is this stack's.
type JudgeBridges struct{ Bridges []ufw.Bridge }

func (a JudgeBridges) String() string {
	if len(a.Bridges) == 0 {
		return "stop sending the stack's traffic through UFW's route rules"
	}
	var names []string
	for _, bridge := range a.Bridges {
		names = append(names, bridge.Name)
	}
	return "send traffic for " + strings.Join(names, ", ") + " through UFW's route rules"
}

// Record replaces the stack's state, after storing the objects that it names.
type Record struct {
	State   state.State
	Objects [][]byte
	// Commit marks the write that makes the desired generation the current one.
	Commit bool
}

func (a Record) String() string {
	if a.Commit {
		return fmt.Sprintf("record generation %d as current", a.State.Current)
	}
	return "record that a change has begun"
}

// StoreObjects writes records again that are missing or damaged.
type StoreObjects struct{ Objects [][]byte }

func (StoreObjects) String() string { return "store the damaged records of the generation again" }

// Reserve sets disk space aside for a stack's next closing.
type Reserve struct{ Store state.Store }

func (Reserve) String() string { return "set disk space aside for a revocation" }

// ReleaseReserve frees that space.
type ReleaseReserve struct{}

func (ReleaseReserve) String() string { return "free the reserved disk space" }

// Prune deletes the objects that no kept generation needs.
type Prune struct{}

func (Prune) String() string { return "delete the records that no generation needs" }

// DeleteState removes the stack's records. With KeepMounts, the files that its containers mount stay.
type DeleteState struct {
	Dir        string
	KeepMounts bool
}

func (a DeleteState) String() string {
	if a.KeepMounts {
		return "delete the records in " + a.Dir
	}
	return "delete " + a.Dir
}

// TidyState removes the state directories that no stack needs any more.
type TidyState struct{}

func (TidyState) String() string { return "remove the empty state directories" }

// ArmRevert starts the time to confirm. Later steps that name its timer get its deadline.
type ArmRevert struct{ Revert }

func (a ArmRevert) String() string {
	return fmt.Sprintf("start a timer that reverts the change in %s", a.Within)
}

// DisarmRevert stops a timer that is no longer needed, and forgets its confirmation.
type DisarmRevert struct{ Timer string }

func (a DisarmRevert) String() string { return "stop " + a.Timer }

// StoreConfirmation records that a provisional change is to be kept.
type StoreConfirmation struct{ Change state.Provisional }

func (StoreConfirmation) String() string { return "record the confirmation" }
