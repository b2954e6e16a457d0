package installer

import (
	"context"
	"fmt"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/preflight"
)

// InstallGate makes the gate that the input asks for the active one, around whatever release is running.
func InstallGate(ctx context.Context, input preflight.Input, options Options) (*Result, error) {
	return exclusively(ctx, options, func(s *session) error {
		deployment, stack, err := s.load(ctx, input)
		if stack != nil {
			err = stack.forgiveDamage(err)
		}
		if stack == nil || err != nil {
			return err
		}
		return stack.installGate(ctx, deployment)
	})
}

// load reads the input. The stack is nil if the findings forbid going on.
func (s *session) load(ctx context.Context, input preflight.Input) (*preflight.Deployment, *stack, error) {
	input.Installing = true
	deployment, findings := preflight.Load(ctx, input)
	if s.report(findings...); findings.Blocks() {
		return nil, nil, nil
	}
	stack, err := s.take(ctx, deployment.Policy.Stack)
	if stack != nil {
		s.result.Stack, s.result.Generation = stack.name, stack.state.Current
	}
	return deployment, stack, err
}

func (s *stack) installGate(ctx context.Context, deployment *preflight.Deployment) error {
	// A damaged policy is replaced here, and a damaged release by install-systemd.
	t := target{ledger: s.state.Ledger}
	t.policy, _ = s.store.Policy(s.state.Active())
	t.release, _ = release.Load(s.store, s.state.Active().Release)
	previous, before := t.policy, t.policy.Gate().Covering(s.state.InUse)
	active := s.state.Active()
	if s.state.Current == 0 && !s.damaged {
		before = policy.Gate{}
		if err := s.checkFirstInstall(ctx); err != nil {
			return err
		}
	}
	if err := s.checkNamesake(deployment); err != nil {
		return err
	}
	// With a release, a new port may already have been published by a `docker compose up` by hand.
	ports := active.Release == "" || !same(bindings(previous), bindings(deployment.Policy))
	if err := s.followContainers(ctx, target{policy: deployment.Policy, release: t.release}, ports); err != nil {
		s.warn("docker-unread", fmt.Sprintf("Docker did not say which ports and bridges the stack has now (%v), so only those in its files are gated", err),
			"Run install-web-gate again once Docker answers.")
	}
	s.checkBorrowedNetworks(deployment)
	var err error
	if t.policy, err = s.assign(deployment, previous); err != nil {
		return err
	}
	if err := s.checkFit(ctx, t.policy, previous); err != nil {
		return err
	}
	s.report(nftablesServiceFindings()...)
	s.checkSwitchyardScripts(t.policy, finding.Warning)
	s.result.Access = append(s.result.Access, policy.Changes(before, t.policy.Gate().Covering(s.state.InUse))...)
	encoded := state.Encode(t.policy)
	if t.objects = [][]byte{encoded}; state.DigestOf(encoded) != active.Policy {
		inputs := inputsOf(deployment)
		generation := s.newGeneration(active, inputs)
		generation.Policy, generation.Open, generation.Changes = state.DigestOf(encoded), true, s.result.Access
		t.ledger, t.objects = t.ledger.Append(generation), append(t.objects, state.Encode(inputs))
	}
	if s.damaged && !s.DryRun {
		// There is nothing to go back to, and undoing a first install would take the gate from a running stack.
		s.state.Ledger, s.state.Pending = t.ledger, &state.Pending{}
		for _, object := range t.objects {
			if err := s.store.Put(object); err != nil {
				return err
			}
		}
	}
	if err := s.converge(ctx, t); err != nil {
		return err
	}
	if s.result.Changed && !s.DryRun && (t.release == nil || !same(t.release.Uses, t.policy.Gate().Closed())) {
		s.note("Next, run: sudo install-systemd")
	}
	return nil
}

func bindings(p policy.Policy) (all []policy.Binding) {
	for _, port := range p.Ports {
		all = append(all, port.Binding)
	}
	return all
}
