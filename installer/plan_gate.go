package installer

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"switchgate/internal/gate/guard"
	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/state"
	"switchgate/internal/system/leased"
	"switchgate/nft"
	"switchgate/templates"
	"switchgate/ufw"
)

// planGate adds the steps that make gate the active one: now, in every layer, and at each boot.
func (s *stack) planGate(ctx context.Context, p *plan, t target, gate policy.Gate) error {
	filter, err := s.filter(ctx)
	if err != nil {
		return err
	}
	if !filter.Active() && filter.Unreadable() == nil {
		s.fail("ufw-inactive", "UFW is not active (it is disabled, or a flush took its rules), so that layer is missing and the nft gate stands alone", ufwFix)
	}
	s.report(filter.ShutIn(ufw.Bridges(gate))...)
	restart := s.planPrograms(p, t.release)
	files := s.planFiles(p, templates.RecoverFiles()...).and(s.planFiles(p, templates.GateFiles()...))
	if !s.store.HasFallback(gate) {
		p.add("store the closed ruleset that loads if the state is ever damaged", func(context.Context) error { return s.store.SaveFallback(gate) })
	}
	s.planGuard(p, t, files, restart)
	if err := s.planTables(p, gate, filter); err != nil {
		return err
	}
	if err := s.planUFW(ctx, p, ufw.Rules(gate), filter); err != nil {
		return err
	}
	if files.written || t.recovering {
		// Only Docker's next start needs this, and a reload takes longer than all the rest together.
		p.add("", func(ctx context.Context) error { return s.tolerate(s.systemd.ReloadLater(ctx)) })
	}
	if t.release == nil {
		return nil
	}
	return s.planConfigs(p, t, gate)
}

const ufwFix = "Allow your SSH port first (such as `sudo ufw allow 22/tcp`), then run `sudo ufw enable`, or `sudo ufw reload` if it was on."

// tolerate turns trouble with systemd into a finding on a host that has a gate, where it must not hold up a revocation.
func (s *stack) tolerate(err error) error {
	if err == nil || s.state.Current == 0 || errors.Is(err, context.Canceled) {
		return err
	}
	s.report(finding.Of(err)...)
	return nil
}

func (s *stack) planGuard(p *plan, t target, files fileChanges, programChanged bool) {
	running := guard.Running()
	reload := func(ctx context.Context) error {
		if !files.replaced && !t.recovering {
			return nil // systemd loads a unit that it has never seen by itself
		}
		return s.systemd.Reload(ctx)
	}
	switch {
	case !running:
		p.add("start "+templates.GateUnit, func(ctx context.Context) error {
			return s.tolerate(errors.Join(reload(ctx), s.systemd.Start(ctx, templates.GateUnit)))
		})
	case programChanged || files.replaced:
		p.addKind(upgrading, "restart "+templates.GateUnit, func(ctx context.Context) error {
			return s.tolerate(errors.Join(reload(ctx), s.systemd.Restart(ctx, templates.GateUnit)))
		})
	}
}

// tableDrift says how the kernel's table differs from gate, or is empty.
func (s *session) tableDrift(gate policy.Gate, held bool) (string, error) {
	want := nft.Render(gate)
	if held {
		want = want.Held()
	}
	live, err := s.nft.Read(want.Name)
	if gate.Empty() && live == nil {
		return "", err
	}
	return want.Difference(live), err
}

func (s *stack) planTables(p *plan, gate policy.Gate, filter ufw.Filter) error {
	drift, err := s.tableDrift(gate, false)
	if err == nil && drift == "" && guard.Running() {
		drift, err = s.tableDrift(gate, true)
	}
	var says []string
	if drift != "" {
		says = append(says, "load nft table inet "+nft.TableName(s.name))
	}
	if bridges := ufw.Bridges(gate); filter.Active() && !filter.Judges(bridges) {
		says = append(says, "send traffic for "+strings.Join(bridges, ", ")+" through UFW's route rules")
	}
	// Even with nothing to load, this puts the guard on watch for our own death.
	p.addKind(loadingTables, strings.Join(says, "\n"), func(ctx context.Context) error { return s.enforce(ctx, gate) })
	return err
}

// enforce loads gate and reads it back. The guard does the writing whenever it runs, as only it can change the held table.
func (s *session) enforce(ctx context.Context, gate policy.Gate) error {
	err := s.guard.Enforce(gate)
	if errors.Is(err, guard.ErrNotRunning) {
		direct := guard.Enforcer{Conn: s.nft}
		for _, name := range state.Host.Stacks() {
			if other, _, err := guard.Stored(name); err == nil {
				direct.Set(other)
			}
		}
		err = direct.Enforce(ctx, gate)
	}
	if err != nil {
		return err
	}
	drift, err := s.tableDrift(gate, false)
	if drift != "" {
		return fmt.Errorf("after loading, %s", drift)
	}
	return err
}

func (s *stack) ufwRequest(want []ufw.Rule) ufw.Request {
	return ufw.Request{Stack: s.name, Want: want, Leased: s.state.UFW, Force: s.Force}
}

func (s *stack) planUFW(ctx context.Context, p *plan, want []ufw.Rule, filter ufw.Filter) error {
	changes, err := s.ufwRequest(want).Plan(ctx, filter)
	if _, unusable := errors.AsType[finding.Refusal](err); unusable {
		p.leases = s.state.UFW
		return s.tolerate(err)
	} else if err != nil {
		return err
	}
	s.report(changes.Findings...)
	if p.leases = changes.Leases; !changes.Changes() {
		return nil
	}
	if len(changes.Overridden) > 0 {
		p.add("keep a copy of the changed UFW rules in "+leased.BackupDir, func(context.Context) error {
			return leased.Keep("ufw-"+s.name+".rules", []byte(strings.Join(changes.Overridden, "")))
		})
	}
	p.add(describeUFW(changes), func(ctx context.Context) error {
		if s.lease(changes.Leases) {
			if err := s.store.Save(s.state); err != nil {
				return err
			}
		}
		return s.ufwRequest(want).Apply(ctx, filter)
	})
	return nil
}

func describeUFW(changes ufw.Plan) string {
	const shown = 6
	if count := len(changes.Add) + len(changes.Remove); count > shown || count == 0 {
		return fmt.Sprintf("add %d and delete %d UFW rules", len(changes.Add), len(changes.Remove)+len(changes.Overridden))
	}
	var lines []string
	for _, rule := range changes.Remove {
		lines = append(lines, "delete UFW rule: "+rule.String())
	}
	for _, rule := range changes.Add {
		lines = append(lines, "add UFW rule: "+rule.String())
	}
	return strings.Join(lines, "\n")
}

func (s *stack) planConfigs(p *plan, t target, gate policy.Gate) error {
	configs, err := t.release.Configs(s.store, gate)
	for _, config := range configs {
		if !config.InPlace() || t.recovering {
			p.add("write and reload the configuration of "+config.Service, func(ctx context.Context) error { return config.Install(ctx, s.host()) })
		}
	}
	return err
}
