package plan

import (
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/state"
	"switchgate/templates"
)

// remove takes the stack off the host. Its containers stop first, and its gate goes last.
func (p *planner) remove(containers containerWork) (steps, error) {
	if p.host.UFW.Err != nil {
		return nil, p.host.UFW.Err
	}
	// A stack that was never stored must be removable from a host that cannot store anything.
	storing := Stop
	if p.stored.State.Current == 0 && !p.stored.State.Deploying {
		storing = Ignore
	}
	all := append(steps{{Action: ReleaseReserve{}, Quiet: true}}, p.setDamageAside()...)
	if len(containers.steps) > 0 {
		all = slices.Concat(all, p.journal(containers, p.desired.InUse, nil).failing(storing), p.syncWatcher(false), containers.steps)
	} else {
		all = slices.Concat(all, p.syncWatcher(false), p.removeUnitIfThere())
	}
	if p.desired.Containers != Leave {
		all = append(all, Step{Action: KeepImages{Leaving: true}, Quiet: true, OnFailure: Warn})
	}
	keepMounts := containers.handedBack || p.desired.Containers == Leave && p.isHandedBack()
	if !keepMounts {
		all.quietly(SetLatch{p.desired.Stack, false})
	}

	// From this write on, recovery finishes the removal instead of undoing it.
	leaving := state.State{Pending: &state.Pending{}, UFW: p.stored.State.UFW}
	all = append(all, Step{Action: Record{State: leaving}, Quiet: true, OnFailure: storing})
	all.quietly(SetTrial{})
	all = slices.Concat(all, p.disarm(nil), p.ufwRules(policy.Gate{}))

	last := len(p.host.Others(p.desired.Stack)) == 0
	if p.host.Gate.Held.Exists && !p.host.Gate.GuardRunning && !last {
		all = append(all, Step{Action: StartGuard{}, OnFailure: Report}) // Only the guard can change the held table.
	}
	all.add(LoadGate{})
	all = append(all, p.judgeBridges(policy.Gate{})...)

	forget := steps{{Action: DeleteState{p.stored.Store.Dir(), keepMounts}}}
	if !last {
		return append(all, forget...), nil
	}
	return append(all, p.removeShared(forget)...), nil
}

func (p *planner) removeUnitIfThere() steps {
	if !p.seen.Files.Any(templates.StackFiles(p.desired.Stack)) {
		return nil
	}
	return p.removeUnit(p.desired.Stack, p.seen.Files)
}

// removeShared removes what all stacks share, around the step that forgets the last one.
// The recovery unit outlasts that, so that a boot can finish the job.
func (p *planner) removeShared(forget steps) steps {
	forget.quietly(TidyState{})
	if !p.host.Programs.Installed && !p.host.Files.Any(sharedFiles()) {
		return forget
	}
	before := steps{{Action: StopUnit{templates.GateUnit}, Quiet: !p.host.Gate.GuardRunning}}
	if p.host.Gate.Held.Exists && !p.host.Gate.GuardRunning {
		before.add(ReleaseSocket{})
	}
	gateFiles, gateGone := p.removeFiles(p.host.Files, templates.GateFiles())
	before = append(before, gateFiles...)
	before.quietly(ReloadSystemd{}) // Otherwise Docker's next start would look for a program that is gone.

	after, recoverGone := p.removeFiles(p.host.Files, templates.RecoverFiles())
	if gateGone && recoverGone {
		after.add(RemovePrograms{})
		after.quietly(ReloadSystemd{})
	} else {
		p.note("%s stays, since a file that was left may run it.", templates.Program)
	}
	return slices.Concat(unlessOthers(before), forget, unlessOthers(after))
}

// unlessOthers is needed because another stack may be installed while this one's containers stop.
func unlessOthers(all steps) steps {
	for i := range all {
		all[i].UnlessOthers = true
	}
	return all
}

// Leftovers returns the steps that finish an uninstall that was killed in its last moments, or that left an edited file.
func Leftovers(host observe.Host, units []observe.StrayUnit, force bool) Plan {
	p := newPlanner(Desired{Force: force}, host, observe.Stack{})
	var all steps
	for _, unit := range units {
		if !unit.Enabled {
			all = append(all, p.removeUnit(unit.Stack, unit.Files)...)
		}
	}
	if len(host.Stacks) == 0 {
		all = append(all, p.removeShared(nil)...)
	}
	return p.result(all)
}
