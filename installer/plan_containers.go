package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/templates"
)

// planContainers adds the steps that make t's release the running one, and sets p.inUse to what is in use after them.
func (s *stack) planContainers(ctx context.Context, p *plan, t target) error {
	project, err := s.docker.Project(ctx, s.name)
	if err != nil {
		return err
	}
	if t.recovering {
		p.add("", s.slow(s.host().AwaitQuiet))
	}
	if t.release == nil {
		return s.planWithdrawal(ctx, p, t, project)
	}
	p.inUse = t.release.Uses
	if s.state.Active().Release == "" && !s.state.Deploying {
		snapshot := state.Encode(project.Snapshot())
		p.objects, p.found = append(p.objects, snapshot), state.DigestOf(snapshot)
	}
	unit := templates.StackUnit(s.name)
	unitState, err := s.systemd.ActiveState(ctx, unit)
	if err != nil {
		return err
	}
	gap := t.release.Compare(project)
	// A service that exited 0 looks finished, but under a stopped unit it was only stopped.
	starting := !gap.Empty() || unitState != "active"
	if starting {
		p.add("", s.slow(func(ctx context.Context) error {
			return s.host().AwaitAddresses(ctx, t.release, min(release.AddressPatience, s.Timeout))
		}))
	}
	if err := errors.Join(s.host().CheckRemovable(ctx, gap.Networks), s.planImages(ctx, p, t.release), s.planDirs(p, t)); err != nil {
		return err
	}
	if starting {
		p.add(cmp.Or(gap.String(), "start the containers"), s.slow(func(ctx context.Context) error { return s.deploy(ctx, t.release) }))
	} else if t.recovering {
		p.add("", s.slow(func(ctx context.Context) error { return s.deployIfBehind(ctx, t.release) }))
	}
	if files := s.planFiles(p, templates.StackFiles(s.name)...); files.written || t.recovering {
		p.add("", s.systemd.Reload)
	}
	if unitState != "active" {
		p.add("start "+unit, func(ctx context.Context) error { return s.systemd.Start(ctx, unit) })
	}
	if starting || t.recovering || t.ledger.Active().Release != s.state.Active().Release {
		p.addKind(waiting, "wait until every service is healthy", s.slow(func(ctx context.Context) error {
			err := s.host().AwaitHealthy(ctx, t.release, s.Timeout)
			if t.recovering {
				s.report(finding.Of(err)...) // there is nothing further back to go to
				return nil
			}
			return err
		}))
	}
	return nil
}

// deploy bounds Compose, which waits without limit for a dependency to become healthy.
func (s *stack) deploy(ctx context.Context, r *release.Release) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout+time.Minute, finding.Refuse("unhealthy",
		fmt.Sprintf("the containers did not all start within %s", s.Timeout), "Check the services that others depend on, or allow longer with --timeout."))
	defer cancel()
	return s.host().Deploy(ctx, r)
}

// deployIfBehind looks again, as Docker may have finished an interrupted run's request since the plan was made.
func (s *stack) deployIfBehind(ctx context.Context, r *release.Release) error {
	project, err := s.docker.Project(ctx, s.name)
	if err != nil || r.Compare(project).Empty() {
		return err
	}
	return s.deploy(ctx, r)
}

func (s *stack) planImages(ctx context.Context, p *plan, r *release.Release) error {
	untagged, err := s.host().Untagged(ctx, r)
	for _, image := range untagged {
		p.add("pin image "+image.Tag, func(ctx context.Context) error { return s.docker.Tag(ctx, image.ID, image.Tag) })
	}
	return err
}

func (s *stack) planDirs(p *plan, t target) error {
	// An interrupted run's owners go back first, since the release that we return to may need them.
	if t.recovering {
		p.add("", s.undoDirs)
		p.add("", func(context.Context) error { return prepareDirs(t.release) })
		return nil
	}
	var refusals finding.List
	for _, dir := range t.release.Dirs {
		need, findings := dir.Inspect()
		if findings.Blocks() {
			refusals = append(refusals, findings...)
		} else if need.Any() {
			p.dirs = append(p.dirs, need)
			p.add(need.String(), func(context.Context) error { return dir.Apply() })
		}
	}
	for _, source := range t.release.Sources {
		refusals = append(refusals, finding.Of(source.Verify())...)
	}
	if len(refusals) > 0 {
		return finding.Refusal(refusals)
	}
	return nil
}

func prepareDirs(r *release.Release) error {
	var errs []error
	for _, dir := range r.Dirs {
		errs = append(errs, dir.Apply())
	}
	for _, source := range r.Sources {
		errs = append(errs, source.Verify())
	}
	return errors.Join(errs...)
}

func (s *stack) undoDirs(context.Context) error {
	var errs []error
	if s.state.Pending != nil {
		for _, need := range slices.Backward(s.state.Pending.Dirs) {
			errs = append(errs, need.Undo())
		}
	}
	return errors.Join(errs...)
}

// planWithdrawal goes back to having no release.
func (s *stack) planWithdrawal(ctx context.Context, p *plan, t target, project docker.Project) error {
	s.planUnitRemoval(p, t)
	if t.uninstall {
		return s.planTakeDown(ctx, p, project)
	}
	found, err := s.store.Get[docker.Snapshot](s.state.Found)
	if err == nil && !t.recovering {
		err = s.host().CheckRestorable(ctx, found)
	}
	if err != nil {
		return err
	}
	says := "remove the containers; volumes and bind mounts stay"
	if len(found.Containers) > 0 {
		says = "bring back the containers that ran before switchgate"
	}
	p.inUse = release.Exposure(found.Project(), t.policy)
	p.add(says, s.slow(func(ctx context.Context) error { return s.host().Withdraw(ctx, found) }))
	if t.recovering {
		p.add("", s.undoDirs)
	}
	return nil
}

func (s *stack) planUnitRemoval(p *plan, t target) {
	unit, files := templates.StackUnit(s.name), templates.StackFiles(s.name)
	if t.recovering || slices.ContainsFunc(files, exists) {
		p.add("stop "+unit, s.slow(func(ctx context.Context) error { return s.systemd.Stop(ctx, unit) }))
		s.planFileRemoval(p, files...)
		p.add("", s.systemd.Reload)
	}
}

func (s *stack) planTakeDown(ctx context.Context, p *plan, project docker.Project) error {
	running, _ := release.Load(s.store, s.state.Active().Release)
	networks := running.Own(project.Networks)
	if slices.ContainsFunc(project.Containers, release.Deployed) {
		if err := s.host().CheckRemovable(ctx, networks); err != nil {
			return err
		}
		for _, volume := range release.AnonymousVolumes(project) {
			s.note("What %s keeps in %s is in the anonymous volume %s. A new install does not attach it, and `docker volume prune` deletes it.",
				volume.Service, bindmount.Quote(volume.Target), volume.Name)
		}
	}
	p.add("stop the containers, and remove those that switchgate made with their networks; volumes and bind mounts stay",
		s.slow(func(ctx context.Context) error { return s.host().TakeDown(ctx, networks) }))
	return nil
}

// releaseBehind says when the gate has moved on from the running release, which leaves a service out of reach.
func (s *stack) releaseBehind(t target) (findings finding.List) {
	if t.release == nil {
		return nil
	}
	for _, port := range t.policy.Gate().Covering(t.release.Uses).Ports {
		if port.Retired && !port.Address.IsLoopback() {
			findings = append(findings, finding.Finding{
				Rule: "release-behind", Severity: finding.Warning, Service: port.Service,
				Message: fmt.Sprintf("%s still runs on %s, which the gate has closed to everyone", port.Service, port.Listener()),
				Fix:     "Run `sudo install-systemd` to move it, or `sudo switchgate rollback` to return to the gate before.",
			})
		}
	}
	return findings
}
