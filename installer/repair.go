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

// Repair converges a stack on its current generation, without reading its files. With no name it repairs every stack.
func Repair(ctx context.Context, name string, options Options) (*Result, error) {
	return asOperator(ctx, options, func(s *session) error {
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
	desired := c.desire()
	var err error
	if desired.Release, err = release.Load(c.store, desired.Ledger.CurrentGeneration().Release); err != nil {
		return err
	}
	project := c.observer.Project(ctx, c.store.Stack, false)
	desired = desired.Following(c.stored.State, project.Value, false)
	// The gate is mended even if Docker does not answer.
	if project.Err == nil && (desired.Release != nil || c.stored.State.Deploying) {
		desired.Containers = plan.Deploy
	}
	c.result.report(finding.Of(project.Err)...)
	return c.converge(ctx, desired)
}
