package plan

import (
	"fmt"
	"maps"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Verdict says what becomes of an attempt.
type Verdict int

const (
	// Undecided leaves it on record, since only Docker can say whether a new image has run.
	Undecided Verdict = iota
	// Undone takes it back.
	Undone
	// Kept leaves what it deployed.
	Kept
)

// undecided returns the work that is still left to recovery once this run has committed, or nil.
func (p *planner) undecided() *state.Pending {
	attempt := p.stored.Attempt()
	if p.desired.Containers != Leave || p.desired.Verdict != Undecided || attempt == nil || len(attempt.New) == 0 {
		return nil
	}
	return &state.Pending{Attempt: attempt}
}

// Undoing returns the desire with the containers taken back from an attempt, which may be nil.
// ranOnData names the services whose new image has run on their data, since no older image may follow it there.
func (d Desired) Undoing(attempt *state.Attempt, ranOnData []string) Desired {
	d.Containers, d.Verdict, d.Aim = Deploy, Undone, release.Aim{Moves: attempt.Reversed()}
	for _, service := range ranOnData {
		delete(d.Aim.Moves, service)
	}
	return d
}

// Keeping returns the desire with the attempt's release as a new generation that is marked failed. The gate still goes back.
func (d Desired) Keeping(attempt *state.Attempt, attempted *release.Release) Desired {
	failed := attempt.Generation
	failed.Policy, failed.Failed, failed.Open = d.Ledger.CurrentGeneration().Policy, true, false
	d.Ledger, d.Release, d.Verdict = d.Ledger.Append(failed), attempted, Kept
	// A service that the run had not reached yet must not stay behind the others.
	d.Aim.Moves = maps.Clone(attempt.Moves)
	maps.DeleteFunc(d.Aim.Moves, func(_ string, move state.Move) bool { return move.From == "" })
	return d
}

// ReleaseFailed says what the choices are once a generation is marked failed.
func ReleaseFailed(stack string, generation int) finding.Finding {
	return rule.ReleaseFailed.Says(
		fmt.Sprintf("generation %d of %s failed or was not confirmed, and stays in place, since a new image has run on its data", generation, stack),
		fmt.Sprintf("See its output with `sudo docker compose -p %s logs`. If it is only slow, wait, and then run `sudo switchgate repair`. "+
			"`sudo switchgate rollback` goes back, but starts the older image on data that the newer one may have changed: restore a backup first.", stack))
}

// noteAttempt has the journal and the new generation say which images the run replaces.
func (p *planner) noteAttempt(target release.Target) *state.Attempt {
	attempt := &state.Attempt{Moves: target.Moves}
	if p.desired.IfFailed == nil {
		return attempt
	}
	attempt.New, attempt.Generation = target.New, *p.desired.IfFailed
	replaced := map[string]string{}
	for _, service := range target.Release.Services {
		id := p.seen.Containers.Value.ImageOf(service.Name)
		if before, had := p.desired.Previous.Service(service.Name); had && id != "" && id != before.Image.ID {
			replaced[service.Name] = id
		}
	}
	if current := p.desired.Ledger.CurrentGeneration(); len(replaced) > 0 && current.Release != p.stored.State.CurrentGeneration().Release {
		current.Replaced, attempt.Generation.Replaced = replaced, replaced
		p.desired.Ledger = p.desired.Ledger.Replace(current)
	}
	return attempt
}

// heal takes the mark off a failed generation, and reports whether it had one. The commit comes only once it is healthy.
func (p *planner) heal() bool {
	current := p.desired.Ledger.CurrentGeneration()
	if !current.Failed {
		return false
	}
	current.Failed = false
	p.desired.Ledger = p.desired.Ledger.Replace(current)
	return true
}
