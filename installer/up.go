package installer

import (
	"context"
	"errors"
	"time"

	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
)

// Up checks the input, installs its gate and deploys it. It stops at the first of these that fails.
func Up(ctx context.Context, input compile.Input, options Options) (*Result, error) {
	return withDeployment(ctx, input, options, func(s *session, deployment *compile.Deployment) error {
		if !s.audit(ctx, deployment) {
			return nil
		}
		stack := deployment.Policy.Stack
		if err := s.fetchAhead(ctx, deployment); err != nil {
			return err
		}
		err := s.change(ctx, stack, func(c *change) error {
			_, err := c.convergeGate(ctx, deployment)
			return err
		})
		if err != nil || s.result.Findings.Blocks() {
			return err
		}
		if options.DryRun && s.result.Changed {
			s.result.note("A real run would then deploy the stack behind that gate.")
			return nil
		}
		s.observer.DropReadAhead()
		// The release is a change of its own, so that its failure does not take the gate back.
		gateTimer := s.executor.Armed()
		err = s.change(ctx, stack, func(c *change) error { return c.releaseBehindGate(ctx, deployment) })
		if err != nil && gateTimer != "" {
			return errors.Join(err, s.revertNow(context.WithoutCancel(ctx), storeOf(stack)))
		}
		return err
	})
}

func (c *change) releaseBehindGate(ctx context.Context, deployment *compile.Deployment) error {
	if err := c.lockInstalled(ctx); err != nil {
		return err
	}
	if err := c.requireGate(ctx, deployment); err != nil {
		return err
	}
	return c.convergeRelease(ctx, deployment)
}

// fetchAhead pulls and builds before a time to confirm begins, which that could otherwise use up.
func (s *session) fetchAhead(ctx context.Context, deployment *compile.Deployment) error {
	if s.options.ConfirmWithin == 0 || s.options.DryRun || !storeOf(deployment.Policy.Stack).Exists() {
		return nil
	}
	defer s.locks.releaseAll()
	return s.change(ctx, deployment.Policy.Stack, func(c *change) error {
		if err := c.lock(ctx); err != nil {
			return err
		}
		_, err := c.fetchImages(ctx, deployment)
		s.options.Pull = false
		return err
	})
}

// revertNow ends the time to confirm, since a provisional change that fails is reverted at once.
func (s *session) revertNow(ctx context.Context, store state.Store) error {
	stored := store.Snapshot()
	if s.locks.stack == nil || !stored.AwaitsConfirmation() {
		return nil
	}
	if err := s.apply(ctx, plan.Expire(stored)); err != nil {
		return err
	}
	stored, err := s.recover(ctx, store)
	s.result.Access, s.result.Generation, s.result.ConfirmBy = []string{}, stored.Settled().Current, time.Time{}
	return err
}
