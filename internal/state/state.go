// Package state stores a stack's generations, and the journal that lets any later run finish or undo an earlier one.
package state

import (
	"net/netip"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release/bindmount"
)

// Kept is how many generations a stack keeps.
const Kept = 10

// State is a stack's history, and what an unfinished run may have touched. Replacing it is the commit point of every command.
type State struct {
	Ledger
	// Pending is set while a run changes the host. Recovery converges on the Ledger, and then clears it.
	Pending *Pending `json:"pending,omitempty"`
	// Deploying is set while the containers may be those of another release than the current one.
	Deploying   bool         `json:"deploying,omitempty"`
	Provisional *Provisional `json:"provisional,omitempty"`
	// InUse is every port and bridge that the stack's containers may have. The gate covers them all.
	InUse policy.Gate `json:"in_use"`
	UFW   []Lease     `json:"ufw,omitempty"`
	// Found is the containers that ran before the first release, which going back before it restores.
	Found Digest `json:"found,omitempty"`
}

// Ledger is a stack's history. With no Current, the stack is not installed.
type Ledger struct {
	Generations []Generation `json:"generations,omitempty"` // oldest first
	Current     int          `json:"current"`
}

// Generation is a gate and a release.
type Generation struct {
	Number  int       `json:"number"`
	Parent  int       `json:"parent,omitempty"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Policy  Digest    `json:"policy"`
	Release Digest    `json:"release,omitempty"`
	Inputs  Digest    `json:"inputs"`
	// Open means that install-web-gate made it, and no install-systemd has completed it yet.
	Open bool `json:"open,omitempty"`
	// Failed means that its release did not become healthy, and stayed because a new image had run on data.
	Failed bool `json:"failed,omitempty"`
	// Replaced has, by service, each image that something else had put in the place of the parent's. A rollback returns to that.
	Replaced map[string]string `json:"replaced,omitempty"`
	Changes  []string          `json:"changes,omitempty"`
	Keys     []string          `json:"keys,omitempty"` // the env keys whose values differ from the parent's
}

// Pending is what an unfinished run has to undo besides converging.
type Pending struct {
	Dirs    []bindmount.Need `json:"dirs,omitempty"`
	Attempt *Attempt         `json:"attempt,omitempty"`
	// StartsUnit means that the run waits for the stack's unit to start, so the unit must not wait for the run.
	StartsUnit bool `json:"starts_unit,omitempty"`
}

// Lease is a UFW rule that we may have written. With Out it is a route rule.
type Lease struct {
	In       string           `json:"in,omitempty"`
	Out      string           `json:"out,omitempty"`
	Protocol policy.Protocol  `json:"protocol"`
	From     netip.Prefix     `json:"from"`
	To       netip.Prefix     `json:"to"`
	Ports    policy.PortRange `json:"ports"`
}

// Find returns a generation by number.
func (l Ledger) Find(number int) (Generation, bool) {
	for _, generation := range l.Generations {
		if generation.Number == number {
			return generation, true
		}
	}
	return Generation{}, false
}

// CurrentGeneration is the zero value if there is none.
func (l Ledger) CurrentGeneration() Generation {
	generation, _ := l.Find(l.Current)
	return generation
}

// Append returns the ledger with generation as a new, current child of the current one.
func (l Ledger) Append(generation Generation) Ledger {
	generation.Number, generation.Parent = 1, l.Current
	if len(l.Generations) > 0 {
		generation.Number = l.Generations[len(l.Generations)-1].Number + 1
	}
	kept := append(slices.Clone(l.Generations), generation)
	if len(kept) > Kept {
		// After a long rollback the parent is the oldest, and is the one that the next rollback needs.
		oldest := slices.IndexFunc(kept, func(g Generation) bool { return g.Number != generation.Parent })
		kept = slices.Delete(kept, oldest, oldest+1)
	}
	return Ledger{Generations: kept, Current: generation.Number}
}

// Replace returns the ledger with generation in place of the one that has its number.
func (l Ledger) Replace(generation Generation) Ledger {
	l.Generations = slices.Clone(l.Generations)
	for i := range l.Generations {
		if l.Generations[i].Number == generation.Number {
			l.Generations[i] = generation
		}
	}
	return l
}

// Reachable lists every generation that the stack may still come to.
func (s State) Reachable() []Generation {
	generations := s.Generations
	if s.Provisional != nil {
		generations = slices.Concat(generations, s.Provisional.Before.Generations)
	}
	if s.Pending != nil && s.Pending.Attempt != nil && s.Pending.Attempt.Generation.Release != "" {
		generations = append(slices.Clone(generations), s.Pending.Attempt.Generation)
	}
	return generations
}

// MayHaveContainers reports whether the stack has a release, or a run has begun to deploy one.
func (s State) MayHaveContainers() bool { return s.CurrentGeneration().Release != "" || s.Deploying }

// DescendsFrom reports whether the current generation is that one, or was built on it.
func (l Ledger) DescendsFrom(number int) bool {
	generation := l.CurrentGeneration()
	for generation.Number > number {
		generation, _ = l.Find(generation.Parent)
	}
	return generation.Number == number
}
