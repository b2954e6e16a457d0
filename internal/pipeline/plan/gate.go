package plan

import (
	"reflect"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/state"
	"switchgate/nft"
)

// Closing returns only the steps that take access away. They are the first steps of For, and need nothing but the stack's records,
// so a run takes them before it waits for anything.
func Closing(desired Desired, stack state.Snapshot) Plan {
	p := newPlanner(desired, observe.Host{Stacks: []state.Snapshot{stack}, Gate: observe.Gate{Ordinary: observe.Copy{Drift: "unread"}}}, observe.Stack{})
	return p.result(p.close())
}

// close takes nothing away ahead of a provisional change, since that must revert as a whole.
func (p *planner) close() steps {
	if p.desired.Closing == nil || p.desired.Revert != nil {
		return nil
	}
	closing, isOwn := *p.desired.Closing, func(c state.Closing) bool { return c.Name == p.desired.Closing.Name }
	recorded := slices.IndexFunc(p.records.Closings, isOwn)
	if recorded >= 0 {
		// The run has closed once already. It closes again only if another run has admitted somebody since.
		if policy.Revoked(p.records.InForce(), p.desired.Policy).Empty() {
			return nil
		}
	}
	others := p.records
	others.Closings = slices.DeleteFunc(slices.Clone(others.Closings), isOwn)
	closing.Revocation = policy.Revoked(others.InForce(), p.desired.Policy)
	if closing.Revocation.Empty() {
		return nil
	}
	p.records.Closings = append(others.Closings, closing)
	p.loaded = new(p.records.Gate())
	// If the disk refuses, the commit may still succeed. The installer reports a closing that neither has stored.
	return steps{{Action: Close{closing}}, {Action: KeepClosing{closing}, Quiet: true, OnFailure: Ignore}}
}

// absorbed reports whether the commit ends a closing.
func (p *planner) absorbed(closing state.Closing) bool {
	return slices.Contains(p.desired.Absorbs, closing.Name) || p.desired.Closing != nil && closing.Name == p.desired.Closing.Name
}

// gateOnceCommitted is the desired gate, less what runs that are still waiting have revoked.
func (p *planner) gateOnceCommitted(inUse policy.Gate) policy.Gate {
	committed := state.Snapshot{Policy: p.desired.Policy, State: state.State{InUse: inUse}}
	committed.Closings = slices.DeleteFunc(slices.Clone(p.records.Closings), p.absorbed)
	return committed.Gate()
}

// beginTrial puts the desired gate in the kernel, without committing to it.
func (p *planner) beginTrial(inUse policy.Gate) steps {
	trial := &state.Trial{Policy: p.desired.Policy, InUse: inUse, First: p.desired.First}
	if p.desired.Revert != nil && p.changesPolicy() {
		trial.Deadline = &state.Provisional{Timer: p.desired.Revert.Timer}
	}
	stored, onTrial := p.records, p.records
	stored.Trial = nil
	onTrial.Trial, onTrial.TrialOver = trial, false
	if trial.First == nil && reflect.DeepEqual(stored.Gate(), onTrial.Gate()) {
		onTrial = stored
	}
	var all steps
	if onTrial.Trial != nil || p.records.Trial != nil {
		all.quietly(SetTrial{onTrial.Trial})
	}
	p.records = onTrial
	return append(all, p.load()...)
}

// load brings the kernel in line with the records.
func (p *planner) load() steps {
	before, gate := p.loaded, p.records.Gate()
	p.loaded = &gate
	if before != nil && sameRules(*before, gate) {
		return nil
	}
	return steps{{Action: LoadGate{}}}
}

// sameRules reports whether two gates give the same table. They may differ in what no rule names, such as a container's address.
func sameRules(a, b policy.Gate) bool {
	if !slices.EqualFunc(a.Ports, b.Ports, func(a, b policy.GatedPort) bool { return slices.Equal(a.Allow, b.Allow) }) {
		return false
	}
	return reflect.DeepEqual(a, b) || nft.Render(a).Difference(new(nft.Render(b))) == ""
}

func (p *planner) saveFallback(gate policy.Gate) steps {
	closed := gate.Closed()
	if p.fallback != nil && state.Same(*p.fallback, closed) {
		return nil
	}
	p.fallback = &closed
	return steps{{Action: SaveFallback{closed}}}
}

// narrowGate drops from the other layers what only the replaced containers used.
func (p *planner) narrowGate(during, after policy.Gate) steps {
	if state.Same(during, after) {
		return nil
	}
	gate := p.gateOnceCommitted(after)
	return slices.Concat(p.saveFallback(gate), p.ufwLayer(gate))
}

// Overtaken reports whether wanted admits someone whom another run has revoked between two readings of the stack's records.
func Overtaken(wanted policy.Policy, before, after state.Snapshot) bool {
	if before.Settled().Active().Policy == after.Settled().Active().Policy || after.Settled().Current == 0 {
		return false
	}
	before.Trial = nil
	lost := policy.Revoked(before.InForce(), after.Policy)
	return !policy.Revoked(wanted, wanted.Without(lost)).Empty()
}
