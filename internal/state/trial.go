package state

import (
	"path/filepath"

	"switchgate/internal/gate/policy"
	"switchgate/internal/system/safefile"
)

// Trial is the gate of a run that has not committed yet. It is under /run, so a boot returns to the stored generation.
type Trial struct {
	Policy policy.Policy `json:"policy"`
	InUse  policy.Gate   `json:"in_use"`
	// Revert, if set, has the deadline that ends the trial even though its run hangs.
	Revert *Provisional `json:"revert,omitempty"`
	// First is set where there is no generation to go back to. Recovery then completes the run instead of undoing it.
	First *FirstGeneration `json:"first,omitempty"`
}

// FirstGeneration is what has to be stored, besides the policy, to make a trial a stack's first generation.
type FirstGeneration struct {
	Ledger Ledger `json:"ledger"`
	Inputs Inputs `json:"inputs"`
}

func (s Store) trialPath() string { return filepath.Join(s.runDir(), "trial.json") }

// SetTrial puts a trial in force for every later load of the gate. With nil it ends the trial.
func (s Store) SetTrial(trial *Trial) error {
	if trial == nil {
		return safefile.Remove(s.trialPath())
	}
	return write(s.trialPath(), seal(trial))
}
