package policy

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var peer = netip.MustParseAddr("100.64.0.20")

func open(service, address string, first, last, target uint16) GatedPort {
	host, _ := netip.ParseAddr(address)
	return GatedPort{
		Service: service, Address: host, Protocol: TCP, Host: PortRange{first, last}, Target: target,
		Allow: []Source{{Prefix: netip.PrefixFrom(peer, 32)}}}
}

// first returns the port that decides a packet.
func first(ports []GatedPort, to netip.Addr, port uint16) (GatedPort, bool) {
	i := slices.IndexFunc(ports, func(p GatedPort) bool { return p.Host.Contains(port) && (!p.Address.IsValid() || p.Address == to) })
	if i < 0 {
		return GatedPort{}, false
	}
	return ports[i], true
}

func TestCoveringNeverLeadsAPeerToTheWrongContainer(t *testing.T) {
	addresses := []string{"", "100.64.0.10", "192.168.77.10"}
	ports := rapid.Custom(func(t *rapid.T) (ports []GatedPort) {
		for range 3 {
			start := rapid.Uint16Range(1, 6).Draw(t, "first")
			port := open(rapid.SampledFrom([]string{"web", "db"}).Draw(t, "service"), rapid.SampledFrom(addresses).Draw(t, "address"),
				start, start+rapid.Uint16Range(0, 3).Draw(t, "more"), start+rapid.Uint16Range(0, 1).Draw(t, "shift"))
			if !slices.ContainsFunc(ports, func(other GatedPort) bool { return other.Overlaps(port.Binding) }) {
				ports = append(ports, port)
			}
		}
		return ports
	})
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "3000")); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		running, wanted := Gate{Ports: ports.Draw(t, "running")}, Gate{Ports: ports.Draw(t, "wanted")}
		covered := wanted.Covering(running)
		for _, address := range addresses[1:] {
			for port := range uint16(11) {
				to := netip.MustParseAddr(address)
				decides, gated := first(covered.Ports, to, port)
				listens, inUse := first(running.Ports, to, port)
				_, isWanted := first(wanted.Ports, to, port)
				if gated != (inUse || isWanted) {
					t.Fatalf("%s:%d: gated is %v", to, port, gated)
				}
				if inUse && decides.Admits(peer, "") && (decides.Service != listens.Service || decides.Target+port-decides.Host.First != listens.Target+port-listens.Host.First) {
					t.Fatalf("%s:%d is opened for %s, and leads to %s", to, port, decides.Binding, listens.Binding)
				}
			}
		}
		if again := running.Covering(running); len(again.Ports) != len(running.Ports) {
			t.Fatalf("covering itself retires something: %+v", again)
		}
	})
}

func TestChangesSpeakOfPeople(t *testing.T) {
	before := Gate{Ports: []GatedPort{open("web", "100.64.0.10", 8081, 8081, 80)}}
	moved := Gate{Ports: []GatedPort{open("web", "100.64.0.10", 9090, 9090, 80)}}
	want := []string{"100.64.0.20 gains web:9090", "100.64.0.20 loses web:8081", "100.64.0.10:8081/tcp is closed to everyone until install-systemd removes it"}
	if diff := cmp.Diff(want, Changes(before, moved.Covering(before))); diff != "" {
		t.Error(diff)
	}
	crowd := Gate{Ports: []GatedPort{before.Ports[0]}}
	for i := range 25 {
		crowd.Ports[0].Allow = append(slices.Clip(crowd.Ports[0].Allow), Source{Prefix: netip.MustParsePrefix(fmt.Sprintf("10.0.0.%d/32", i))})
	}
	if changes := Changes(before, crowd); len(changes) != 11 || changes[10] != "each of 15 more sources gains web:8081" {
		t.Errorf("%q", changes)
	}
}
