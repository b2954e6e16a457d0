package installer

import (
	"context"
	"errors"
	"time"

	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Repair converges a stack on its current generation, and brings back nothing that the operator has replaced. With no name it repairs every stack.
func Repair(ctx context.Context, name string, options Options) (*Result, error) {
	return asOperator(ctx, options, func(s *session) error {
		s.observer.VerifyPrograms()
		repair := func(c *change) error { return c.repair(ctx) }
		installed, err := state.Host.Stacks()
		if err != nil {
			return err
		}
		if name == "" && len(installed) == 1 {
			name = installed[0]
		}
		if name != "" || len(installed) == 0 {
			return s.changeInstalled(ctx, name, repair)
		}
		var errs []error
		for _, stack := range installed {
			errs = append(errs, s.change(ctx, stack, repair))
			s.observer.DropReadAhead()
			if s.result.Generation != 0 {
				s.result.note("%s is at generation %d.", stack, s.result.Generation)
			}
			if !s.result.ConfirmBy.IsZero() {
				s.result.note("It reverts unless you run: sudo switchgate confirm --stack %s", stack)
			}
			s.result.Stack, s.result.Generation, s.result.ConfirmBy = "", 0, time.Time{}
		}
		return errors.Join(errs...)
	})
}

func (c *change) repair(ctx context.Context) error {
	if err := c.lockInstalled(ctx); err != nil {
		if !c.store.Exists() && c.result.Changed {
			return nil // Recovery took back a first install, or finished an uninstall.
		}
		return err
	}
	if c.stored.Damage != nil {
		return c.stored.Damage
	}
	if !c.options.DryRun {
		_ = c.follow(ctx, c.stored, false) // The plan below covers the same bridges, and says so if Docker does not answer.
		c.stored = c.store.Snapshot()
		c.result.Changed = c.result.Changed || !state.Same(c.stored.State, c.beforeLock.State)
		c.observer.DropReadAhead()
	}
	desired := c.desire()
	var err error
	if desired.Release, err = release.Load(c.store, desired.Ledger.CurrentGeneration().Release); err != nil {
		return err
	}
	if done, err := c.mendBeforeDocker(ctx, &desired); done {
		return err
	}
	project := c.observer.Project(ctx, c.store.Stack, false)
	desired = desired.Following(c.stored.State, project.Value, false)
	// The gate is mended even if Docker does not answer.
	if project.Err == nil && c.stored.State.MayHaveContainers() {
		desired.Containers, desired.Aim = plan.Deploy, release.Aim{ByHand: release.ReplaceUnedited}
	}
	c.result.report(finding.Of(project.Err)...)
	return c.converge(ctx, desired)
}
