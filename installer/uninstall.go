package installer

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/gate/guard"
	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/leased"
	"switchgate/internal/system/safefile"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/templates"
)

// Uninstall stops a stack, and then removes all that we installed for it. Volumes and bind mounts stay.
func Uninstall(ctx context.Context, name string, options Options) (*Result, error) {
	return exclusively(ctx, options, func(s *session) error {
		if lost := unitsWithoutState(); len(state.Host.Stacks()) == 0 && len(lost) > 0 {
			return finding.Refuse("state-damaged", lost[0]+" is installed, and all record of its stack is gone", "In that stack's folder, run `sudo install-web-gate`, and then uninstall.")
		} else if installed := state.Host.Stacks(); len(installed) == 0 || slices.Contains(stacksWithOnlyAUnit(), name) {
			return s.removeLeftovers(ctx)
		}
		stack, err := s.choose(ctx, name)
		if stack != nil {
			err = stack.forgiveDamage(err)
		}
		if err != nil {
			return err
		}
		// With no release and no Docker, there is nothing to stop.
		t := target{uninstall: true, deploy: stack.state.Active().Release != "" || stack.state.Deploying || docker.Running()}
		if gate, err := stack.store.Gate(stack.state); err == nil {
			for _, port := range gate.Ports {
				if !port.Address.IsLoopback() {
					s.result.Access = append(s.result.Access, port.Listener()+" is no longer gated, so starting the stack by hand opens it")
				}
			}
		}
		return stack.converge(ctx, t)
	})
}

// forgiveDamage lets --force go on from damaged state, with only the closed fallback to tell what is in use.
func (s *stack) forgiveDamage(err error) error {
	if _, damaged := errors.AsType[*state.Damaged](err); !damaged || !s.Force {
		return err
	}
	s.state = state.State{}
	s.state.InUse, _ = s.store.Fallback()
	s.damaged = true
	s.note("The damaged history of %s is set aside in %s.", s.name, leased.BackupDir)
	if s.DryRun {
		return nil
	}
	return leased.Keep(s.name+"-state.json", s.store.Raw())
}

// planRemoval follows the steps that stop the containers. The gate goes last.
func (s *stack) planRemoval(ctx context.Context, p *plan, t target) error {
	if t.deploy {
		p.add("", func(ctx context.Context) error {
			if err := s.host().KeepImages(ctx, nil, nil, nil); err != nil {
				s.warn("images-unkept", "some of switchgate's image tags are left: "+err.Error(), "`sudo docker images 'switchgate/*'` lists them.")
			}
			return nil
		})
	} else if t.uninstall {
		s.planUnitRemoval(p, t)
	}
	// From here on, recovery finishes the removal instead of undoing it.
	p.add("", func(ctx context.Context) error {
		previous := s.state
		s.state = state.State{Pending: &state.Pending{}, UFW: s.state.UFW}
		s.stopOutdatedTimer(ctx, previous)
		if previous.Current == 0 && !previous.Deploying {
			return nil
		}
		return s.store.Save(s.state)
	})
	filter, err := s.filter(ctx)
	if err != nil {
		return err
	}
	if err := s.planUFW(ctx, p, nil, filter); err != nil {
		return err
	}
	p.add("delete nft table inet "+nft.TableName(s.name), func(ctx context.Context) error { return s.enforce(ctx, policy.Gate{Stack: s.name}) })
	forget := step{says: "delete " + s.store.Dir(), do: func(context.Context) error { return s.store.Delete() }}
	if s.hasCompany() {
		p.steps = append(p.steps, forget)
		return nil
	}
	shared := &plan{}
	s.planHostRemoval(shared, func() { shared.steps = append(shared.steps, forget) })
	for _, planned := range shared.steps {
		// Another stack may be installed while this one's containers stop.
		p.add(planned.says, func(ctx context.Context) error {
			if planned.says != forget.says && s.hasCompany() {
				return nil
			}
			return planned.do(ctx)
		})
	}
	return nil
}

func (s *stack) hasCompany() bool {
	return slices.ContainsFunc(state.Host.Stacks(), func(other string) bool { return other != s.name })
}

// planHostRemoval removes what all stacks share. The recovery unit outlasts the state, so that a boot can finish the job.
func (s *session) planHostRemoval(p *plan, forgetState func()) {
	_, err := os.Stat(templates.ProgramDir)
	if untouched := err != nil; untouched && !slices.ContainsFunc(slices.Concat(templates.GateFiles(), templates.RecoverFiles()), exists) {
		forgetState()
		p.add("", func(context.Context) error { state.Host.Tidy(); return nil })
		return
	}
	says := ""
	if guard.Running() {
		says = "stop " + templates.GateUnit
	}
	p.add(says, func(ctx context.Context) error { return s.systemd.Stop(ctx, templates.GateUnit) })
	clean := s.planFileRemoval(p, templates.GateFiles()...)
	p.add("", s.systemd.Reload) // or Docker's next start would look for a program that is gone
	forgetState()
	p.add("", func(context.Context) error { state.Host.Tidy(); return nil })
	if clean = s.planFileRemoval(p, templates.RecoverFiles()...) && clean; !clean {
		s.note("%s stays, since a file that was left may run it.", templates.Program)
		return
	}
	p.add("remove "+templates.ProgramDir, func(ctx context.Context) error {
		err := errors.Join(safefile.Remove(templates.AgentProgram), safefile.Remove(templates.Program))
		_ = os.Remove(templates.ProgramDir) // someone else's files keep it
		return errors.Join(err, s.systemd.Reload(ctx))
	})
}

func exists(file leased.File) bool { return file.Status() != leased.Absent }

// removeLeftovers finishes an uninstall that was killed in its last moments, or that left a conflict.
func (s *session) removeLeftovers(ctx context.Context) error {
	p := &plan{}
	for _, name := range stacksWithOnlyAUnit() {
		(&stack{session: s, name: name}).planUnitRemoval(p, target{})
	}
	if len(state.Host.Stacks()) == 0 {
		s.planHostRemoval(p, func() {})
	}
	s.result.Steps = append(s.result.Steps, p.summary()...)
	s.result.Changed = s.result.Changed || len(p.summary()) > 0
	if s.DryRun {
		return nil
	}
	return s.run(ctx, p)
}

// stacksWithOnlyAUnit lists the stacks whose unit an uninstall left, because it was edited.
func stacksWithOnlyAUnit() (names []string) {
	prefix, suffix, _ := strings.Cut(filepath.Join(systemd.UnitDir, templates.StackUnit("*")), "*")
	units, _ := filepath.Glob(prefix + "*" + suffix)
	for _, unit := range units {
		name := strings.TrimSuffix(strings.TrimPrefix(unit, prefix), suffix)
		if state.ValidName(name) && !slices.Contains(state.Host.Stacks(), name) && !slices.Contains(unitsWithoutState(), unit) {
			names = append(names, name)
		}
	}
	return names
}
