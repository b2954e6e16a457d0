package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/nft"
	"switchgate/ufw"
)

// Observation is an installed stack beside what the host really does.
type Observation struct {
	Store   state.Store
	State   state.State
	Policy  policy.Policy
	Gate    policy.Gate      // Gate is what should be enforced.
	Release *release.Release // Release is nil if there is none.
	Configs release.InstalledConfigs

	GateActive bool
	// Held means that the kernel has the copy of the gate that survives a flush.
	Held     bool
	Counters map[string]nft.Counter
	Filter   ufw.Filter
	// Defeats is about other people's UFW rules that undo ours.
	Defeats    finding.List
	outflanked map[ufw.Rule]bool
	// Findings has an error for every drift.
	Findings finding.List
}

// UFWPins reports whether UFW admits nobody else where those of the gate's rules admit a peer.
func (o Observation) UFWPins(rules []ufw.Rule) bool {
	return !slices.ContainsFunc(rules, func(rule ufw.Rule) bool { return o.outflanked[rule] })
}

// Observe compares one stack of an observed host with its records. It takes no lock, and changes nothing.
func Observe(ctx context.Context, observer *observe.Observer, host observe.Host, name string) (Observation, error) {
	stored := host.Stack(name)
	o := describeKernel(host, stored)
	if host.UFW.Err != nil {
		return o, host.UFW.Err
	}
	// Every other drift follows from an outage, and the same command mends it.
	if outage := plan.Outage(host, name); len(outage) > 0 {
		o.Findings, o.Configs = outage, release.ReadConfigs(stored.Store)
		return o, nil
	}
	o.report(plan.CheckNftablesService(observe.ReadNftablesService())...)
	damage := stored.Damage
	if damage == nil {
		o.Release, damage = release.Load(stored.Store, stored.Settled().CurrentGeneration().Release)
	}
	switch {
	case damage != nil:
		o.report(finding.Of(damage)...)
	case host.Gate.PerStackTables:
		o.report(rule.Drift.Says("an earlier version of switchgate still guards this host, with a table for each stack", "Run: sudo switchgate repair"))
	case stored.Unfinished() || len(stored.Closings) > 0 || stored.State.Current == 0:
		o.reportUnfinished()
	default:
		return o, o.reportDrift(ctx, observer, host)
	}
	o.Configs = release.ReadConfigs(stored.Store)
	return o, nil
}

func describeKernel(host observe.Host, stored state.Snapshot) Observation {
	o := Observation{
		Store: stored.Store, State: stored.State, Policy: stored.Policy, Gate: stored.Gate(),
		GateActive: host.Gate.Inactive() == "", Counters: host.Gate.Counters, Filter: host.UFW.Value.Filter,
	}
	o.Held = o.GateActive && host.Gate.Held.Exists
	if stored.Confirmed {
		o.State.Provisional = nil
	}
	if drift := host.Gate.Drift(); drift != "" && !host.Gate.PerStackTables {
		o.drifted(drift)
	}
	request := ufw.Request{Stack: stored.Name(), Want: ufw.Rules(o.Gate), Leased: observe.Leases(stored.State)}
	changes, _ := request.Plan(host.UFW.Value) // The repair's plan reports the error.
	o.outflanked, o.Defeats = changes.Outflanked, changes.Defeats
	return o
}

func (o *Observation) report(findings ...finding.Finding) { o.Findings = o.Findings.With(findings...) }

// RepairFix is the remedy for any drift of the stack.
func (o Observation) RepairFix() string {
	return "Run: sudo switchgate repair --stack " + o.Store.Stack
}

func (o *Observation) drifted(message string) { o.report(rule.Drift.Says(message, o.RepairFix())) }

func (o *Observation) reportUnfinished() {
	if o.Store.Mutex().Busy() {
		o.report(rule.InProgress.Says("a change to "+o.Store.Stack+" is being made right now", "Run this again when it has finished."))
		return
	}
	o.drifted("a change to " + o.Store.Stack + " was interrupted or not confirmed, and is not undone yet")
}

// reportDrift words each step that a repair would take, so that status and repair cannot disagree.
func (o *Observation) reportDrift(ctx context.Context, observer *observe.Observer, host observe.Host) error {
	name := o.Store.Stack
	desired := plan.AsRecorded(host.Stack(name), "", time.Time{})
	desired.Release = o.Release
	if current := o.State.CurrentGeneration(); current.Failed {
		o.report(plan.ReleaseFailed(name, current.Number))
	}
	project := observer.Project(ctx, name, false)
	o.reportExposure(desired.Following(o.State, project.Value, false).InUse)

	switch deploys := o.State.MayHaveContainers(); {
	case !deploys || project.Err != nil:
	case project.Value == nil:
		o.report(rule.Drift.Says("Docker is not running, and neither is "+name, "Run: sudo systemctl start docker"))
	default:
		desired.Containers, desired.Aim = plan.Deploy, release.Aim{ByHand: release.ReplaceUnedited}
		if o.Release != nil && o.Filter.LacksDockerRules() {
			o.report(rule.DockerRulesGone.Says(
				"Docker's own firewall rules are gone, as after `nft flush ruleset`: containers have no way out, and see the gateway in place of each peer",
				"Run: sudo systemctl restart docker"))
		}
	}
	seen := observer.Stack(ctx, o.State, desired.Interest())
	o.Configs = seen.Configs
	repair, err := plan.For(desired, host, seen)
	if refusal, refused := errors.AsType[finding.Refusal](err); refused {
		o.report(refusal...)
		return project.Err
	}
	o.report(slices.Concat(repair.Findings, repair.Drift)...)
	for _, step := range repair.Steps {
		o.reportStep(step)
	}
	return errors.Join(project.Err, err)
}

func (o *Observation) reportStep(step plan.Step) {
	otherVersion := rule.OtherVersion.Says("the units run another build of switchgate than this one", o.RepairFix())
	switch action := step.Action.(type) {
	case plan.LoadGate, plan.AwaitHealthy, plan.Record:
		return // The kernel's drift and a failed release are reported with their causes.
	case plan.SaveFallback:
		if o.Findings.Blocks() {
			return // It follows from a port or a bridge that has been reported.
		}
	case plan.InstallProgram:
		if action.InstalledID != "" {
			o.report(otherVersion)
			return
		}
	case plan.StartGuard:
		if action.Replace {
			return // It goes with a new program or unit.
		}
	}
	for _, line := range step.Lines() {
		o.drifted(fmt.Sprintf("the host differs from generation %d of %s; a repair would %s", o.State.Current, o.Store.Stack, line))
	}
}

// reportExposure is about containers that are open, or out of reach, although the kernel has the generation's gate.
func (o *Observation) reportExposure(inUse policy.Gate) {
	o.report(plan.ReleaseBehind(o.Policy, o.Release)...)
	for _, bridge := range inUse.Bridges {
		if !o.Gate.HasBridge(bridge) {
			o.report(rule.BridgeUnguarded.Says(
				fmt.Sprintf("%s has a bridge that the gate does not cover, %s, so other machines can reach its containers at %s", o.Store.Stack, bridge.Name, bridge.Subnet),
				o.RepairFix()))
		}
	}
}
