package installer

import (
	"context"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/preflight"
)

// InstallRelease deploys the input's stack. It changes nothing unless the gate that the input asks for is active.
func InstallRelease(ctx context.Context, input compile.Input, options Options) (*Result, error) {
	return install(ctx, input, options, (*change).installRelease)
}

func (c *change) installRelease(ctx context.Context, deployment *compile.Deployment) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	if c.stored.Damage != nil {
		return c.stored.Damage
	}
	findings := slices.Concat(preflight.Audit(ctx, deployment), plan.CheckSwitchyardScripts(c.observer.SwitchyardScripts(deployment.Policy), true))
	c.result.report(findings...)
	if err := c.requireGate(ctx, deployment); err != nil || findings.Blocks() {
		return err
	}
	if err := c.checkNamesake(deployment); err != nil {
		return err
	}
	desired := c.desire()
	desired.Containers = plan.Deploy
	built, model, err := c.buildRelease(ctx, deployment)
	if err != nil {
		return err
	}
	encoded, inputs := state.Encode(built), inputsOf(deployment)
	desired.Release = built
	desired.Ledger = c.withRelease(desired.Ledger, built, state.DigestOf(encoded), inputs)
	desired.Objects = append(desired.Objects, model, encoded)
	if fingerprint := state.Encode(inputs); desired.Ledger.CurrentGeneration().Inputs == state.DigestOf(fingerprint) {
		desired.Objects = append(desired.Objects, fingerprint)
	}
	return c.converge(ctx, desired)
}

// requireGate refuses unless the kernel and UFW enforce exactly what the deployment asks for.
func (c *change) requireGate(ctx context.Context, deployment *compile.Deployment) error {
	defer c.locks.releaseHost()
	host, err := c.observeHost(ctx, nil)
	if err != nil {
		return err
	}
	wanted, err := c.assign(deployment, c.stored.State.InUse)
	if err != nil {
		return err
	}
	return plan.RequireGate(wanted, host)
}

// buildRelease fetches the images, and returns the release with its Compose model.
func (c *change) buildRelease(ctx context.Context, deployment *compile.Deployment) (*release.Release, []byte, error) {
	host := release.Host{Store: c.store, Docker: c.observer.Docker, Progress: c.options.Progress, Lock: c.locks.stack}
	images, fetched, err := host.Images(ctx, deployment.Model.Project, c.options.DryRun)
	if err != nil {
		return nil, nil, err
	}
	if c.options.DryRun && len(fetched) > 0 {
		c.result.note("A real run first pulls or builds the images of %s, and re-creates any whose image has changed.", strings.Join(fetched, ", "))
	}
	source := release.Source{
		Store: c.store, Model: deployment.Model, Policy: c.stored.Policy, ImageIDs: map[string]string{},
		HopToken: deployment.HopToken().Reveal(), AgentID: observe.ReadPrograms().Agent.ID,
		PublicURL: strings.TrimSpace(deployment.Env.Reveal("SWITCHYARD_PUBLIC_URL")),
	}
	var findings finding.List
	for name := range deployment.Model.Services() {
		source.ImageIDs[name] = images[name].ID
		findings = append(findings, preflight.AuditImageEnv(deployment, name, images[name].Config.Env)...)
		if deployment.Model.Extensions[name].AgentBinary && source.AgentID == "" {
			return nil, nil, rule.AgentBinary.Refuse(name+" asks for switchgate-agent, which is not beside switchgate", "Install both binaries into one directory; `make install` does.")
		}
	}
	if findings.Blocks() {
		return nil, nil, finding.Refusal(findings)
	}
	c.result.report(findings...)
	return source.Build()
}
