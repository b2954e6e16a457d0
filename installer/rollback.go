package installer

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Rollback returns a stack to generation to, or with 0 to the current one's parent. It needs none of the stack's files.
func Rollback(ctx context.Context, name string, to int, options Options) (*Result, error) {
	return asOperator(ctx, options, func(s *session) error {
		return s.changeInstalled(ctx, name, func(c *change) error { return c.rollback(ctx, to) })
	})
}

func (c *change) rollback(ctx context.Context, to int) error {
	// The generation is chosen now, so that a run that this one waits for cannot change which is meant.
	generation, err := c.findGeneration(to)
	if err != nil {
		return err
	}
	wanted, err := c.store.Policy(generation)
	if err != nil {
		return err
	}
	if _, err := release.Load(c.store, generation.Release); err != nil {
		return err
	}
	fits := func() error {
		_, err := c.checkFit(ctx, wanted, c.beforeLock.State.InUse)
		return err
	}
	if err := c.closeFirst(ctx, wanted, fits); err != nil {
		return err
	}
	if err := c.lockInstalled(ctx); err != nil {
		return err
	}
	desired, err := c.desireGeneration(ctx, generation.Number, wanted)
	if err != nil {
		return err
	}
	c.result.Access = append(c.result.Access, policy.Changes(c.stored.Policy.Gate(), wanted.Gate())...)
	if err := c.converge(ctx, desired); err != nil || !c.result.Changed {
		return err
	}
	c.result.note("Data in volumes and bind mounts is not rolled back.")
	c.result.report(plan.ReleaseBehind(wanted, desired.Release)...)
	c.noteDifferences(generation)
	return nil
}

// findGeneration takes damage to the generation that we leave as a reason to roll back, not as an obstacle.
func (c *change) findGeneration(number int) (state.Generation, error) {
	if c.stored.HistoryLost {
		return state.Generation{}, c.stored.Damage
	}
	ledger := c.stored.Settled()
	number = cmp.Or(number, ledger.CurrentGeneration().Parent)
	if number == 0 {
		return state.Generation{}, rule.NoParent.Refuse(fmt.Sprintf("generation %d is the first, so there is nothing to roll back to", ledger.Current),
			"To remove the stack and its gate, run: sudo switchgate uninstall")
	}
	generation, kept := ledger.Find(number)
	if !kept {
		return generation, rule.NoGeneration.Refuse(fmt.Sprintf("%s has no generation %d; only the last %d are kept", c.store.Stack, number, state.Kept),
			"`sudo switchgate history` lists them. Name one with --to, or run `sudo switchgate uninstall`.")
	}
	return generation, nil
}

func (c *change) desireGeneration(ctx context.Context, number int, wanted policy.Policy) (plan.Desired, error) {
	generation, err := c.findGeneration(number)
	if err != nil {
		return plan.Desired{}, err
	}
	desired, err := c.desirePolicy(wanted)
	if err != nil {
		return desired, err
	}
	// The install that this run waited for may have given the generation its release.
	if desired.Release, err = release.Load(c.store, generation.Release); err != nil {
		return desired, err
	}
	if current := desired.Ledger.CurrentGeneration(); generation.Release != current.Release || c.stored.State.Deploying {
		running, _ := release.Load(c.store, current.Release) // With a damaged one, no image is known to have changed.
		desired.Containers = plan.Deploy
		desired.Aim = release.Aim{ByHand: release.ReplaceAll, Moves: release.MovesBetween(desired.Ledger, number, running, desired.Release), Force: c.options.Force}
		// An ancestor's images have run on the data before, so a failure may go forward again.
		if !desired.Ledger.DescendsFrom(number) {
			desired.IfFailed = &generation
		}
		if err := c.awaitSources(ctx, desired.Release); err != nil {
			return desired, err
		}
	}
	desired.Ledger.Current = number
	desired = c.followContainers(ctx, desired)
	if err := c.locks.takeHost(ctx); err != nil {
		return desired, err
	}
	warnings, err := c.checkFit(ctx, wanted, desired.InUse)
	c.result.report(warnings...)
	return desired, err
}

// awaitSources gives a disk that is not mounted yet some time. The plan refuses if it is still missing then.
func (c *change) awaitSources(ctx context.Context, r *release.Release) error {
	if r == nil || c.options.DryRun {
		return nil
	}
	return release.Host{Store: c.store, Progress: c.options.Progress}.AwaitSources(ctx, r, min(release.AddressPatience, c.options.Timeout))
}

// noteDifferences says how the .env, which is never edited, differs from what generation was made from.
func (c *change) noteDifferences(generation state.Generation) {
	then, err := c.store.Get[state.Inputs](generation.Inputs)
	if err != nil || len(then.Keys) == 0 {
		return
	}
	path := printable.Path(then.EnvFile)
	env, findings := compile.OpenEnv(then.EnvFile, false)
	if env == nil || findings.Blocks() {
		c.result.note("%s cannot be read, so it was not compared with generation %d.", path, generation.Number)
	} else if keys := then.ChangedKeys(state.Inputs{Keys: fingerprints(env)}); len(keys) > 0 {
		c.result.note("%s is unchanged, and differs from generation %d in %s. The next install applies it again.", path, generation.Number, strings.Join(shownKeys(keys), ", "))
	}
}
