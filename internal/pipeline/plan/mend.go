package plan

import (
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// Mend returns the steps that bring the kernel and UFW in line with the records as they are.
// It changes no record, so it needs no stack's lock, and a slow run holds up neither a deadline nor the return of a lost rule.
func Mend(host observe.Host) Plan {
	return Plan{Steps: slices.Concat(MendGate(host.Gate).Steps, MendUFW(host.Stacks, host.UFW).Steps)}
}

// MendUFW is the part of Mend that is about UFW.
func MendUFW(stacks []state.Snapshot, firewall observe.Answer[ufw.Host]) Plan {
	if firewall.Err != nil {
		return Plan{}
	}
	var all steps
	host := observe.Host{Stacks: stacks, UFW: firewall}
	for _, stack := range stacks {
		// A damaged stack's rules stay, so that they need not be written again once it is mended.
		if stack.Damage == nil {
			p := newPlanner(Desired{Stack: stack.Name()}, host, observe.Stack{})
			all = append(all, p.ufwRules(stack.Gate()).failing(Report)...)
			host.UFW.Value = p.ufw
		}
	}
	return Plan{Steps: slices.Concat(all, newPlanner(Desired{}, host, observe.Stack{}).judgeBridges(policy.Gate{}))}
}

// MendFronts does the same for the fronts of a stack whose change has expired. running is the settled generation's release.
func MendFronts(stack state.Snapshot, running *release.Release, seen observe.Stack) (Plan, error) {
	p := newPlanner(Desired{Stack: stack.Name(), Release: running}, observe.Host{Stacks: []state.Snapshot{stack}}, seen)
	all, err := p.configs(stack.Gate())
	return p.result(all), err
}

// MendGate is the part of Mend that needs only the kernel.
func MendGate(gate observe.Gate) Plan {
	if gate.Drift() == "" {
		return Plan{}
	}
	return Plan{Steps: steps{{Action: LoadGate{}}}}
}

// EndTrial returns the kernel to the stack's stored generation, or to its fallback if that is damaged.
func EndTrial(stack state.Snapshot) Plan {
	if stack.Trial == nil {
		return Plan{}
	}
	return Plan{Stack: stack.Name(), Steps: steps{{Action: SetTrial{}, Quiet: true}, {Action: LoadGate{}}}}
}

// Convert returns the steps for a host that has a table for each stack. The new guard deletes those once it holds the one gate.
func Convert(host observe.Host) Plan {
	p := newPlanner(Desired{}, host, observe.Stack{})
	all := slices.Concat(steps{{Action: LoadGate{}}}, p.installUnits(nil), MendUFW(host.Stacks, host.UFW).Steps)
	for _, stack := range host.Stacks {
		all.quietly(Reserve{stack.Store})
	}
	return p.result(all)
}
