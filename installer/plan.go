package installer

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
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
	kind stepKind
}

// stepKind marks the steps that status does not report as plain drift.
type stepKind int

const (
	mending stepKind = iota
	loadingTables
	upgrading
	waiting
)

// plan is the steps that reach a target, and what the journal must know before the first.
type plan struct {
	steps     []step
	objects   [][]byte
	inUse     policy.Gate // what the gate covers; retire narrows it for the commit
	leases    []ufw.Rule  // the UFW rules that are ours once the steps have run
	dirs      []bindmount.Need
	found     state.Digest
	deploying bool
}

func (p *plan) add(says string, do func(context.Context) error) { p.addKind(mending, says, do) }

func (p *plan) addKind(kind stepKind, says string, do func(context.Context) error) {
	p.steps = append(p.steps, step{says, do, kind})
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
	containers := &plan{found: p.found} // planned first, since the gate must cover them, and run second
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
