package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"switchgate/internal/output/finding"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// converge takes the host to t, or leaves it as it was.
func (s *stack) converge(ctx context.Context, t target) error {
	stored := s.state
	p, err := s.plan(ctx, t)
	if err != nil {
		s.result.Access = []string{}
		return err
	}
	steps := p.summary()
	if t.ledger.Current != 0 && !same(t.ledger, stored.Ledger) {
		steps = append(steps, fmt.Sprintf("record generation %d as current", t.ledger.Current))
	}
	s.result.Steps = append(s.result.Steps, steps...)
	if len(steps) == 0 && stored.Pending == nil && (!t.deploy || !stored.Deploying) {
		s.announceDeadline()
		return nil
	}
	if s.DryRun {
		s.result.Changed, s.result.Generation = true, t.ledger.Current
		return nil
	}
	if err = s.begin(p); err == nil {
		if err = s.run(ctx, p); err == nil {
			err = s.commit(ctx, p, t)
		}
	}
	if err != nil {
		return s.abandon(ctx, stored, err)
	}
	s.result.Changed, s.result.Generation = true, t.ledger.Current
	s.announceDeadline()
	return nil
}

// begin records everything that an undo needs, before anything changes.
func (s *stack) begin(p *plan) error {
	pending := state.Pending{Dirs: p.dirs}
	if s.state.Pending != nil {
		pending.Dirs = slices.Concat(s.state.Pending.Dirs, p.dirs)
	}
	s.state.Pending, s.state.InUse = &pending, p.inUse
	s.state.Deploying = s.state.Deploying || p.deploying
	s.lease(p.leases)
	var writes errgroup.Group
	for _, object := range p.objects {
		writes.Go(func() error { return s.store.Put(object) })
	}
	// The journal names no new object but this one, so the others need only be stored by the commit.
	if p.found != s.state.Found {
		if err := writes.Wait(); err != nil {
			return err
		}
		s.state.Found = p.found
	}
	return errors.Join(s.store.Save(s.state), writes.Wait())
}

// lease adds to the UFW rules that we may have written, and reports whether any was new.
func (s *stack) lease(rules []ufw.Rule) (grew bool) {
	leased := make(map[ufw.Rule]bool, len(s.state.UFW))
	for _, rule := range s.state.UFW {
		leased[rule] = true
	}
	for _, rule := range rules {
		if !leased[rule] {
			s.state.UFW, grew = append(slices.Clip(s.state.UFW), rule), true
		}
	}
	return grew
}

func (s *session) run(ctx context.Context, p *plan) error {
	s.readAhead = nil
	for _, step := range p.steps {
		if err := cmp.Or(context.Cause(ctx), faultPoint()); err != nil {
			return err
		}
		for line := range strings.Lines(step.says) {
			s.Progress(strings.TrimSpace(line))
		}
		if err := step.do(ctx); err != nil {
			return err
		}
	}
	return nil
}

// commit makes t current. Until its one write, recovery returns to the old generation.
func (s *stack) commit(ctx context.Context, p *plan, t target) error {
	if t.ledger.Current == 0 {
		return nil // the last steps removed the state itself
	}
	next := s.state
	next.Ledger, next.Pending, next.InUse, next.UFW = t.ledger, nil, p.inUse, p.leases
	next.Deploying = next.Deploying && !t.deploy
	if err := cmp.Or(s.setDeadline(ctx, &next, p), faultPoint()); err != nil {
		return err
	}
	if err := s.store.Save(next); err != nil {
		return err
	}
	previous := s.state
	s.state = next
	s.stopOutdatedTimer(ctx, previous)
	// A guard that restarted during the run has loaded the old generation.
	if !s.guard.Connected() {
		if err := s.enforce(ctx, t.policy.Gate().Covering(next.InUse)); err != nil {
			s.report(finding.Of(err)...)
		}
	}
	s.collect(ctx, previous, t)
	return nil
}

// abandon undoes a run that failed with cause.
func (s *stack) abandon(ctx context.Context, before state.State, cause error) error {
	if ctx.Err() != nil {
		cause = finding.Refuse("interrupted", "the run was interrupted", "Run the command again.")
	}
	s.result.Access = []string{}
	journal, err := s.store.Load()
	if s.state = journal; err == nil && (journal.Pending != nil || journal.Current == 0) {
		s.Progress("undoing the change")
		err = s.settle(context.WithoutCancel(ctx))
	}
	switch s.result.Generation = s.state.Current; {
	case err != nil:
		s.result.Changed = true
		return errors.Join(cause, finding.Refuse("undo-failed", fmt.Sprintf("the change could not be undone: %v", err),
			"The gate stays closed to strangers. Remove the cause, then run: sudo switchgate repair"))
	case s.state.Current != 0:
		s.note("The host is at generation %d, as it was before. Data is not rolled back.", s.state.Current)
		current, _ := s.current()
		s.report(s.releaseBehind(current)...)
	case before.Current == 0:
		s.note("The host is as it was before.")
	default:
		s.result.Changed = true
		s.note("The stack is uninstalled all the same.")
	}
	return cause
}
