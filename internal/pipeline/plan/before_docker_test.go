package plan_test

import (
	"testing"

	"pgregory.net/rapid"

	"switchgate/internal/gate/policy/policytest"
	"switchgate/internal/pipeline/plan"
)

func TestDockerStartsOnlyIfHeldBackAndOnlyBehindAWholeGate(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		m, wanted := drawHost(t), drawPolicy(t)
		held := rapid.Bool().Draw(t, "held back")
		m.dockerHeld, m.programs.Main.Damaged = held, m.programs.Installed
		started := false
		for _, step := range m.mustPlan(t, m.installGate(wanted)).Steps {
			if step.Action == plan.Action(plan.StartDocker{}) {
				started = true
				requireOnly(t, "when Docker starts", m.kernel, wanted)
				if !m.programs.Main.UpToDate() || m.snapshot().Unfinished() {
					t.Fatal("Docker starts before the program and the records are whole")
				}
			}
			m.take(step)
		}
		if started != held {
			t.Fatalf("Docker is started: %v, and was held back: %v", started, held)
		}
		if again := m.mustPlan(t, m.installGate(wanted)); len(again.Steps) > 0 {
			t.Fatalf("a second run would %v", again.Lines())
		}
	})
}
