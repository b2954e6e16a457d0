package plan

import (
	"cmp"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// recordsAreFinal reports whether a commit would have nothing to add.
func (p *planner) recordsAreFinal() bool {
	stored := p.stored
	return state.Same(p.desired.Ledger, stored.State.Ledger) && stored.State.Pending == nil && stored.Trial == nil && !stored.Expired && !stored.Confirmed &&
		!slices.ContainsFunc(stored.Closings, p.absorbed) && (p.desired.Containers == Leave || !stored.State.Deploying)
}

func (p *planner) restoreObjects() steps {
	if !p.seen.ObjectsMissing || !state.Same(p.desired.Ledger, p.stored.State.Ledger) {
		return nil
	}
	return steps{{Action: StoreObjects{p.desired.Objects}}}
}

func (p *planner) setDamageAside() steps {
	if p.desired.DamagedState == nil {
		return nil
	}
	return steps{{Action: KeepCopy{Of: "the damaged history", Name: p.desired.Stack + "-state.json", Content: p.desired.DamagedState}, Quiet: true}}
}

// unfinished returns the stored state with an expired change turned into an interrupted one.
func (p *planner) unfinished() state.State {
	stored := p.stored.State
	pending := state.Pending{Dirs: p.dirsToUndo()}
	if p.desired.Verdict != Kept {
		pending.Attempt = p.stored.Attempt()
	}
	stored.Deploying, stored.Pending = MayBeDeploying(p.stored), &pending
	if p.stored.Expired {
		stored.Ledger, stored.Provisional = p.stored.Settled(), nil
	}
	return stored
}

// MayBeDeploying reports whether the stack's containers may be those of another release than the settled generation's.
func MayBeDeploying(stack state.Snapshot) bool {
	return stack.State.Deploying || stack.Settled().CurrentGeneration().Release != stack.State.CurrentGeneration().Release
}

// dirsToUndo lists what an unconfirmed change and an interrupted run did to directories, oldest first.
func (p *planner) dirsToUndo() []bindmount.Need {
	if p.desired.Verdict == Kept {
		return nil
	}
	var needs []bindmount.Need
	if p.stored.Expired {
		needs = p.stored.State.Provisional.Dirs
	}
	if p.stored.State.Pending != nil {
		needs = slices.Concat(needs, p.stored.State.Pending.Dirs)
	}
	return needs
}

// journal records everything that an undo needs, before the steps that it would undo.
func (p *planner) journal(containers containerWork, inUse policy.Gate, leases []ufw.Rule) steps {
	journal := p.unfinished()
	journal.Ledger, journal.InUse, journal.Found = p.origin(), inUse, containers.found
	journal.Pending.Dirs = slices.Concat(journal.Pending.Dirs, containers.dirs)
	journal.Pending.Attempt = journal.Pending.Attempt.Then(containers.attempt)
	journal.Pending.StartsUnit = slices.ContainsFunc(containers.steps, func(step Step) bool {
		_, starts := step.Action.(StartUnit)
		return starts
	})
	journal.Deploying = journal.Deploying || len(containers.steps) > 0
	journal.UFW = asLeases(ufw.Distinct(slices.Concat(observe.Leases(journal), leases)))
	step := Step{Action: Record{State: journal, Objects: slices.Concat(p.desired.Objects, containers.objects)}, Quiet: true}
	switch {
	case state.Same(journal, p.stored.State) && p.desired.Recovering:
		return nil
	case p.desired.Recovering && p.desired.First == nil && len(containers.steps) == 0:
		// An undo has to work on a full disk, and the records that called for it are still there.
		step.OnFailure = Ignore
	}
	return steps{step}
}

// commit makes the desired generation the current one. Until its first write, recovery returns to the origin.
func (p *planner) commit(containers containerWork, inUse policy.Gate, narrowing steps) steps {
	desired := p.desired
	next := state.State{
		Ledger: desired.Ledger, InUse: inUse, UFW: asLeases(p.leases), Found: containers.found,
		Deploying: MayBeDeploying(p.stored) && desired.Containers == Leave, Pending: p.undecided(),
	}
	provisional, objects := p.provisional(containers)
	next.Provisional = provisional

	var all steps
	if p.startsClockAtCommit(containers, provisional) {
		all = append(all, Step{Action: ArmRevert{*desired.Revert}, Quiet: p.changesPolicy()})
	}
	committed := next
	if len(narrowing) > 0 {
		committed.Pending, committed.UFW = cmp.Or(next.Pending, &state.Pending{}), asLeases(ufw.Distinct(slices.Concat(observe.Leases(p.stored.State), p.leases)))
	}
	record := Record{State: committed, Objects: slices.Concat(desired.Objects, objects), Commit: true}
	all = append(all, Step{Action: record, Quiet: state.Same(desired.Ledger, p.stored.State.Ledger)})
	all = slices.Concat(all, p.endTrial(next), narrowing)
	if len(narrowing) > 0 {
		all.quietly(Record{State: next, Commit: true})
	}
	return slices.Concat(all, p.disarm(provisional), p.collect(containers))
}

// endTrial leaves the committed state as the only record that decides the gate, besides the closings of other runs.
func (p *planner) endTrial(committed state.State) steps {
	var all steps
	if p.records.Trial != nil {
		all.quietly(SetTrial{})
	}
	for _, closing := range p.records.Closings {
		if p.absorbed(closing) {
			all.quietly(ForgetClosing{closing.Name})
		}
	}
	p.records = state.Snapshot{Store: p.stored.Store, State: committed, Policy: p.desired.Policy, Closings: slices.DeleteFunc(slices.Clone(p.records.Closings), p.absorbed)}
	load := p.load()
	for i := range load {
		load[i].Quiet = true
	}
	return append(all, load...)
}

// collect drops the objects, images and files that no kept generation needs.
func (p *planner) collect(containers containerWork) steps {
	all := steps{{Action: Prune{}, Quiet: true}, {Action: Reserve{p.stored.Store}, Quiet: true}}
	if len(containers.steps) == 0 && (p.desired.Containers == Leave || !p.stored.State.Deploying) {
		return all
	}
	all = append(all, Step{Action: KeepImages{}, Quiet: true, OnFailure: Warn})
	if containers.handedBack {
		return all
	}
	all.quietly(PruneMounts{p.desired.Release})
	if p.desired.Release == nil {
		all.quietly(SetLatch{p.desired.Stack, false})
	}
	return all
}
