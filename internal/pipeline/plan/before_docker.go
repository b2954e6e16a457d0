package plan

import (
	"errors"
	"fmt"
	"path/filepath"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/state"
	"switchgate/internal/system/leased"
	"switchgate/templates"
)

const repairFix = "Run: sudo switchgate repair"

// BeforeDocker returns the steps that give every stack a gate. With the refusal, Docker must not start, since it would open a stack.
func BeforeDocker(host observe.Host) (loading Plan, refusal error) {
	if host.Gate.Inactive() != "" {
		loading.Steps = steps{{Action: LoadGate{}}}
	}
	for _, stack := range host.Stacks {
		// Each stack's unit follows Docker, and starts its containers in order.
		if stack.State.CurrentGeneration().Release != "" {
			loading.Steps = append(loading.Steps, Step{Action: SetLatch{stack.Name(), false}, Quiet: true, OnFailure: Warn})
		}
		if stack.Damage != nil && stack.FallbackDamage == nil {
			loading.Notes = append(loading.Notes, fmt.Sprintf("%s is closed to everyone, because %v. %s", stack.Name(), stack.Damage, damageFix(host, stack)))
		}
	}
	return loading, refuse(ungated(host, ""))
}

// GateNotLoaded is the refusal of Docker's start for any other failure of the check.
func GateNotLoaded(cause error) error {
	return rule.GateInactive.Refuse(fmt.Sprintf("Docker is held back, because the gate could not be loaded: %v", cause), repairFix)
}

// ungated reports the stacks for which not even a closed gate can be loaded, apart from the one that is being mended.
func ungated(host observe.Host, mended string) (open finding.List) {
	for _, stack := range host.Others(mended) {
		if stack.FallbackDamage != nil && !stack.OnTrial() {
			open = append(open, rule.GateInactive.Says(
				fmt.Sprintf("Docker is held back, because it would start %s open to everyone: %v", stack.Name(), stack.FallbackDamage), damageFix(host, stack)))
		}
	}
	for _, unit := range host.Hold.Lost {
		if unit.Stack != mended {
			open = append(open, rule.GateInactive.Says(
				fmt.Sprintf("Docker is held back, because %s is installed and all record of its gate is gone", filepath.Base(unit.Path)), startAfreshFix(unit.Stack, true)))
		}
	}
	return open
}

func damageFix(host observe.Host, stack state.Snapshot) string {
	if !recordIsDamaged(stack) {
		return finding.Of(stack.Damage)[0].Fix
	}
	return startAfreshFix(stack.Name(), host.Hold.Deployed[stack.Name()])
}

// recordIsDamaged is false for records that are whole and cannot be read, such as a newer version's.
func recordIsDamaged(stack state.Snapshot) bool {
	_, damaged := errors.AsType[*state.Damaged](stack.Damage)
	return damaged
}

// startAfreshFix does not have a stack deployed that had only a gate.
func startAfreshFix(stack string, deployed bool) string {
	command := "install-web-gate"
	if deployed {
		command = "switchgate up"
	}
	return fmt.Sprintf("In the folder of %s, run: sudo %s --force", stack, command)
}

// programIsBroken reports whether Docker's check is installed, and the program that it needs is not.
func programIsBroken(host observe.Host) bool {
	return !host.Programs.Main.Usable() && host.Files[templates.DockerDropIn().Path] != leased.Absent
}

// Outage names what keeps a stack's gate or Docker from starting, with the one command that mends it. It is empty if nothing does.
func Outage(host observe.Host, name string) finding.List {
	open := ungated(host, "")
	if len(open) > 0 && (host.Hold.Held || len(host.Stacks) == 0) {
		return open
	}
	var cause string
	switch {
	case programIsBroken(host) && host.Hold.Held:
		cause = "Docker is held back, because " + templates.Program + " is missing or damaged"
	case programIsBroken(host):
		cause = templates.Program + " is missing or damaged, so Docker would be held back at its next start"
	case host.Hold.Held:
		cause = "Docker is held back, because the gate could not be loaded when it last started"
	}
	stack := host.Stack(name)
	switch {
	case recordIsDamaged(stack) && cause != "":
		return finding.List{rule.StateDamaged.Says(fmt.Sprintf("%s, and %v", cause, stack.Damage), damageFix(host, stack))}
	case recordIsDamaged(stack) && host.Gate.Drift() == "":
		return finding.List{rule.StateDamaged.Says(stack.Damage.Error(), damageFix(host, stack))}
	case stack.Damage == nil && cause != "":
		return finding.List{rule.Drift.Says(cause, repairFix)}
	}
	return nil
}

// releaseDocker starts a Docker that we have held back. It comes after the commit, so that Docker's check finds whole records.
func (p *planner) releaseDocker() steps {
	switch {
	case p.desired.Recovering:
		return nil
	case p.host.Hold.Stale:
		return steps{{Action: ForgetHold{}, Quiet: true, OnFailure: Ignore}}
	case !p.host.Hold.Held:
		return nil
	}
	open := ungated(p.host, p.desired.Stack)
	p.report(open...)
	if len(open) > 0 {
		return nil
	}
	return steps{{Action: StartDocker{}, OnFailure: Report}}
}

// GiveUpStart returns the step with which a stack's failing start keeps systemd from trying again.
func GiveUpStart(stack string) Plan {
	return Plan{Stack: stack, Steps: steps{{Action: CancelStart{templates.StackUnit(stack)}, Quiet: true}}}
}
