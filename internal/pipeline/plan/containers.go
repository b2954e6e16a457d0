package plan

import (
	"cmp"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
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
	case p.desired.Release == nil:
		return p.withdraw(work)
	}
	return p.deploy(work)
}

func (p *planner) deploy(work containerWork) (containerWork, error) {
	r, seen, recovering := p.desired.Release, p.seen.Containers.Value, p.desired.Recovering
	dirSteps, needs, refusals := p.prepareDirs()
	if err := cmp.Or(p.seen.UnitActive.Err, refuse(slices.Concat(seen.Obstacles, refusals, p.seen.MovedSources))); err != nil {
		return work, err
	}
	work.uses, work.dirs = &r.Uses, needs
	if p.stored.State.CurrentGeneration().Release == "" && !p.stored.State.Deploying {
		snapshot := state.Encode(seen.Project.Snapshot())
		work.objects, work.found = [][]byte{snapshot}, state.DigestOf(snapshot)
	}
	gap, unitActive := r.Compare(seen.Project), p.seen.UnitActive.Value
	// A service that exited 0 looks finished, but under a stopped unit it was only stopped.
	starting := !gap.Empty() || !unitActive
	if starting {
		work.steps.quietly(AwaitAddresses{r})
	}
	work.steps = slices.Concat(work.steps, pinImages(seen), dirSteps)
	if starting {
		work.steps.add(DeployRelease{r, gap})
	}
	files := p.writeFiles(p.seen.Files, templates.StackFiles(p.desired.Stack))
	work.steps = append(work.steps, files...)
	if len(files) > 0 || recovering {
		work.steps.quietly(ReloadSystemd{})
	}
	if !unitActive {
		work.steps.add(StartUnit{templates.StackUnit(p.desired.Stack)})
	}
	if recovering {
		// There is nothing further back to go to.
		work.steps = append(work.steps, Step{Action: AwaitHealthy{r}, OnFailure: Report})
	} else if starting || p.desired.Ledger.CurrentGeneration().Release != p.stored.State.CurrentGeneration().Release {
		work.steps.add(AwaitHealthy{r})
	}
	return work, nil
}

func refuse(findings finding.List) error {
	if len(findings) == 0 {
		return nil
	}
	return finding.Refusal(findings)
}

func pinImages(seen observe.Containers) steps {
	var all steps
	for _, image := range seen.Untagged {
		all.add(PinImage{image})
	}
	return all
}

func (p *planner) prepareDirs() (all steps, needs []bindmount.Need, refusals finding.List) {
	// The owners that an interrupted run changed go back first, and then what was observed of them no longer holds.
	all = p.undoDirs()
	for _, dir := range p.seen.Dirs {
		switch {
		case p.desired.Recovering:
			all.quietly(PrepareDir{Dir: dir.Dir})
		case dir.Findings.Blocks():
			refusals = append(refusals, dir.Findings...)
		case dir.Need.Any():
			all.add(PrepareDir{dir.Dir, dir.Need})
			needs = append(needs, dir.Need)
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

// withdraw goes back to having no release.
func (p *planner) withdraw(work containerWork) (containerWork, error) {
	seen := p.seen.Containers.Value
	if err := refuse(seen.Obstacles); err != nil && !p.desired.Recovering {
		return work, err
	}
	work.uses = new(release.Exposure(seen.Found.Project(), p.desired.Policy))
	work.steps = p.removeUnit(p.desired.Stack, p.seen.Files)
	work.steps.add(Withdraw{seen.Found})
	work.steps = append(work.steps, p.undoDirs()...)
	return work, nil
}

func (p *planner) takeDown(work containerWork) (containerWork, error) {
	seen := p.seen.Containers.Value
	if slices.ContainsFunc(seen.Project.Containers, release.Deployed) {
		if err := refuse(seen.Obstacles); err != nil {
			return work, err
		}
		for _, volume := range release.AnonymousVolumes(seen.Project) {
			p.note("What %s keeps in %s is in the anonymous volume %s. A new install does not attach it, and `docker volume prune` deletes it.",
				volume.Service, printable.Path(volume.Target), volume.Name)
		}
	}
	work.steps = p.removeUnit(p.desired.Stack, p.seen.Files)
	work.steps.add(RemoveContainers{seen.Networks})
	return work, nil
}

func (p *planner) removeUnit(stack string, statuses observe.Files) steps {
	files := templates.StackFiles(stack)
	if !p.desired.Recovering && !statuses.Any(files) {
		return nil
	}
	removals, _ := p.removeFiles(statuses, files)
	return slices.Concat(steps{{Action: StopUnit{templates.StackUnit(stack)}}}, removals, steps{{Action: ReloadSystemd{}, Quiet: true}})
}
