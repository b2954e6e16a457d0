package ufw

import (
	"net/netip"
	"slices"
	"testing"

	"switchgate/internal/gate/policy"
)

func gateAllowing(allow ...policy.Source) policy.Gate {
	return policy.Gate{
		Bridges: []policy.Bridge{{Name: "shop0", Subnet: netip.MustParsePrefix("172.30.0.0/24")}},
		Ports: []policy.GatedPort{{
			Protocol: policy.TCP, Host: policy.Single(9000), Target: 80, Allow: allow,
			Endpoints: []policy.Endpoint{{Bridge: "shop0", Address: netip.MustParseAddr("172.30.0.2")}},
		}},
	}
}

func TestRulesNameWhatUFWSees(t *testing.T) {
	got := Rules(gateAllowing(policy.Source{Prefix: webRule.From, Interface: "tailscale0"}, policy.Source{Prefix: netip.MustParsePrefix("fd00::/8")}))
	// IPv4 is judged after DNAT, and IPv6 at docker-proxy's socket.
	if want := []Rule{ruleOf("tailscale0", "shop0", policy.TCP, "100.64.0.20/32", "172.30.0.0/24", 80, 80), ruleOf("", "", policy.TCP, "fd00::/8", "::/0", 9000, 9000)}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAboveMaxSourcesThePortGetsOneRule(t *testing.T) {
	var allow []policy.Source
	for peer := netip.MustParseAddr("100.64.1.0"); len(allow) <= MaxSources; peer = peer.Next() {
		allow = append(allow, policy.Source{Prefix: only(peer), Interface: "tailscale0"})
	}
	if got := Rules(gateAllowing(allow[:MaxSources]...)); len(got) != MaxSources {
		t.Errorf("%d sources have %d rules", MaxSources, len(got))
	}
	want := []Rule{ruleOf("tailscale0", "shop0", policy.TCP, "0.0.0.0/0", "172.30.0.0/24", 80, 80)}
	if got := Rules(gateAllowing(allow...)); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestSwitchyardsPortHasOnlyItsExactRule(t *testing.T) {
	gate := gateAllowing(policy.Source{Prefix: webRule.From, Interface: "tailscale0"})
	gate.Ports[0].Service, gate.Ports[0].DenyHost = "web", true
	other := gateAllowing(policy.Source{Prefix: netip.MustParsePrefix("0.0.0.0/0")}).Ports[0]
	other.Host, other.Endpoints[0].Address = policy.Single(9001), netip.MustParseAddr("172.30.0.3")
	gate.Ports = append(gate.Ports, other)
	leadingTo := func(address string) []Rule {
		return slices.DeleteFunc(Rules(gate), func(r Rule) bool { return !r.To.Contains(netip.MustParseAddr(address)) })
	}
	if got := leadingTo("172.30.0.2"); !slices.Equal(got, []Rule{webRule}) {
		t.Errorf("the rules to Switchyard's container are %v", got)
	}
	if got := leadingTo("172.30.0.130"); len(got) != 1 {
		t.Errorf("the rules to a re-created neighbour are %v", got)
	}
}
