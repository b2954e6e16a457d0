package plan

import (
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Start returns the steps of a stack unit's start, which starts what is there or what last ran.
// Findings that block mean that the start has failed, once the steps are taken.
func Start(r *release.Release, gate observe.Gate, seen observe.Stack) (Plan, error) {
	if why := gate.Inactive(); why != "" {
		return Plan{}, rule.GateInactive.Refuse("the stack is not started, because "+why, "Run: sudo switchgate repair")
	}
	if seen.Containers.Err != nil {
		return Plan{}, seen.Containers.Err
	}
	live := seen.Containers.Value.Live
	var all steps
	if problems := tamperedMounts(seen, live); len(problems) > 0 {
		// Docker's restart policy starts a container that plain Compose has made.
		all.quietly(StopContainers{live.Project.Containers})
		return Plan{Stack: r.Stack, Steps: all, Findings: problems}, nil
	}
	target := r.Target(release.Aim{}, live)
	if len(target.Starved) > 0 {
		all.quietly(StopContainers{target.Starved})
	}
	// While a service is refused the unit tries again and again, and the others' jobs must not run each time.
	if len(target.Refusals) == 0 || !target.Gap.Empty() {
		all.quietly(DeployRelease{target})
	}
	return Plan{Stack: r.Stack, Steps: all, Findings: target.Refusals, Drift: target.Drift}, nil
}

// tamperedMounts is about the directories that are there, and not as they were installed.
func tamperedMounts(seen observe.Stack, live release.Live) finding.List {
	problems := slices.Clone(seen.MovedSources)
	for _, dir := range seen.Dirs {
		switch {
		case live.Missing[dir.Path] != nil:
		case dir.Findings.Blocks():
			problems = append(problems, dir.Findings...)
		case dir.Need.Any():
			problem := dir.Findings[0]
			problem.Severity, problem.Fix = finding.Error, "If its disk is mounted, run: sudo switchgate repair"
			problems = append(problems, problem)
		}
	}
	return problems
}

// RequireGate refuses unless both layers enforce exactly the wanted policy for the stack.
func RequireGate(wanted policy.Policy, host observe.Host) error {
	inactive := func(why string) error {
		return rule.GateInactive.Refuse("the gate is not active for this configuration: "+why, "Run `sudo install-web-gate` first.")
	}
	stack := host.Stack(wanted.Stack)
	switch {
	case stack.State.Current == 0:
		return inactive("none is installed")
	case !state.Same(wanted, stack.Policy):
		changes := append(policy.Changes(stack.Policy.Gate(), wanted.Gate()), "its ports, networks or addresses differ")
		return inactive("the files have changed since it was installed (" + changes[0] + ")")
	case host.Gate.Inactive() != "":
		return inactive(host.Gate.Inactive())
	case host.UFW.Err != nil:
		return host.UFW.Err
	case !host.UFW.Value.Filter.Active():
		return rule.UFWInactive.Refuse("the gate is not active in full: UFW is down", ufwFix)
	case newPlanner(Desired{Stack: wanted.Stack}, host, observe.Stack{}).ufwLayer(stack.Gate()).shown():
		return inactive("its UFW rules are not all in force")
	}
	return nil
}
