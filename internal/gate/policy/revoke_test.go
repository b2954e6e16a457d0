package policy_test

import (
	"net/netip"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"switchgate/internal/gate/policy"
	"switchgate/internal/gate/policy/policytest"
)

func TestRevocationLeavesWhatBothPoliciesAdmit(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		from, to := policytest.Policy("shop").Draw(t, "from"), policytest.Policy("shop").Draw(t, "to")
		revocation := policy.Revoked(from, to)
		narrowed := from.Without(revocation)
		loses := len(from.HostPorts) > len(to.HostPorts)
		for _, call := range policytest.Calls() {
			want := call.Reaches(from)
			if want != call.Reaches(to) {
				loses = loses || want != ""
				want = ""
			}
			if got := call.Reaches(narrowed); got != want {
				t.Fatalf("%+v reaches %q, want %q", call, got, want)
			}
		}
		if loses && revocation.Empty() {
			t.Fatal("somebody loses access, and the revocation is empty")
		}
		if len(narrowed.HostPorts) != min(len(from.HostPorts), len(to.HostPorts)) {
			t.Fatalf("host ports: %v", narrowed.HostPorts)
		}
		if again := narrowed.Without(revocation); !reflect.DeepEqual(again, narrowed) {
			t.Fatalf("a second application gives %+v", again)
		}
		if same := policy.Revoked(from, from); !same.Empty() {
			t.Fatalf("no change revokes %+v", same)
		}
	})
}

func TestRevocationNarrowsAnyOtherPolicy(t *testing.T) {
	policytest.Check(t, func(t *rapid.T) {
		drawn := rapid.SliceOfN(policytest.Policy("shop"), 3, 3).Draw(t, "from, to and another")
		from, to, other := drawn[0], drawn[1], drawn[2]
		narrowed := other.Without(policy.Revoked(from, to))
		for _, call := range policytest.Calls() {
			reached := call.Reaches(narrowed)
			if reached != "" && reached != call.Reaches(other) {
				t.Fatalf("%+v gains %s", call, reached)
			}
			if reached != "" && call.Reaches(from) != "" && call.Reaches(from) != call.Reaches(to) {
				t.Fatalf("%+v was revoked, and reaches %s", call, reached)
			}
		}
	})
}

// A rerun after a failure then finds the generation that it wanted.
func TestDroppingASourceGivesTheNewPolicyItself(t *testing.T) {
	with := func(prefixes ...string) policy.Policy {
		port := policy.Port{Service: "web", Protocol: policy.TCP, Host: policy.Single(80), Target: 80}
		for _, prefix := range prefixes {
			port.Allow = append(port.Allow, policy.Source{Prefix: netip.MustParsePrefix(prefix)})
		}
		return policy.Policy{Stack: "shop", Ports: []policy.Port{port}}
	}
	from, to := with("10.0.0.1/32", "10.0.0.2/32", "10.0.0.3/32", "10.1.0.0/16"), with("10.0.0.1/32", "10.0.0.3/32", "10.1.2.0/24")
	if got := from.Without(policy.Revoked(from, to)); !reflect.DeepEqual(got, to) {
		t.Fatalf("got %+v", got)
	}
}
