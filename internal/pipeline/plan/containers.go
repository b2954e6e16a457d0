package plan

import (
	"cmp"
	"path/filepath"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/templates"
)

// containerWork is the steps about a stack's containers, and what the gate and the journal must know before they run.
type containerWork struct {
	steps steps
	// uses is the ports and bridges that the containers have afterwards. It is nil if they are left alone.
	uses    *policy.Gate
	dirs    []bindmount.Need
	found   state.Digest
	objects [][]byte
	attempt *state.Attempt
	// handedBack means that containers which no unit starts will still mount files of ours.
	handedBack bool
}

// inUse returns what the gate must cover while the steps run, and after them.
func (w containerWork) inUse(desired Desired) (during, after policy.Gate) {
	switch {
	case w.uses == nil:
		return desired.InUse, desired.InUse
	case len(w.steps) == 0:
		return *w.uses, *w.uses
	}
	return w.uses.Covering(desired.InUse).Closed(), *w.uses
}

func (p *planner) containers() (containerWork, error) {
	work := containerWork{found: p.stored.State.Found}
	switch {
	case p.desired.Containers == Leave:
		return work, nil
	case p.seen.Containers.Err != nil:
		return work, p.seen.Containers.Err
	case p.desired.Containers == TakeDown:
		return p.takeDown(work)
	case p.desired.Containers == HandBack:
		return p.handBack(work)
	case p.desired.Containers == LeaveFailed:
		work.uses, work.steps = new(p.desired.Release.Uses.Covering(p.desired.InUse).Closed()), p.installStackUnit(true)
		return work, nil
	case p.desired.Release == nil:
		return p.withdraw(work)
	}
	return p.deploy(work)
}

func (p *planner) deploy(work containerWork) (containerWork, error) {
	desired, seen := p.desired, p.seen.Containers.Value
	r, target := desired.Release, desired.Release.Target(desired.Aim, seen.Live)
	preparation, needs, refusals := p.prepare()
	refusals = slices.Concat(refusals, p.seen.MovedSources)
	// An install or a rollback is whole or not at all. Anything else starts what it can.
	if desired.Aim.ByHand == release.ReplaceAll {
		refusals = slices.Concat(target.Refusals, refusals)
	}
	if err := cmp.Or(p.seen.UnitActive.Err, refuse(refusals)); err != nil {
		return work, err
	}
	p.report(slices.Concat(target.Refusals, target.Warnings)...)
	p.drift = target.Drift
	work.uses, work.dirs = new(desired.covering(r.Uses, target.LeftByHand(seen.Project))), needs
	if !p.stored.State.MayHaveContainers() {
		work.setFound(seen.Project)
	}
	if !desired.Recovering {
		work.attempt = p.noteAttempt(target)
	}
	healing := !desired.Recovering && len(target.Refusals) == 0 && p.heal()

	newRelease := desired.Ledger.CurrentGeneration().Release != p.stored.State.CurrentGeneration().Release
	// A service that exited 0 looks finished, but under a stopped unit it was only stopped.
	starting := !target.Gap.Empty() || !p.seen.UnitActive.Value && len(target.Refusals) == 0 || newRelease && len(target.Gap.Rerun) > 0
	failed, onFailure := desired.Ledger.CurrentGeneration().Failed, Stop
	if desired.Recovering && failed {
		onFailure = Report // It is known to be unwell, and has to get its unit all the same.
	}
	work.steps = preparation
	if starting {
		work.steps = slices.Concat(steps{{Action: AwaitAddresses{r}, Quiet: true}}, preparation, steps{{Action: DeployRelease{target}, OnFailure: onFailure}})
	}
	work.steps = append(work.steps, p.installStackUnit(len(target.Refusals) == 0)...)
	switch {
	case desired.Recovering && failed:
	case desired.Recovering:
		// There is nothing further back to go to.
		work.steps = append(work.steps, Step{Action: AwaitHealthy{target}, OnFailure: Report})
	case starting || newRelease || healing:
		work.steps.add(AwaitHealthy{target})
	}
	return work, nil
}

func (w *containerWork) setFound(project docker.Project) {
	snapshot := state.Encode(project.Snapshot())
	w.objects, w.found = [][]byte{snapshot}, state.DigestOf(snapshot)
}

// installStackUnit leaves it to the unit to go on trying, unless every service is taken care of.
func (p *planner) installStackUnit(whole bool) steps {
	all := slices.Concat(p.writeFiles(p.seen.Files, templates.StackFiles(p.desired.Stack)), p.removeHandedBackFile())
	if len(all) > 0 || p.desired.Recovering {
		all.quietly(ReloadSystemd{})
	}
	switch unit := templates.StackUnit(p.desired.Stack); {
	case p.seen.UnitActive.Value:
	case whole:
		all.add(StartUnit{unit})
	default:
		all.quietly(TriggerUnit{unit})
	}
	return all
}

func refuse(findings finding.List) error {
	if len(findings) == 0 {
		return nil
	}
	return finding.Refusal(findings)
}

// prepare returns the steps for what the release mounts. Only an install makes anything that is not there.
func (p *planner) prepare() (all steps, needs []bindmount.Need, refusals finding.List) {
	installing, missing := p.desired.Aim.Installing, p.seen.Containers.Value.Missing
	// The owners that an interrupted run changed go back first, and then what was observed of them no longer holds.
	all = p.undoDirs()
	for _, dir := range p.seen.Dirs {
		switch {
		case !installing && missing[dir.Path] != nil:
		case p.desired.Recovering:
			all.quietly(PrepareDir{Dir: dir.Dir})
		case dir.Findings.Blocks():
			refusals = append(refusals, dir.Findings...)
		case dir.Need.Any():
			all.add(PrepareDir{dir.Dir, dir.Need})
			needs = append(needs, dir.Need)
		}
	}
	for _, path := range p.desired.NewBinds {
		if !slices.ContainsFunc(needs, func(need bindmount.Need) bool { return need.Path == filepath.Clean(path) }) {
			all.add(CreateBind{path})
		}
	}
	for _, c := range p.desired.Release.Copies {
		if installing && missing[c.Path(p.stored.Store)] != nil {
			all.add(StoreCopy{c})
		}
	}
	return all, needs, refusals
}

func (p *planner) undoDirs() steps {
	var all steps
	for _, need := range slices.Backward(p.dirsToUndo()) {
		if p.desired.Recovering {
			all.quietly(UndoDir{need})
		}
	}
	return all
}
