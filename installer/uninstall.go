package installer

import (
	"context"
	"slices"

	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
)

// Uninstall stops a stack, and then removes all that we installed for it. Volumes and bind mounts stay.
func Uninstall(ctx context.Context, name string, options Options) (*Result, error) {
	return asOperator(ctx, options, func(s *session) error {
		installed, err := state.Host.Stacks()
		if err != nil {
			return err
		}
		noStacks := len(installed) == 0
		onlyAUnit := slices.ContainsFunc(observe.StrayUnits(), func(unit observe.StrayUnit) bool { return unit.Stack == name && !unit.Enabled })
		switch lost := observe.LostStacks(); {
		case noStacks && len(lost) > 0:
			return rule.StateDamaged.Refuse(lost[0].Path+" is installed, and all record of its stack is gone",
				"In that stack's folder, run `sudo install-web-gate`, and then uninstall.")
		case noStacks || onlyAUnit:
			return s.removeLeftovers(ctx)
		}
		return s.changeInstalled(ctx, name, func(c *change) error { return c.uninstall(ctx) })
	})
}

func (c *change) uninstall(ctx context.Context) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	if !c.store.Exists() {
		return nil // Recovery, or the run that this one waited for, has removed it.
	}
	desired := plan.Desired{Stack: c.store.Stack, InUse: c.stored.State.InUse, Force: c.options.Force}
	if err := c.acceptDamage(&desired); err != nil {
		return err
	}
	needsDocker, opens := c.stored.State.MayHaveContainers() || docker.Running(), " is no longer gated, so starting the stack by hand opens it"
	switch {
	case c.options.KeepRunning && needsDocker:
		desired.Containers, opens = plan.HandBack, " is no longer gated, and is open to everyone"
	case needsDocker:
		desired.Containers = plan.TakeDown
	case !c.options.KeepRunning:
		c.result.report(rule.DockerUnread.Says("Docker is not running, so no container was stopped, and any with a restart policy comes back with Docker, open to everyone",
			"To prevent that, install the gate again, start Docker, and then uninstall."))
	}
	for _, port := range c.stored.Gate().Ports {
		if !port.Address.IsLoopback() {
			c.result.Access = append(c.result.Access, port.Listener()+opens)
		}
	}
	return c.converge(ctx, desired)
}

// UninstallRelease hands a stack's containers back to plain Compose. They run on, behind the gate.
func UninstallRelease(ctx context.Context, name string, options Options) (*Result, error) {
	return asOperator(ctx, options, func(s *session) error {
		return s.changeInstalled(ctx, name, func(c *change) error { return c.uninstallRelease(ctx) })
	})
}

func (c *change) uninstallRelease(ctx context.Context) error {
	if err := c.lockInstalled(ctx); err != nil {
		return err
	}
	if c.stored.Damage != nil || !c.stored.State.MayHaveContainers() {
		return c.stored.Damage
	}
	desired := c.desire()
	current := desired.Ledger.CurrentGeneration()
	desired.Containers = plan.HandBack
	desired.Ledger = desired.Ledger.Append(state.Generation{
		Time: now(), User: operator(), Policy: current.Policy, Inputs: current.Inputs, Changes: []string{"the containers are handed back to plain Compose"},
	})
	if running, _ := release.Load(c.store, current.Release); running != nil {
		for _, service := range running.Services {
			if service.Front != nil {
				c.result.note("The front %s keeps its present list of peers, whatever the gate admits later.", service.Name)
			}
		}
	}
	return c.converge(ctx, desired)
}

// removeLeftovers finishes an uninstall that was killed in its last moments, or that left a conflict.
func (s *session) removeLeftovers(ctx context.Context) error {
	host, err := s.observeHost(ctx, nil)
	if err != nil {
		return err
	}
	leftovers := plan.Leftovers(host, observe.StrayUnits(), s.options.Force)
	s.result.Changed = s.result.Changed || len(leftovers.Lines()) > 0
	return s.perform(ctx, leftovers)
}
