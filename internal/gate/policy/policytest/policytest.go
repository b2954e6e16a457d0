// Package policytest draws small policies for property tests, and says in plain words whom a gate admits.
package policytest

import (
	"flag"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"switchgate/internal/gate/policy"
)

// The spaces are small, so that drawn ports and sources often overlap.
var (
	prefixes   = []string{"10.9.0.0/32", "10.9.0.1/32", "10.9.0.2/32", "10.9.0.0/31", "10.9.0.0/30", "0.0.0.0/0", "fd09::1/128", "::/0"}
	peers      = []string{"10.9.0.0", "10.9.0.1", "10.9.0.2", "10.9.0.3", "203.0.113.9", "255.255.255.255", "fd09::1", "fd09::2"}
	interfaces = []string{"eth0", "tailscale0"}
	listeners  = []netip.Addr{netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("fd02::1")}
)

const firstPort, portCount = 9000, 4

// Check runs a property with a fixed seed. For other draws, pass -rapid.seed=N or -rapid.checks=N.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // It is a number.
	}
	rapid.Check(t, property)
}

// Policy draws an assigned policy whose ports do not overlap, as the compiler makes them.
func Policy(stack string) *rapid.Generator[policy.Policy] {
	return rapid.Custom(func(t *rapid.T) policy.Policy {
		drawn := policy.Policy{Stack: stack, Networks: []policy.Network{{
			Name: "default", Bridge: rapid.SampledFrom([]string{"sg0", "sg0", "sg1"}).Draw(t, "bridge"),
			Subnet: netip.MustParsePrefix("172.30.0.0/24"), Gateway: netip.MustParseAddr("172.30.0.1"),
			Members: []policy.Member{{Service: "api", Address: netip.MustParseAddr("172.30.0.2")}, {Service: "web", Address: netip.MustParseAddr("172.30.0.3")}},
		}}}
		for next := uint16(firstPort); next < firstPort+portCount; {
			last := rapid.Uint16Range(next, firstPort+portCount-1).Draw(t, "last port")
			if rapid.IntRange(0, 4).Draw(t, "published") > 0 {
				drawn.Ports = append(drawn.Ports, port(t, policy.PortRange{First: next, Last: last}))
			}
			next = last + 1
		}
		if rapid.Bool().Draw(t, "host port") {
			drawn.HostPorts = []policy.HostPort{{Service: "api", Network: "default", Protocol: policy.TCP, Ports: policy.Single(5432)}}
		}
		return drawn
	})
}

func port(t *rapid.T, ports policy.PortRange) policy.Port {
	drawn := policy.Port{
		Service: rapid.SampledFrom([]string{"web", "web", "web", "api"}).Draw(t, "service"), Protocol: policy.TCP,
		Address: rapid.SampledFrom([]netip.Addr{{}, {}, listeners[0]}).Draw(t, "address"), Host: ports, Target: ports.First - 1000,
	}
	for range rapid.IntRange(0, 3).Draw(t, "sources") {
		drawn.Allow = append(drawn.Allow, policy.Source{
			Prefix:    netip.MustParsePrefix(rapid.SampledFrom(prefixes).Draw(t, "prefix")),
			Interface: rapid.SampledFrom([]string{"", "", interfaces[0], interfaces[1]}).Draw(t, "interface"),
		})
	}
	return drawn
}

// Call is a peer's attempt to reach a published port.
type Call struct {
	Peer      netip.Addr
	Interface string
	To        netip.AddrPort
}

// Calls lists every call that drawn policies can tell apart.
func Calls() []Call { return everyCall }

var everyCall = listCalls()

func listCalls() []Call {
	var calls []Call
	for _, text := range peers {
		peer := netip.MustParseAddr(text)
		for _, listener := range listeners {
			for number := range uint16(portCount) {
				for _, name := range append([]string{"wg0"}, interfaces...) {
					if peer.Is4() == listener.Is4() {
						calls = append(calls, Call{peer, name, netip.AddrPortFrom(listener, firstPort+number)})
					}
				}
			}
		}
	}
	return calls
}

// Decide returns the first port of the gate that the call is meant for, and whether that admits it.
// The port is the zero value if the gate does not cover the call.
func (c Call) Decide(gate policy.Gate) (port policy.GatedPort, admitted bool) {
	for _, port := range gate.Ports {
		if port.Host.Contains(c.To.Port()) && (!port.Address.IsValid() || port.Address == c.To.Addr()) {
			return port, port.Admits(c.Peer, c.Interface)
		}
	}
	return port, false
}

// Reaches returns the service that the policy lets the call reach, or "".
func (c Call) Reaches(p policy.Policy) string {
	if port, admitted := c.Decide(p.Gate()); admitted {
		return port.Service
	}
	return ""
}
