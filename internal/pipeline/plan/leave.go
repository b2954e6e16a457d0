package plan

import (
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/system/leased"
	"switchgate/templates"
)

// withdraw goes back to having no release.
func (p *planner) withdraw(work containerWork) (containerWork, error) {
	seen := p.seen.Containers.Value
	restoration := release.Restore(seen.Found, p.desired.Aim, seen.Live)
	if err := refuse(restoration.Refusals); err != nil && !p.desired.Recovering {
		return work, err
	}
	p.report(restoration.Refusals...)
	work.uses = new(release.Exposure(seen.Found.Project(), p.desired.Policy))
	work.steps = p.removeUnit(p.desired.Stack, p.seen.Files)
	if mounted := release.OurMounts(p.stored.Store, seen.Found.Project().Containers); len(mounted) > 0 {
		work.handedBack = true
		work.steps.add(WriteFile{templates.HandedBackFile(p.desired.Stack, mounted...)})
	}
	work.steps.add(Withdraw{restoration})
	work.steps = append(work.steps, p.undoDirs()...)
	return work, nil
}

func (p *planner) takeDown(work containerWork) (containerWork, error) {
	seen := p.seen.Containers.Value
	if slices.ContainsFunc(seen.Project.Containers, release.Deployed) {
		for _, network := range seen.Networks {
			if guests := seen.Guests[network.Name]; len(guests) > 0 {
				return work, finding.Refusal{release.NetworkInUse(network, guests)}
			}
		}
		for _, volume := range release.AnonymousVolumes(seen.Project.Containers) {
			p.note("What %s keeps in %s is in the anonymous volume %s. A new install attaches it again, unless `docker volume prune` has deleted it.",
				volume.Service, printable.Path(volume.Target), volume.Name)
		}
	}
	work.steps = p.removeUnit(p.desired.Stack, p.seen.Files)
	work.steps.add(RemoveContainers{seen.Networks})
	work.steps = append(work.steps, p.removeHandedBackFile()...)
	return work, nil
}

// handBack takes the unit away from containers that run on, and leaves them all that they need at a boot.
func (p *planner) handBack(work containerWork) (containerWork, error) {
	stack, seen := p.desired.Stack, p.seen.Containers.Value
	mounted := release.OurMounts(p.stored.Store, seen.Project.Containers)
	work.handedBack = len(mounted) > 0
	if work.handedBack {
		p.note("The containers still mount %s. Those stay, with %s. You can delete them after `docker compose up -d --force-recreate`.",
			strings.Join(mounted, ", "), templates.HandedBackFile(stack).Path)
	}
	if !p.stored.State.MayHaveContainers() {
		return work, nil
	}
	work.setFound(seen.Project)
	if work.handedBack {
		work.steps.add(WriteFile{templates.HandedBackFile(stack, mounted...)})
		work.steps.quietly(SetLatch{stack, true})
	}
	for _, container := range seen.LeftDownAtBoot() {
		work.steps.add(RestartAtBoot{container})
	}
	removals, gone := p.removeFiles(p.seen.Files, templates.StackFiles(stack))
	if !gone {
		return work, rule.Conflict.Refuse("the stack's unit has been edited, and would go on stopping its containers", "Add --force to remove it and keep a copy.")
	}
	// Once systemd has forgotten the unit's file, stopping it runs nothing.
	work.steps = append(work.steps, removals...)
	work.steps.quietly(ReloadSystemd{})
	work.steps.quietly(StopUnit{templates.StackUnit(stack)})
	return work, nil
}

func (p *planner) isHandedBack() bool {
	return p.seen.Files[templates.HandedBackFile(p.desired.Stack).Path] != leased.Absent
}

func (p *planner) removeHandedBackFile() steps {
	if !p.isHandedBack() {
		return nil
	}
	removals, _ := p.removeFiles(p.seen.Files, []leased.File{templates.HandedBackFile(p.desired.Stack)})
	return removals
}

func (p *planner) removeUnit(stack string, statuses observe.Files) steps {
	files := templates.StackFiles(stack)
	if !p.desired.Recovering && !statuses.Any(files) {
		return nil
	}
	removals, _ := p.removeFiles(statuses, files)
	return slices.Concat(steps{{Action: StopUnit{templates.StackUnit(stack)}}}, removals, steps{{Action: ReloadSystemd{}, Quiet: true}})
}
