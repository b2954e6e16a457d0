package installer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"switchgate/internal/bindmount"
	"switchgate/internal/finding"
	"switchgate/internal/policy"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// target is what the host should come to.
type target struct {
	ledger  state.Ledger // with no current generation, the stack leaves the host
	policy  policy.Policy
	release *release.Release // nil for none
	objects [][]byte         // what the ledger names that may not be stored yet

	deploy    bool // converge the containers too, which needs Docker
	uninstall bool // leave no container running, rather than restoring those that we found
	// recovering means that a step of an earlier run may be half done, in a way that cannot be observed.
	recovering bool
}

// step is one change. It can be run again after an interruption at any point.
type step struct {
	says string // empty for housekeeping that goes with other steps
	do   func(context.Context) error
}

// plan is the steps that reach a target, and what the journal must know before the first.
type plan struct {
	steps     []step
	objects   [][]byte
	inUse     policy.Gate
	leases    []ufw.Rule // the UFW rules that are ours once the steps have run
	dirs      []bindmount.Need
	found     state.Digest
	deploying bool
}

func (p *plan) add(says string, do func(context.Context) error) {
	p.steps = append(p.steps, step{says, do})
}

func (p *plan) summary() []string {
	var lines []string
	for _, step := range p.steps {
		if step.says != "" {
			lines = append(lines, strings.Split(step.says, "\n")...)
		}
	}
	return lines
}

// plan observes the host, and changes nothing.
func (s *stack) plan(ctx context.Context, t target) (*plan, error) {
	p := &plan{objects: t.objects, inUse: s.state.InUse, leases: s.state.UFW, found: s.state.Found}
	if same(t.ledger, s.state.Ledger) && slices.ContainsFunc(t.objects, func(object []byte) bool { return !s.store.Has(object) }) {
		p.add("store the damaged records of the generation again", func(context.Context) error { return nil }) // begin does it
	}
	containers := &plan{found: p.found}
	if t.deploy {
		if err := s.planContainers(ctx, containers, t); err != nil {
			return nil, err
		}
		p.objects, p.dirs, p.found, p.deploying = append(p.objects, containers.objects...), containers.dirs, containers.found, len(containers.steps) > 0
	}
	if t.ledger.Current == 0 {
		p.steps = containers.steps
		return p, s.planRemoval(ctx, p, t)
	}
	if t.deploy && t.release != nil {
		if p.inUse = t.release.Uses; p.deploying {
			p.inUse = t.release.Uses.Covering(s.state.InUse).Closed()
		}
	} else if p.deploying {
		p.inUse = containers.inUse.Covering(s.state.InUse).Closed()
	}
	if err := s.planGate(ctx, p, t, t.policy.Gate().Covering(p.inUse)); err != nil {
		return nil, err
	}
	p.steps = append(p.steps, containers.steps...)
	if p.deploying {
		p.add("", func(ctx context.Context) error { return s.retire(ctx, p, t, containers.inUse) })
	}
	return p, nil
}

// retire narrows the gate to what is in use now that the old containers are gone.
func (s *stack) retire(ctx context.Context, p *plan, t target, inUse policy.Gate) error {
	before, after := t.policy.Gate().Covering(p.inUse), t.policy.Gate().Covering(inUse)
	if p.inUse = inUse; same(before, after) {
		return nil
	}
	narrowing := &plan{}
	t.recovering = false
	if err := s.planGate(ctx, narrowing, t, after); err != nil {
		return err
	}
	p.leases = narrowing.leases
	return s.run(ctx, narrowing)
}

func same[T any](a, b T) bool { return bytes.Equal(state.Encode(a), state.Encode(b)) }

// converge takes the host to t, or leaves it as it was.
func (s *stack) converge(ctx context.Context, t target) error {
	stored := s.state
	p, err := s.plan(ctx, t)
	if err != nil {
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
	case before.Current == 0:
		s.note("The host is as it was before.")
	default:
		s.result.Changed = true
		s.note("The stack is uninstalled all the same.")
	}
	return cause
}
