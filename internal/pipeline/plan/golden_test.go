package plan_test

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"switchgate/internal/gate/policy"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/system/leased"
	"switchgate/templates"
	"switchgate/ufw"
)

var update = flag.Bool("update", false, "rewrite the plans in testdata")

// describe lists every step. Those that people are not shown are in brackets.
func describe(p plan.Plan) string {
	var text strings.Builder
	for _, step := range p.Steps {
		for line := range strings.SplitSeq(step.Action.String(), "\n") {
			if step.Quiet {
				line = "(" + line + ")"
			}
			fmt.Fprintln(&text, line)
		}
	}
	for _, f := range p.Findings {
		fmt.Fprintf(&text, "%s: %s [%s]\n", f.Severity, f.Message, f.Rule)
	}
	return text.String()
}

func admitting(peers ...string) policy.Policy {
	port := policy.Port{Service: "web", Protocol: policy.TCP, Host: policy.Single(9000), Target: 80}
	for _, peer := range peers {
		port.Allow = append(port.Allow, policy.Source{Prefix: netip.MustParsePrefix(peer + "/32")})
	}
	return policy.Policy{Stack: stackName, Ports: []policy.Port{port}, Networks: []policy.Network{{
		Name: "default", Bridge: "sg-app", Subnet: netip.MustParsePrefix("172.30.0.0/24"), Gateway: netip.MustParseAddr("172.30.0.1"),
		Members: []policy.Member{{Service: "web", Address: netip.MustParseAddr("172.30.0.2")}},
	}}}
}

func TestPlansAreTheGoldenOnes(t *testing.T) {
	first, second := admitting("192.0.2.1"), admitting("192.0.2.2")
	deployed := func(m *model) {
		m.converge(t, m.installGate(first))
		m.converge(t, m.installRelease("1"))
	}
	for name, desire := range map[string]func(*model) plan.Desired{
		"first-gate": func(m *model) plan.Desired { return m.installGate(first) },
		"first-release": func(m *model) plan.Desired {
			m.converge(t, m.installGate(first))
			return m.installRelease("1")
		},
		"peer-change": func(m *model) plan.Desired {
			deployed(m)
			return m.installGate(second)
		},
		"provisional-peer-change": func(m *model) plan.Desired {
			deployed(m)
			return m.installProvisionally(second)
		},
		"peer-change-with-ufw-off": func(m *model) plan.Desired {
			deployed(m)
			m.ufw.Filter = ufw.ParseFilter("")
			return m.installGate(second)
		},
		"recovery-of-a-peer-change": func(m *model) plan.Desired {
			deployed(m)
			steps := m.mustPlan(t, m.installGate(second)).Steps
			commit := slices.IndexFunc(steps, func(step plan.Step) bool {
				record, _ := step.Action.(plan.Record)
				return record.Commit
			})
			m.take(steps[:commit]...)
			return m.recovery()
		},
		"edited-unit": func(m *model) plan.Desired {
			deployed(m)
			m.files[templates.GateFiles()[0].Path] = leased.Foreign
			return m.installGate(first)
		},
		"uninstall": func(m *model) plan.Desired {
			deployed(m)
			return m.uninstall()
		},
	} {
		m := newModel()
		got, path := describe(m.mustPlan(t, desire(m))), filepath.Join("..", "..", "..", "testdata", "plans", name+".txt")
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		want, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(string(want), got); diff != "" {
			t.Errorf("%s (-want +got); if that is meant, run this test with -update:\n%s", name, diff)
		}
	}
}
