// Package plan decides what to do. Its functions take what is desired and what was observed, and return steps.
// They read nothing and change nothing, so a dry run prints the very steps that a real run takes, and status reports them as drift.
package plan

import (
	"fmt"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// planner holds the inputs, and the parts of the host that later steps depend on, as the steps so far leave them.
type planner struct {
	desired Desired
	host    observe.Host
	seen    observe.Stack
	stored  state.Snapshot // These are the stack's records before the run.

	records  state.Snapshot
	loaded   *policy.Gate // This is the stack's gate in the kernel, or nil if the kernel has drifted.
	ufw      ufw.Host
	fallback *policy.Gate
	leases   []ufw.Rule

	findings, drift finding.List
	notes           []string
}

func newPlanner(desired Desired, host observe.Host, seen observe.Stack) *planner {
	stored := host.Stack(desired.Stack)
	p := &planner{
		desired: desired, host: host, seen: seen, stored: stored,
		records: stored, ufw: host.UFW.Value, fallback: seen.StoredFallback, leases: observe.Leases(stored.State),
	}
	if host.Gate.Drift() == "" {
		p.loaded = new(stored.Gate())
	}
	return p
}

// For returns the steps that take a stack to what is desired. An error means that none may be taken.
func For(desired Desired, host observe.Host, seen observe.Stack) (Plan, error) {
	p := newPlanner(desired, host, seen)
	if desired.OnUnconfirmed && p.stored.Expired {
		return Plan{}, rule.Overtaken.Refuse("the unconfirmed change that this run builds on ran out of time, and is reverted",
			"Make that change again, and confirm it.")
	}
	containers, err := p.containers()
	if err != nil {
		return Plan{}, err
	}
	var all steps
	if desired.Ledger.Current == 0 {
		all, err = p.remove(containers)
	} else {
		all, err = p.converge(containers)
	}
	return p.result(all), err
}

func (p *planner) result(all steps) Plan {
	return Plan{Stack: p.desired.Stack, Steps: all, Findings: p.findings, Drift: p.drift, Notes: p.notes}
}

// converge has this order: take access away, record that a change has begun, make the gate whole, start containers behind it, and commit.
func (p *planner) converge(containers containerWork) (steps, error) {
	desired := p.desired
	during, after := containers.inUse(desired)
	gate := p.gateOnceCommitted(during)

	closing := p.close()
	trial := p.beginTrial(during)
	units := p.installUnits(p.saveFallback(gate))
	layers := p.ufwLayer(gate)
	configs, err := p.configs(gate)
	if err != nil {
		return nil, err
	}
	work := slices.Concat(p.restoreObjects(), layers, p.reloadForDocker(), configs, containers.steps)
	// The journal lists the UFW rules as they are before narrowGate drops some.
	leasesDuring := p.leases
	narrowing := p.narrowGate(during, after)
	docker := p.releaseDocker()
	if !slices.Concat(closing, trial, units, work, narrowing).shown() && p.recordsAreFinal() {
		return docker, nil
	}
	journal := p.journal(containers, during, leasesDuring)
	commit := slices.Concat(p.commit(containers, after, narrowing), docker)

	if desired.Revert == nil || !p.changesPolicy() {
		return slices.Concat(closing, trial, p.setDamageAside(), journal, units, work, commit), nil
	}
	// The timer runs the installed program, and must be there before the gate can lock anyone out.
	arm := steps{{Action: ArmRevert{*desired.Revert}}}
	inUseBefore := p.stored.State.InUse
	if p.stored.HistoryLost {
		inUseBefore = p.stored.Fallback
	}
	storeRevertTarget := p.journal(containerWork{found: p.stored.State.Found}, inUseBefore, nil)
	return slices.Concat(p.setDamageAside(), storeRevertTarget, units, arm, trial, journal, work, commit), nil
}

func (p *planner) changesPolicy() bool {
	return p.desired.Ledger.CurrentGeneration().Policy != p.origin().CurrentGeneration().Policy
}

// origin is the history that the state holds while the run lasts, which is where a failure ends.
func (p *planner) origin() state.Ledger {
	switch {
	case p.desired.Origin != nil:
		return *p.desired.Origin
	case p.desired.Recovering || p.desired.First != nil:
		return p.desired.Ledger
	}
	return p.stored.Settled()
}

func (p *planner) report(findings ...finding.Finding) { p.findings = p.findings.With(findings...) }

func (p *planner) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}
