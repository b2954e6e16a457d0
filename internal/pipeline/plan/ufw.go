package plan

import (
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/state"
	"switchgate/ufw"
)

const ufwFix = "Allow your SSH port first (such as `sudo ufw allow 22/tcp`), then run `sudo ufw enable`, or `sudo ufw reload` if it was on."

// ufwLayer repeats the gate in UFW. What is wrong with UFW is reported, and holds up nothing else.
func (p *planner) ufwLayer(gate policy.Gate) steps {
	if p.host.UFW.Err != nil {
		p.report(finding.Of(p.host.UFW.Err)...)
		return nil
	}
	filter := p.ufw.Filter
	if !filter.Active() && filter.Unreadable() == nil && !gate.Empty() {
		p.report(rule.UFWInactive.Says("UFW is not active (it is disabled, or a flush took its rules), so that layer is missing and the nft gate stands alone", ufwFix))
	}
	p.report(filter.ShutIn(ufw.Bridges(gate))...)
	// A bridge that UFW judges without its rules drops the admitted peers. So they come before it is judged, and go after.
	var retiring steps
	if slices.ContainsFunc(gate.Bridges, func(bridge policy.Bridge) bool { return bridge.Retired }) {
		retiring = p.judgeBridges(gate)
	}
	return slices.Concat(retiring, p.ufwRules(gate), p.judgeBridges(gate))
}

func (p *planner) ufwRules(gate policy.Gate) steps {
	request := ufw.Request{Stack: p.desired.Stack, Want: ufw.Rules(gate), Leased: p.leases, Force: p.desired.Force}
	changes, err := request.Plan(p.ufw)
	if err != nil {
		p.report(finding.Of(err)...)
		return nil
	}
	p.report(slices.Concat(changes.Findings, changes.Defeats)...)
	p.leases = changes.Leases
	if !changes.Changes() {
		return nil
	}
	var all steps
	if len(changes.Overridden) > 0 {
		all.add(KeepCopy{Of: "the changed UFW rules", Name: "ufw-" + request.Stack + ".rules", Content: []byte(strings.Join(changes.Overridden, ""))})
	}
	all.add(SyncUFW{Request: request, Filter: p.ufw.Filter, Changes: changes})
	p.ufw = p.ufw.After(changes)
	return all
}

func (p *planner) judgeBridges(gate policy.Gate) steps {
	own, all := ufw.Bridges(gate), ufw.Bridges(append(state.Gates(p.host.Others(p.desired.Stack)), gate)...)
	if p.ufw.Filter.ForwardsExactly(all) {
		return nil
	}
	before := p.ufw.Filter
	p.ufw = p.ufw.AfterForwarding(all)
	// A change to the chains that is about other stacks' bridges is theirs to show.
	return steps{{Action: JudgeBridges{own}, Quiet: before.Judges(own) == p.ufw.Filter.Judges(own) || !p.ufw.Filter.Judges(own)}}
}

func asLeases(rules []ufw.Rule) []state.Lease {
	var leases []state.Lease
	for _, rule := range rules {
		leases = append(leases, state.Lease(rule))
	}
	return leases
}
