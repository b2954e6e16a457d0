package plan

import (
	"reflect"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/state"
	"switchgate/nft"
)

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
		trial.Revert = &state.Provisional{Timer: p.desired.Revert.Timer}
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
