package installer

import (
	"context"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// InstallGate makes the gate that the input asks for the active one, around whatever release is running.
func InstallGate(ctx context.Context, input compile.Input, options Options) (*Result, error) {
	return install(ctx, input, options, (*change).installGate)
}

// install compiles the input, and runs work on its stack unless the findings forbid that.
func install(ctx context.Context, input compile.Input, options Options, work func(*change, context.Context, *compile.Deployment) error) (*Result, error) {
	return withDeployment(ctx, input, options, func(s *session, deployment *compile.Deployment) error {
		return s.change(ctx, deployment.Policy.Stack, func(c *change) error { return work(c, ctx, deployment) })
	})
}

func withDeployment(ctx context.Context, input compile.Input, options Options, work func(*session, *compile.Deployment) error) (*Result, error) {
	return asOperator(ctx, options, func(s *session) error {
		input.Installing = true
		deployment, findings := compile.Load(ctx, input)
		s.result.report(findings...)
		if findings.Blocks() {
			return nil
		}
		return work(s, deployment)
	})
}

func (c *change) installGate(ctx context.Context, deployment *compile.Deployment) error {
	desired, err := c.convergeGate(ctx, deployment)
	if err == nil && c.result.Changed && !c.options.DryRun && (desired.Release == nil || !state.Same(desired.Release.Uses, desired.Policy.Gate().Closed())) {
		c.result.note("Next, run: sudo install-systemd")
	}
	return err
}

func (c *change) convergeGate(ctx context.Context, deployment *compile.Deployment) (desired plan.Desired, err error) {
	if err := c.checkNamesake(deployment); err != nil {
		return desired, err
	}
	fits := func() error {
		_, _, err := c.place(ctx, deployment, c.beforeLock.State.InUse)
		return err
	}
	if err := c.closeFirst(ctx, deployment.Policy, fits); err != nil {
		return desired, err
	}
	if err := c.lock(ctx); err != nil {
		return desired, err
	}
	desired, err = c.desireGate(ctx, deployment)
	if err != nil {
		return desired, err
	}
	c.result.report(c.checkBorrowedNetworks(deployment)...)
	c.result.report(plan.CheckNftablesService(observe.ReadNftablesService())...)
	c.result.report(plan.CheckSwitchyardScripts(c.observer.SwitchyardScripts(desired.Policy), false)...)
	return desired, c.converge(ctx, desired)
}

func (c *change) desireGate(ctx context.Context, deployment *compile.Deployment) (plan.Desired, error) {
	desired, err := c.desirePolicy(deployment.Policy)
	if err != nil {
		return desired, err
	}
	if err := c.acceptDamage(&desired); err != nil {
		return desired, err
	}
	var before policy.Gate
	if desired.Ledger.Current != 0 || c.stored.HistoryLost {
		before = c.stored.Policy.Gate().Covering(desired.InUse)
	} else if err := plan.RequirePlatform(c.observer.Platform(ctx)); err != nil {
		return desired, err
	}
	// A damaged policy is replaced here, and a damaged release by install-systemd.
	desired.Release, _ = release.Load(c.store, desired.Ledger.CurrentGeneration().Release)
	desired = c.followContainers(ctx, desired)

	// Subnets and ports are given out under the host's lock.
	if err := c.locks.takeHost(ctx); err != nil {
		return desired, err
	}
	var warnings finding.List
	if desired.Policy, warnings, err = c.place(ctx, deployment, desired.InUse); err != nil {
		return desired, err
	}
	c.result.report(warnings...)
	c.result.Access = append(c.result.Access, policy.Changes(before, desired.Policy.Gate().Covering(desired.InUse))...)
	return c.withGateGeneration(desired, deployment), nil
}

// withGateGeneration adds a generation for the desired policy, unless the current one has it.
func (c *change) withGateGeneration(desired plan.Desired, deployment *compile.Deployment) plan.Desired {
	current, encoded := desired.Ledger.CurrentGeneration(), state.Encode(desired.Policy)
	desired.Objects = [][]byte{encoded}
	if state.DigestOf(encoded) == current.Policy {
		return desired
	}
	inputs := inputsOf(deployment)
	desired.Objects = append(desired.Objects, state.Encode(inputs))
	generation := c.newGeneration(current, inputs)
	generation.Open = true

	if c.stored.HistoryLost && desired.Revert != nil {
		// The stack is closed to everyone now, so that is what a revert returns to.
		closed := state.Encode(desired.Policy.Without(policy.Revoked(desired.Policy, policy.Policy{})))
		generation.Policy, generation.Changes = state.DigestOf(closed), []string{"closed to everyone, since the history was lost"}
		desired.Objects = append(desired.Objects, closed)
		desired.Ledger = desired.Ledger.Append(generation)
		desired.Origin = new(desired.Ledger)
	}
	generation.Policy, generation.Changes = state.DigestOf(encoded), c.result.Access
	desired.Ledger = desired.Ledger.Append(generation)
	if current.Number == 0 && desired.Revert == nil {
		desired.First = &state.FirstGeneration{Ledger: desired.Ledger, Inputs: inputs}
	}
	return desired
}
