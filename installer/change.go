package installer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/compose-spec/compose-go/v2/cli"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/internal/system/leased"
)

// change is one command's work on one stack.
type change struct {
	*session
	store state.Store
	// beforeLock is the stack's records before the run waited for anything, and stored is the same once it has the stack's lock.
	beforeLock, stored state.Snapshot
	// closing is the record under which this run takes access away.
	closing state.Closing
	// wouldClose is the steps that a real run takes even if it is then refused. Only a dry run has any.
	wouldClose []string
	// earlierSteps and earlierAccess count what the command had done before this change.
	earlierSteps, earlierAccess int
	// goal is the history that the run has set out to store.
	goal state.Ledger
}

// change runs work on a stack. If that fails, the stack ends in a whole generation, less the access that the run took away.
func (s *session) change(ctx context.Context, name string, work func(*change) error) error {
	if !state.ValidName(name) {
		return rule.StackName.Refuse("a stack's name is 1 to 64 lower-case letters, digits, - and _", "Set another `name:` in the Compose file.")
	}
	c := &change{session: s, store: storeOf(name), closing: state.NewClosing(operator()), earlierSteps: len(s.result.Steps), earlierAccess: len(s.result.Access)}
	c.beforeLock = c.store.Snapshot()
	c.stored = c.beforeLock
	s.result.Stack, s.result.Generation = name, c.beforeLock.Settled().Current
	if err := work(c); err != nil {
		return c.abandon(ctx, err)
	}
	return nil
}

// changeInstalled is change for the stack that is named, or whose folder this is, or the only one.
func (s *session) changeInstalled(ctx context.Context, name string, work func(*change) error) error {
	chosen, err := state.Host.Choose(name)
	if err != nil {
		return err
	}
	if name == "" && inAnotherStacksFolder(storeOf(chosen)) {
		return rule.NotInstalled.Refuse("the stack in this folder is not installed, and "+chosen+" is from another folder", "If you mean that one, add: --stack "+chosen)
	}
	return s.change(ctx, chosen, work)
}

func inAnotherStacksFolder(store state.Store) bool {
	hasComposeFile := slices.ContainsFunc(cli.DefaultFileNames, func(name string) bool {
		_, err := os.Stat(name)
		return err == nil
	})
	// A folder that is gone may have moved here.
	_, err := os.Stat(store.Folder())
	return hasComposeFile && err == nil && !store.InFolder()
}

// closeFirst takes away the access that wanted does not give, before the run waits for any lock or for Docker.
// A port that wanted has no more is closed only if fits says that the new ones can be had. Otherwise a refused change would cut off every peer.
func (c *change) closeFirst(ctx context.Context, wanted policy.Policy, fits func() error) error {
	if c.superseded(wanted) {
		return nil // It is refused under the lock, and must not close what the newer run admits.
	}
	// A signal must not come between a closing and its write to the disk.
	ctx = context.WithoutCancel(ctx)
	closing := func(remaining policy.Policy, stack state.Snapshot) plan.Plan {
		return plan.Closing(plan.Desired{Stack: c.store.Stack, Policy: remaining, Closing: &c.closing, Revert: c.revert()}, stack)
	}
	staying := plan.WithoutMoves(wanted, c.beforeLock.InForce())
	peers := closing(staying, c.beforeLock)
	if c.options.DryRun {
		c.wouldClose = peers.Lines()
		return nil // The whole plan shows these steps too.
	}
	if err := c.perform(ctx, peers); err != nil {
		return err
	}
	c.store.NoteRequest(state.Request{Began: c.began, Policy: wanted})
	if len(staying.Ports) == len(wanted.Ports) && len(staying.HostPorts) == len(wanted.HostPorts) {
		return nil
	}

	stack := c.beforeLock
	if len(peers.Steps) > 0 {
		stack.Closings = c.store.Snapshot().Closings
	}
	ports := closing(wanted, stack)
	switch {
	case len(ports.Steps) == 0 || fits() != nil:
		return nil //nolint:nilerr // The objection is raised again under the lock.
	case len(peers.Steps) > 0:
		return c.apply(ctx, ports) // The step is listed already.
	}
	return c.perform(ctx, ports)
}

func (c *change) superseded(wanted policy.Policy) bool {
	return plan.Superseded(state.Request{Began: c.began, Policy: wanted}, c.store.LatestRequest())
}

// lock takes the stack's lock. The run that had it may have died, so this recovers first.
func (c *change) lock(ctx context.Context) error {
	if err := c.locks.takeStack(ctx, c.store); err != nil {
		return err
	}
	var err error
	c.stored, err = c.recover(ctx, c.store)
	// A recovery that fails must not stop anyone from closing a port.
	for _, f := range finding.Of(err) {
		f.Severity = finding.Warning
		f.Message = "while recovering from an earlier run: " + f.Message
		c.result.report(f)
	}
	c.result.Generation = c.stored.Settled().Current
	return nil
}

// lockInstalled is lock for a command that needs a stack's history.
func (c *change) lockInstalled(ctx context.Context) error {
	if err := c.lock(ctx); err != nil {
		return err
	}
	if c.stored.HistoryLost {
		return c.stored.Damage
	}
	if c.stored.Settled().Current == 0 {
		return rule.NotInstalled.Refuse(c.store.Stack+" is no longer installed", "Run `sudo install-web-gate` in the stack's folder.")
	}
	return nil
}

// acceptDamage lets --force go on from a history that is lost, with only the closed fallback to tell what is in use.
func (c *change) acceptDamage(desired *plan.Desired) error {
	if !c.stored.HistoryLost {
		return nil
	}
	if _, damaged := errors.AsType[*state.Damaged](c.stored.Damage); !damaged || !c.options.Force {
		return c.stored.Damage
	}
	desired.InUse = c.stored.Fallback
	desired.DamagedState = c.store.Raw()
	c.result.note("The damaged history of %s is set aside in %s.", c.store.Stack, leased.BackupDir)
	return nil
}

// desire starts from the stack as it is stored, with the command's options.
func (c *change) desire() plan.Desired {
	desired := plan.AsRecorded(c.stored, "", now())
	desired.Force, desired.Revert = c.options.Force, c.revert()
	return desired
}

// desirePolicy is desire for a command that states the whole policy. That replaces the closings that came before it, and no later one.
func (c *change) desirePolicy(wanted policy.Policy) (plan.Desired, error) {
	if c.superseded(wanted) || plan.Readmits(wanted, c.beforeLock, c.stored) {
		return plan.Desired{}, rule.Overtaken.Refuse("while this run waited, a newer one or a deadline changed who is admitted",
			"Check `sudo switchgate history`. If this change is still wanted, run the command again.")
	}
	desired := plan.Desired{
		Stack: c.store.Stack, Ledger: c.stored.Settled(), Policy: wanted, InUse: c.stored.State.InUse,
		Closing: &c.closing, Force: c.options.Force, Revert: c.revert(), OnUnconfirmed: c.stored.AwaitsConfirmation(), Time: now(),
	}
	for _, closing := range c.beforeLock.Closings {
		desired.Absorbs = append(desired.Absorbs, closing.Name)
	}
	return desired, nil
}

func (c *change) revert() *plan.Revert {
	if c.options.ConfirmWithin == 0 {
		return nil
	}
	timer := fmt.Sprintf("switchgate-revert-%s-%d.timer", c.store.Stack, time.Now().UnixMilli())
	return &plan.Revert{Timer: timer, Within: c.options.ConfirmWithin}
}

// converge takes the stack to what is desired.
func (c *change) converge(ctx context.Context, desired plan.Desired) error {
	c.goal = desired.Ledger
	p, err := c.plan(ctx, desired, c.stored.State)
	if err != nil {
		return err
	}
	if err := c.perform(ctx, p); err != nil {
		return err
	}
	c.result.Changed = c.result.Changed || len(p.Steps) > 0
	c.result.Generation = desired.Ledger.Current
	if committed, err := c.store.Load(); err == nil && committed.Provisional != nil && !c.store.Confirmed(committed.Provisional) {
		c.result.ConfirmBy = committed.Provisional.Deadline
	}
	return nil
}

// followContainers has the gate cover what plain Compose may have changed.
func (c *change) followContainers(ctx context.Context, desired plan.Desired) plan.Desired {
	// With a release, a new port may already have been published by a `docker compose up` by hand.
	samePorts := slices.EqualFunc(c.stored.Policy.Ports, desired.Policy.Ports, func(a, b policy.Port) bool { return a.Binding == b.Binding })
	withPorts := desired.Ledger.CurrentGeneration().Release == "" || !samePorts
	project := c.observer.Project(ctx, c.store.Stack, withPorts)
	if project.Err != nil {
		c.result.report(rule.DockerUnread.Says(
			fmt.Sprintf("Docker did not say which ports and bridges the stack has now (%v), so only those that switchgate knows of are gated", project.Err),
			"Run install-web-gate once Docker answers."))
	}
	if project.Err != nil || project.Value == nil {
		return desired.Unfollowed(c.stored.Policy)
	}
	return desired.Following(c.stored.State, project.Value, withPorts)
}
