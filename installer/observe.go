package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/gate/guard"
	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/nft"
	"switchgate/ufw"
)

// Observation is an installed stack beside what the host really does.
type Observation struct {
	Store   state.Store
	State   state.State
	Gate    policy.Gate      // what should be enforced
	Release *release.Release // nil if there is none

	// GateActive means that a table in the kernel equals Gate. Held means that it is the one that survives a flush.
	GateActive, Held bool
	Counters         map[string]nft.Counter
	Filter           ufw.Filter
	outflanked       map[ufw.Rule]bool
	// Findings has an error for every drift.
	Findings finding.List
}

// Observe compares stacks with the host. It takes no lock, and changes nothing.
func Observe(ctx context.Context, names []string) ([]Observation, error) {
	s, err := newSession(Options{})
	defer s.close()
	if err != nil {
		return nil, err
	}
	s.readFilterAhead(ctx)
	var observations []Observation
	for _, name := range names {
		s.result.Findings = nil
		observation, err := s.observe(ctx, name)
		if err != nil {
			return observations, err
		}
		observation.Findings = s.result.Findings
		observations = append(observations, observation)
	}
	return observations, nil
}

func (s *session) observe(ctx context.Context, name string) (o Observation, err error) {
	stack, damage := s.open(name)
	o.Store, o.State = stack.store, stack.state
	var t target
	if damage == nil {
		t, damage = stack.current()
	}
	if o.Release, o.Gate = t.release, t.policy.Gate().Covering(o.State.InUse); damage != nil {
		o.Gate, _, _ = guard.Stored(name)
	}
	if err := s.observeKernel(ctx, &o); err != nil {
		return o, err
	}
	s.report(nftablesServiceFindings()...)
	if damage != nil {
		s.report(finding.Of(damage)...)
		return o, nil
	}
	if o.State.Unsettled() || o.State.Current == 0 {
		s.reportUnsettled(name)
		return o, nil
	}
	return o, cmp.Or(stack.reportExposure(ctx, t, o.Gate), stack.reportDrift(ctx, t, o.Filter))
}

func (s *session) observeKernel(ctx context.Context, o *Observation) (err error) {
	want := nft.Render(o.Gate)
	o.GateActive = o.Gate.Empty()
	for _, table := range []nft.Table{want, want.Held()} {
		live, err := s.nft.Read(table.Name)
		if err != nil {
			return err
		}
		if difference := table.Difference(live); difference == "" {
			o.GateActive, o.Held, o.Counters = true, live.Guards(), live.Counters()
		} else if table.Name == want.Name && !o.Gate.Empty() && o.State.Pending == nil {
			s.fail("drift", difference, repairFix(o.Gate.Stack))
		}
	}
	if o.Filter, err = s.filter(ctx); err != nil {
		return err
	}
	request := ufw.Request{Stack: o.Store.Stack, Want: ufw.Rules(o.Gate), Leased: o.State.UFW}
	changes, _ := request.Plan(ctx, o.Filter) // the repair's plan reports the error
	o.outflanked = changes.Outflanked
	return nil
}

// UFWPins reports whether UFW admits nobody else where those of the gate's rules admit a peer.
func (o Observation) UFWPins(rules []ufw.Rule) bool {
	return !slices.ContainsFunc(rules, func(rule ufw.Rule) bool { return o.outflanked[rule] })
}

func repairFix(stack string) string { return "Run: sudo switchgate repair --stack " + stack }

func (s *session) reportUnsettled(name string) {
	if s.stackLock, _ = (state.Store{Stack: name}).Mutex().TryLock(); s.stackLock == nil {
		s.warn("in-progress", "a change to "+name+" is being made right now", "Run this again when it has finished.")
		return
	}
	unlock(&s.stackLock)
	s.fail("drift", "a change to "+name+" was interrupted or not confirmed, and is not undone yet", repairFix(name))
}

// reportDrift words each step that a repair would take, so that status and repair cannot disagree.
func (s *stack) reportDrift(ctx context.Context, t target, filter ufw.Filter) error {
	if t.deploy = t.release != nil || s.state.Deploying; !docker.Running() {
		if t.deploy {
			s.fail("drift", "Docker is not running, and neither is "+s.name, "Run: sudo systemctl start docker")
		}
		t.deploy = false
	} else if t.release != nil && filter.LacksDockerRules() {
		s.fail("docker-rules-gone", "Docker's own firewall rules are gone, as after `nft flush ruleset`: containers have no way out, and see the gateway in place of each peer",
			"Run: sudo systemctl restart docker")
	}
	p, err := s.plan(ctx, t)
	if refusal, refused := errors.AsType[finding.Refusal](err); refused {
		s.report(refusal...)
		return nil
	} else if err != nil {
		return err
	}
	tableDrift, err := s.tableDrift(t.policy.Gate().Covering(s.state.InUse), false)
	for _, step := range p.steps {
		switch {
		case step.kind == waiting || step.kind == loadingTables && tableDrift != "": // observeKernel says how it differs
		case step.kind == upgrading:
			s.warn("other-version", "the units run another build of switchgate than this one", repairFix(s.name))
		default:
			for line := range strings.Lines(step.says) {
				s.fail("drift", fmt.Sprintf("the host differs from generation %d of %s; a repair would %s", s.state.Current, s.name, strings.TrimSpace(line)), repairFix(s.name))
			}
		}
	}
	return err
}

// reportExposure is about containers that are open, or out of reach, although the kernel has the generation's gate.
func (s *stack) reportExposure(ctx context.Context, t target, gate policy.Gate) error {
	s.report(s.releaseBehind(t)...)
	strays, err := s.strayBridges(ctx, t, gate)
	for _, bridge := range strays {
		s.fail("bridge-unguarded", fmt.Sprintf("%s has a bridge that the gate does not cover, %s, so other machines can reach its containers at %s", s.name, bridge.Name, bridge.Subnet), repairFix(s.name))
	}
	return err
}

// History returns a stack's generations.
func History(name string) (stack string, stored state.State, err error) {
	if err = RequireRoot(); err == nil {
		stack, err = Choose(name)
	}
	if err == nil {
		stored, err = state.Store{Root: state.Host, Stack: stack}.Load()
	}
	return stack, stored, err
}
