package installer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/preflight"
)

// InstallRelease deploys the input's stack. It changes nothing unless the gate that the input asks for is active.
func InstallRelease(ctx context.Context, input compile.Input, options Options) (*Result, error) {
	return install(ctx, input, options, (*change).installRelease)
}

// audit reports whether the configuration may be deployed.
func (s *session) audit(ctx context.Context, deployment *compile.Deployment) bool {
	findings := slices.Concat(preflight.Audit(ctx, deployment), plan.CheckSwitchyardScripts(s.observer.SwitchyardScripts(deployment.Policy), true))
	s.result.report(findings...)
	return !findings.Blocks()
}

func (c *change) installRelease(ctx context.Context, deployment *compile.Deployment) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	if c.stored.Damage != nil {
		return c.stored.Damage
	}
	passed := c.audit(ctx, deployment)
	if err := c.requireGate(ctx, deployment); err != nil || !passed {
		return err
	}
	return c.convergeRelease(ctx, deployment)
}

func (c *change) convergeRelease(ctx context.Context, deployment *compile.Deployment) error {
	desired := c.desire()
	current := desired.Ledger.CurrentGeneration()
	desired.Previous, _ = release.Load(c.store, current.Release) // A damaged one is replaced.
	if err := errors.Join(c.checkNamesake(deployment), c.checkDataIsThere(desired.Previous, deployment)); err != nil {
		return err
	}
	built, model, err := c.buildRelease(ctx, deployment)
	if err != nil {
		return err
	}
	desired.Release, desired.Containers, desired.NewBinds = built, plan.Deploy, release.BindsToCreate(ctx, deployment.Model.Project)
	desired.Aim = release.Aim{ByHand: release.ReplaceAll, Moves: state.Moves{}, Force: c.options.Force, Installing: true}
	for _, service := range built.Services {
		desired.Aim.Moves[service.Name] = state.Move{}
	}
	inputs := inputsOf(deployment)
	generation := c.releaseGeneration(current, built, desired.Previous, inputs)
	desired.Ledger, desired.IfFailed = withRelease(desired.Ledger, generation), &generation
	desired.Objects = append(desired.Objects, model, state.Encode(built))
	if desired.Ledger.CurrentGeneration().Inputs == generation.Inputs {
		desired.Objects = append(desired.Objects, state.Encode(inputs))
	}
	return c.converge(ctx, desired)
}

// checkDataIsThere refuses to take a bind mount that the stack has had, and that is gone, for a new one.
func (c *change) checkDataIsThere(previous *release.Release, deployment *compile.Deployment) error {
	if previous == nil || c.options.Force {
		return nil
	}
	var errs []error
	wanted := bindmount.Sources(deployment.Model.Project)
	for _, source := range previous.Sources {
		if slices.ContainsFunc(wanted, func(s bindmount.Source) bool { return s.Path == source.Path }) {
			errs = append(errs, source.Missing())
		}
	}
	return errors.Join(errs...)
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
	images, err := c.fetchImages(ctx, deployment)
	if err != nil {
		return nil, nil, err
	}
	source := release.Source{
		Store: c.store, Model: deployment.Model, Policy: c.stored.Policy, Images: images,
		HopToken: deployment.HopToken().Reveal(), AgentID: observe.ReadPrograms().Agent.ID,
		PublicURL: strings.TrimSpace(deployment.Env.Reveal("SWITCHYARD_PUBLIC_URL")),
	}
	var findings finding.List
	for name, service := range deployment.Model.Services() {
		image := images[release.ImageName(deployment.Model.Project, service)]
		findings = append(findings, preflight.AuditImageEnv(deployment, name, image.Config.Env)...)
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

// fetchImages pulls and builds, and returns the images by name.
func (c *change) fetchImages(ctx context.Context, deployment *compile.Deployment) (map[string]docker.Image, error) {
	host := release.Host{Store: c.store, Docker: c.observer.Docker, Progress: c.options.Progress, Lock: c.locks.stack}
	fetch, err := host.PlanFetch(ctx, deployment.Model.Project, c.options.Pull)
	switch {
	case err != nil:
	case !c.options.DryRun:
		err = host.Fetch(ctx, &fetch)
	case len(fetch.Services()) > 0:
		c.result.note("A real run first pulls or builds the images of %s, and re-creates any whose image has changed.", strings.Join(fetch.Services(), ", "))
	}
	return fetch.Images, err
}
