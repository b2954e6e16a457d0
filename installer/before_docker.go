package installer

import (
	"context"
	"errors"
	"time"

	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/system/docker"
)

// A refusal keeps Docker down until an operator comes, so a load that fails is tried again first.
const (
	loadTries = 3
	loadPause = time.Second
)

// BeforeDocker makes sure that every stack has a gate, if only a closed one, before Docker's restart policies can start it.
func BeforeDocker(ctx context.Context, options Options) error {
	_, err := inSession(options, func(s *session) error {
		for tries := 1; ; tries++ {
			refusal, err := s.loadBeforeDocker(ctx)
			if refusal != nil || err == nil {
				return refusal
			}
			if tries == loadTries {
				return plan.GateNotLoaded(err)
			}
			time.Sleep(loadPause)
		}
	})
	return err
}

func (s *session) loadBeforeDocker(ctx context.Context) (refusal, err error) {
	host, err := s.observer.Records()
	if err != nil {
		return nil, err
	}
	host.Hold = observe.Hold{Lost: observe.LostStacks(), Deployed: observe.DeployedAmongDamaged(host.Stacks)}
	loading, refusal := plan.BeforeDocker(host)
	if err := s.apply(ctx, loading); err != nil {
		return refusal, err
	}
	for _, note := range loading.Notes {
		s.options.Progress(note)
	}
	return refusal, nil
}

// mendBeforeDocker gives a repair a first round without containers while Docker is down, since Docker cannot start until the gate is whole.
// Unless that is all that can be done, it brings desired up to date for the second round.
func (c *change) mendBeforeDocker(ctx context.Context, desired *plan.Desired) (done bool, err error) {
	if docker.Running() || !c.stored.State.MayHaveContainers() {
		return false, nil
	}
	stepsBefore := len(c.result.Steps)
	err = c.converge(ctx, *desired)
	c.locks.releaseHost()
	switch {
	case err != nil || c.result.Findings.Blocks() && !docker.Running():
		return true, err
	case c.options.DryRun && len(c.result.Steps) > stepsBefore:
		c.result.note("A real run would then start what is missing of %s.", c.store.Stack)
		return true, nil
	}
	c.observer.DropReadAhead()
	c.stored = c.store.Snapshot()
	running := desired.Release
	*desired = c.desire()
	desired.Release = running
	return false, nil
}

// giveUpStart returns failure, and has the stack's unit try no more, since only an operator can mend it. A unit that went on would hold up the boot.
func (s *session) giveUpStart(ctx context.Context, stack string, failure error) error {
	return errors.Join(failure, s.apply(context.WithoutCancel(ctx), plan.GiveUpStart(stack)))
}
