package plan

import (
	"fmt"
	"path/filepath"
	"slices"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/release"
	"switchgate/internal/state"
)

// Start returns the steps of a stack unit's start. Findings that block mean that the start has failed, once the steps are taken.
func Start(r *release.Release, gate observe.Gate, seen observe.Stack) (Plan, error) {
	if why := gate.Inactive(); why != "" {
		return Plan{}, rule.GateInactive.Refuse("the stack is not started, because "+why, "Run: sudo switchgate repair")
	}
	// No directory is made: one that is missing at boot is more likely a disk that did not mount.
	problems := slices.Clone(seen.MovedSources)
	for _, dir := range seen.Dirs {
		if dir.Findings.Blocks() {
			problems = append(problems, dir.Findings...)
		} else if dir.Need.Any() {
			problem := dir.Findings[0]
			problem.Severity, problem.Fix = finding.Error, "If its disk is mounted, run: sudo switchgate repair"
			problems = append(problems, problem)
		}
	}
	if len(problems) > 0 {
		// Docker's restart policy may have started them already.
		return Plan{Stack: r.Stack, Steps: steps{{Action: StopContainers{}, Quiet: true}}, Findings: problems}, nil
	}
	containers := seen.Containers
	if containers.Err != nil {
		return Plan{}, containers.Err
	}
	all := pinImages(containers.Value)
	all.quietly(DeployRelease{Release: r})
	return Plan{Stack: r.Stack, Steps: all}, refuse(containers.Value.Obstacles)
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

// BeforeDocker returns the steps that give every stack a gate. With the refusal, Docker must not start, since it would open a stack.
func BeforeDocker(host observe.Host, lost []observe.StrayUnit) (loading Plan, refusal error) {
	var open finding.List
	for _, stack := range host.Stacks {
		if stack.FallbackDamage != nil && !stack.OnTrial() {
			open = append(open, rule.GateInactive.Says(
				fmt.Sprintf("Docker is held back, because it would start %s open to everyone: %v", stack.Name(), stack.FallbackDamage),
				fmt.Sprintf("In that stack's folder, run `sudo install-web-gate --force`, `sudo systemctl reset-failed docker`, `sudo systemctl start docker` and `sudo install-systemd`. "+
					"To start Docker with no gate, begin with `sudo switchgate uninstall --force --stack %s` instead, and leave out the last step.", stack.Name())))
		}
	}
	for _, unit := range lost {
		open = append(open, rule.GateInactive.Says(
			fmt.Sprintf("Docker is held back, because %s is installed and all record of its gate is gone", filepath.Base(unit.Path)),
			fmt.Sprintf("In that stack's folder, run `sudo install-web-gate`. To start it with no gate, delete %s. Then run: sudo systemctl reset-failed docker docker.socket; sudo systemctl start docker", unit.Path)))
	}
	if host.Gate.Inactive() != "" {
		loading.Steps = steps{{Action: LoadGate{}}}
	}
	return loading, refuse(open)
}
