package plan_test

import (
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"switchgate/internal/gate/policy"
	"switchgate/internal/gate/policy/policytest"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/nft"
	"switchgate/ufw"
)

// drawHost returns a host that has been through some installs, and has then drifted in any of the ways that hosts do.
func drawHost(t *rapid.T) *model {
	m := newModel()
	for range rapid.IntRange(0, 2).Draw(t, "earlier installs") {
		m.converge(t, m.installGate(drawPolicy(t)))
		if rapid.Bool().Draw(t, "with a release") {
			m.converge(t, m.installRelease("1"))
		}
	}
	drifts := []struct {
		name   string
		happen func()
	}{
		{"flushed", func() { m.kernel = policy.Gate{Stack: stackName} }},
		{"guard stopped", func() { m.guard = false }},
		{"UFW reset", m.resetUFW},
		{"UFW off", func() { m.ufw.Filter = ufw.ParseFilter("") }},
		{"units deleted", func() { clear(m.files) }},
		{"program upgraded", func() { m.programs.Main.ID = "2" }},
		{"fallback deleted", func() { m.fallback = nil }},
		{"containers removed", func() { m.project = docker.Project{} }},
	}
	for _, drift := range drifts {
		if rapid.IntRange(0, 4).Draw(t, drift.name) == 4 {
			drift.happen()
		}
	}
	return m
}

func drawPolicy(t *rapid.T) policy.Policy { return policytest.Policy(stackName).Draw(t, "policy") }

// drawCommand returns a command that can be run again.
func drawCommand(t *rapid.T, m *model) func() plan.Desired {
	wanted := drawPolicy(t)
	commands := []func() plan.Desired{
		func() plan.Desired { return m.installGate(wanted) },
		func() plan.Desired { return m.installProvisionally(wanted) },
		func() plan.Desired { return m.installRelease("2") },
	}
	if m.state.Current == 0 {
		commands = commands[:2]
	}
	return commands[rapid.IntRange(0, len(commands)-1).Draw(t, "command")]
}

// requireOnly fails if the gate lets a call reach a service that none of the policies lets it reach.
func requireOnly(t *rapid.T, when string, gate policy.Gate, policies ...policy.Policy) {
	var gates []policy.Gate
	for _, p := range policies {
		gates = append(gates, p.Gate())
	}
	for _, call := range policytest.Calls() {
		port, admitted := call.Decide(gate)
		if admitted && !slices.ContainsFunc(gates, func(allowed policy.Gate) bool {
			theirs, admits := call.Decide(allowed)
			return admits && theirs.Service == port.Service
		}) {
			t.Fatalf("%s, %+v reaches %s", when, call, port.Service)
		}
	}
}

// requireCovered fails if a port that a container may have is outside the gate, and so open to everyone.
func requireCovered(t *rapid.T, when string, gate, inUse policy.Gate) {
	for _, call := range policytest.Calls() {
		published, _ := call.Decide(inUse)
		if gated, _ := call.Decide(gate); published.Service != "" && gated.Service == "" {
			t.Fatalf("%s, nothing gates %s", when, call.To)
		}
	}
}

func TestNoStepAdmitsAStranger(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		m := drawHost(t)
		old, published := m.snapshot().Policy, m.state.InUse
		desired := drawCommand(t, m)()
		steps := m.mustPlan(t, desired).Steps
		m.kernel = m.snapshot().Gate() // What a flush has opened is not the doing of any step.
		watch := func(steps []plan.Step) {
			for _, step := range steps {
				if deploying, ok := step.Action.(plan.DeployRelease); ok {
					published = deploying.Target.Release.Uses
				}
				if _, ok := step.Action.(plan.Withdraw); ok {
					published = policy.Gate{}
				}
				m.take(step)
				for _, gate := range []policy.Gate{m.kernel, m.afterBoot()} {
					requireOnly(t, "after "+step.Action.String(), gate, old, desired.Policy)
					requireCovered(t, "after "+step.Action.String(), gate, published)
				}
			}
		}
		watch(steps[:rapid.IntRange(0, len(steps)).Draw(t, "steps before the run dies")])
		if m.snapshot().Unfinished() || len(m.closings) > 0 {
			watch(m.mustPlan(t, m.recovery()).Steps)
		}
	})
}

func TestClosingComesFirstAndIsNeverUndone(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		m, wanted := drawHost(t), drawPolicy(t)
		old, desired := m.snapshot().Policy, m.installGate(wanted)
		closing, steps := plan.Closing(desired, m.snapshot()).Steps, m.mustPlan(t, desired).Steps
		if policy.Revoked(old, wanted).Empty() != (len(closing) == 0) {
			t.Fatalf("the closing steps are %v", closing)
		}
		if len(closing) > 0 && !reflect.DeepEqual(closing, steps[:len(closing)]) {
			t.Fatalf("the plan does not begin with %v", closing)
		}
		// A port that the policy has given to another service is closed already, for as long as the release has it.
		enforced := m.snapshot().Gate()
		m.kernel = enforced
		m.take(closing...)
		watch := func(steps []plan.Step) {
			for _, step := range steps {
				m.take(step)
				requireOnly(t, "after "+step.Action.String(), m.kernel, wanted)
				requireOnly(t, "at a boot after "+step.Action.String(), m.afterBoot(), wanted)
				requireStillAdmitted(t, "after "+step.Action.String(), m.kernel, enforced, wanted)
			}
		}
		watch(steps[len(closing):rapid.IntRange(len(closing), len(steps)).Draw(t, "steps before the run dies")])
		if m.snapshot().Unfinished() || len(m.closings) > 0 {
			watch(m.mustPlan(t, m.recovery()).Steps)
		}
		if m.snapshot().Unfinished() || len(m.closings) > 0 {
			t.Fatalf("recovery has left %+v", m.snapshot())
		}
	})
}

// requireStillAdmitted fails if a peer whom both policies admit to the same place sees an outage.
func requireStillAdmitted(t *rapid.T, when string, gate, before policy.Gate, wanted policy.Policy) {
	after := wanted.Gate()
	for _, call := range policytest.Calls() {
		was, wasAdmitted := call.Decide(before)
		will, willBeAdmitted := call.Decide(after)
		if _, admitted := call.Decide(gate); wasAdmitted && willBeAdmitted && was.Binding == will.Binding && !admitted {
			t.Fatalf("%s, %+v is locked out", when, call)
		}
	}
}

func TestPlanningAgainGivesNothing(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		m := drawHost(t)
		command := drawCommand(t, m)
		desired := command()
		m.converge(t, desired)
		if again := m.mustPlan(t, command()); len(again.Steps) > 0 {
			t.Fatalf("a second run would take these steps:\n%s", describe(again))
		}
		if drift := nft.Render(desired.Policy.Gate().Covering(m.state.InUse)).Difference(new(nft.Render(m.kernel))); drift != "" {
			t.Fatalf("the kernel does not have the desired gate: %s", drift)
		}
	})
}

func TestUnconfirmedChangeRevertsWithoutALaterClosing(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		m, before, provisional := newModel(), drawPolicy(t), drawPolicy(t)
		m.converge(t, m.installGate(before))
		m.converge(t, m.installProvisionally(provisional))
		later := provisional
		if rapid.Bool().Draw(t, "a later change") && m.state.Provisional != nil {
			later = drawPolicy(t)
			m.converge(t, m.installGate(later))
		}
		m.expired = true
		m.converge(t, m.recovery())
		requireOnly(t, "after the revert", m.kernel, before)
		for _, call := range policytest.Calls() {
			revoked := call.Reaches(provisional) != "" && call.Reaches(later) == ""
			_, admitted := call.Decide(m.kernel)
			if revoked && admitted || state.Same(later, provisional) && admitted != (call.Reaches(before) != "") {
				t.Fatalf("after the revert, %+v is admitted: %t", call, admitted)
			}
		}
	})
}

func TestUninstallLeavesNothing(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		m := drawHost(t)
		for _, step := range m.mustPlan(t, m.uninstall()).Steps {
			if _, loads := step.Action.(plan.LoadGate); loads && len(m.project.Containers) > 0 {
				t.Fatal("the gate goes before the containers")
			}
			m.take(step)
		}
		if !m.kernel.Empty() || len(m.files) > 0 || m.guard || m.watcher || m.programs.Installed || *m.ufw.File != emptyUFWFile || !state.Same(m.state, state.State{}) {
			m.objects = nil
			t.Fatalf("left: %+v", m)
		}
	})
}

func TestRunThatOutlastsADeadlineDoesNotKeepTheChange(t *testing.T) {
	m := newModel()
	m.converge(t, m.installGate(admitting("192.0.2.1")))
	m.converge(t, m.installProvisionally(admitting("192.0.2.2")))
	desired := m.installRelease("1")
	m.mustPlan(t, desired)
	m.expired = true
	if p, err := m.plan(desired); err == nil {
		t.Fatalf("after the deadline, it would take these steps:\n%s", describe(p))
	}
}

func TestOlderRequestYieldsToANewerOne(t *testing.T) {
	m := newModel()
	m.converge(t, m.installGate(admitting("192.0.2.1")))
	stack, adding := m.snapshot(), state.Request{Began: 2, Policy: admitting("192.0.2.1", "192.0.2.2")}
	for _, c := range []struct {
		latest state.Request
		want   bool
	}{
		{state.Request{Began: 3, Policy: stack.Policy}, true},
		{state.Request{Began: 3, Policy: adding.Policy}, false},
		{state.Request{Began: 1, Policy: stack.Policy}, false},
	} {
		if got := plan.Superseded(adding, c.latest); got != c.want {
			t.Errorf("beside %+v, it is superseded: %t", c.latest, got)
		}
	}
}
