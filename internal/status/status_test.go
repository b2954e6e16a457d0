package status

import (
	"net/netip"
	"strings"
	"testing"

	"switchgate/internal/gate/policy"
)

func TestPrometheusLabelsStayTextAndSeriesAreUnique(t *testing.T) {
	port := Port{Listener: "*:80/tcp", Dropped: 7}
	var text strings.Builder
	Report{Stacks: []Stack{{Name: "a\"} 1\nb\\", Ports: []Port{port, port}}}}.Prometheus(&text, true)

	const want = `switchgate_packets_total{stack="a\"} 1\nb\\",listener="*:80/tcp",verdict="dropped"} 7` + "\n"
	if strings.Count(text.String(), want) != 1 {
		t.Errorf("want %s once in:\n%s", want, text.String())
	}
	for line := range strings.Lines(text.String()) {
		if !strings.HasPrefix(line, "# ") && !strings.HasPrefix(line, "switchgate_") {
			t.Errorf("stray line %q", line)
		}
	}
}

func TestPortIsGuardedOnlyIfAllOfItIs(t *testing.T) {
	tailnet := netip.MustParseAddr("100.64.0.10")
	tcp := func(address netip.Addr, first, last uint16) policy.Binding {
		return policy.Binding{Address: address, Protocol: policy.TCP, Host: policy.PortRange{First: first, Last: last}}
	}
	var stacks []policy.Gate
	for _, gated := range []policy.Binding{tcp(netip.Addr{}, 85, 90), tcp(netip.Addr{}, 80, 84), tcp(tailnet, 65535, 65535)} {
		stacks = append(stacks, policy.Gate{Ports: []policy.GatedPort{{Binding: gated}}})
	}
	for published, want := range map[policy.Binding]bool{
		tcp(tailnet, 80, 90):                            true,
		tcp(netip.Addr{}, 80, 91):                       false,
		tcp(tailnet, 65535, 65535):                      true,
		tcp(netip.Addr{}, 65535, 65535):                 false,
		{Protocol: policy.UDP, Host: policy.Single(80)}: false,
	} {
		if got := guarded(published, stacks); got != want {
			t.Errorf("%s is guarded: %t", published.Listener(), got)
		}
	}
}
