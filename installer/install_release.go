package installer

import (
	"context"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/preflight"
	"switchgate/ufw"
)

// InstallRelease deploys the input's stack. It changes nothing unless the gate that the input asks for is active.
func InstallRelease(ctx context.Context, input preflight.Input, options Options) (*Result, error) {
	return exclusively(ctx, options, func(s *session) error {
		deployment, stack, err := s.load(ctx, input)
		if stack == nil || err != nil {
			return err
		}
		findings := deployment.Audit(ctx)
		// What the plan is about to mend needs no warning.
		s.report(slices.DeleteFunc(slices.Clone(findings), func(f finding.Finding) bool { return f.Rule == "bind-missing" || f.Rule == "bind-owner" })...)
		gate, err := stack.requireGate(ctx, deployment)
		if contested := stack.checkSwitchyardScripts(deployment.Policy, finding.Error); err != nil || contested || findings.Blocks() {
			return err
		}
		if err := stack.checkNamesake(deployment); err != nil {
			return err
		}
		t, err := stack.releaseTarget(ctx, deployment, gate)
		if err != nil {
			return err
		}
		return stack.converge(ctx, t)
	})
}

func notActive(why string) error {
	return finding.Refuse("gate-inactive", "the gate is not active for this configuration: "+why, "Run `sudo install-web-gate` first.")
}

// requireGate returns the stack's policy if the kernel enforces exactly what deployment asks for.
func (s *stack) requireGate(ctx context.Context, deployment *preflight.Deployment) (policy.Policy, error) {
	installed, err := s.store.Policy(s.state.Active())
	if err != nil {
		return installed, err
	} else if s.state.Current == 0 {
		return installed, notActive("none is installed")
	}
	wanted, err := s.assign(deployment, installed)
	if err != nil {
		return installed, err
	} else if !same(wanted, installed) {
		changes := append(policy.Changes(installed.Gate(), wanted.Gate()), "its ports, networks or addresses differ")
		return installed, notActive("the files have changed since it was installed (" + changes[0] + ")")
	}
	gate := installed.Gate().Covering(s.state.InUse)
	if drift, err := s.tableDrift(gate, false); err != nil {
		return installed, err
	} else if drift != "" {
		return installed, notActive(drift)
	}
	filter, err := s.filter(ctx)
	if err != nil {
		return installed, err
	} else if !filter.Active() {
		return installed, finding.Refuse("ufw-inactive", "the gate is not active in full: UFW is down", ufwFix)
	}
	rules, err := ufw.Request{Stack: s.name, Want: ufw.Rules(gate), Leased: s.state.UFW}.Plan(ctx, filter)
	if err == nil && (rules.Changes() || !filter.Judges(ufw.Bridges(gate))) {
		err = notActive("its UFW rules are not all in force")
	}
	return installed, err
}

func (s *stack) releaseTarget(ctx context.Context, deployment *preflight.Deployment, installed policy.Policy) (target, error) {
	t := target{ledger: s.state.Ledger, policy: installed, deploy: true}
	source := release.Source{
		Store: s.store, Model: deployment.Model, Policy: installed, ImageIDs: map[string]string{},
		HopToken: deployment.HopToken().Reveal(), AgentID: programID(agentProgram()),
		PublicURL: strings.TrimSpace(deployment.Env.Reveal("SWITCHYARD_PUBLIC_URL")),
	}
	var images map[string]docker.Image
	var fetched []string
	err := s.aside(ctx, func(ctx context.Context) (err error) {
		images, fetched, err = s.host().Images(ctx, deployment.Model.Project, s.DryRun)
		return err
	})
	if err != nil {
		return t, err
	} else if s.DryRun && len(fetched) > 0 {
		s.note("A real run first pulls or builds the images of %s, and re-creates any whose image has changed.", strings.Join(fetched, ", "))
	}
	var refusals finding.List
	for name, service := range deployment.Model.Services() {
		source.ImageIDs[name] = images[name].ID
		refusals = append(refusals, deployment.AuditImageEnv(name, images[name].Config.Env)...)
		if deployment.Model.Extensions[name].AgentBinary && source.AgentID == "" {
			return t, finding.Refuse("agent-binary", service.Name+" asks for switchgate-agent, which is not beside switchgate", "Install both binaries into one directory; `make install` does.")
		}
	}
	if refusals.Blocks() {
		return t, finding.Refusal(refusals)
	}
	s.report(refusals...)
	var model []byte
	if t.release, model, err = source.Build(); err != nil {
		return t, err
	}
	encoded, inputs := state.Encode(t.release), inputsOf(deployment)
	t.objects, t.ledger = [][]byte{model, encoded}, s.record(t.release, state.DigestOf(encoded), inputs)
	if fingerprint := state.Encode(inputs); t.ledger.Active().Inputs == state.DigestOf(fingerprint) {
		t.objects = append(t.objects, fingerprint)
	}
	return t, nil
}
