package nft

import (
	"net/netip"
	"slices"
	"testing"

	"go4.org/netipx"
	"pgregory.net/rapid"

	"switchgate/internal/gate/policy"
	"switchgate/internal/gate/policy/policytest"
)

// Small spaces, so that prefixes and port ranges often overlap and touch. They cross a byte boundary, and reach both ends of the ports.
var (
	peerSpaces   = []string{"10.9.0.240", "fd09:0:0:1:ffff:ffff:ffff:fff0"}
	widePrefixes = []string{"0.0.0.0/0", "::/0", "0.0.0.0/1", "128.0.0.0/1", "8000::/1", "10.9.0.0/24", "10.9.1.0/24", "fd09:0:0:2::/64"}
	portSpaces   = []uint16{1, 250, 65524}
	protocols    = rapid.SampledFrom([]policy.Protocol{policy.TCP, policy.UDP})
	worldLinks   = rapid.SampledFrom([]labLink{tailnetLink, ethernetLink})
)

func drawPeer(t *rapid.T) netip.Addr {
	peer := netip.MustParseAddr(rapid.SampledFrom(peerSpaces).Draw(t, "space"))
	for range rapid.IntRange(0, 31).Draw(t, "offset") {
		peer = peer.Next()
	}
	return peer
}

func drawSource(t *rapid.T) policy.Source {
	source := policy.Source{Interface: rapid.SampledFrom([]string{"", "", tailnetLink.name, ethernetLink.name, "eth"}).Draw(t, "interface")}
	if rapid.IntRange(0, 7).Draw(t, "width") == 7 {
		source.Prefix = netip.MustParsePrefix(rapid.SampledFrom(widePrefixes).Draw(t, "prefix"))
	} else {
		peer := drawPeer(t)
		source.Prefix = netip.PrefixFrom(peer, peer.BitLen()-rapid.IntRange(0, 4).Draw(t, "host bits")).Masked()
	}
	return source
}

func drawPort(t *rapid.T) policy.GatedPort {
	first := rapid.SampledFrom(portSpaces).Draw(t, "space") + rapid.Uint16Range(0, 11).Draw(t, "first")
	port := tcpPort(first, rapid.SliceOfN(rapid.Custom(drawSource), 0, 8).Draw(t, "allow"))
	port.Host.Last += min(rapid.Uint16Range(0, 6).Draw(t, "more"), 65535-first)
	port.Protocol = protocols.Draw(t, "protocol")
	port.Endpoints = []policy.Endpoint{{Bridge: containerLink.name, Address: containerLink.far(true)}}
	if rapid.Bool().Draw(t, "specific") {
		port.Address = worldLinks.Draw(t, "address").near(rapid.Bool().Draw(t, "is4"))
	}
	return port
}

// admitted is the policy in plain words: the first port that the packet is meant for decides.
func admitted(gate policy.Gate, f flow) bool {
	for _, port := range gate.Ports {
		if port.Protocol == f.protocol && port.Host.First <= f.to.Port() && f.to.Port() <= port.Host.Last &&
			(!port.Address.IsValid() || port.Address == f.to.Addr()) {
			return slices.ContainsFunc(port.Allow, func(source policy.Source) bool {
				return source.Prefix.Contains(f.from.Addr()) && (source.Interface == "" || source.Interface == f.via.name)
			})
		}
	}
	return true
}

// edgePeers are the addresses on both sides of each end of each source that a machine could have.
func edgePeers(port policy.GatedPort) (peers []netip.Addr) {
	for _, source := range port.Allow {
		first, last := source.Prefix.Addr(), netipx.PrefixLastIP(source.Prefix)
		peers = append(peers, first.Prev(), first, last, last.Next())
	}
	return slices.DeleteFunc(peers, func(peer netip.Addr) bool { return !peer.IsGlobalUnicast() })
}

// drawCalls aims at the edges of a port: of its range, and of its sources.
func (l lab) drawCalls(t *rapid.T, port policy.GatedPort) (calls []flow) {
	numbers := slices.DeleteFunc([]uint16{port.Host.First, port.Host.Last, port.Host.First - 1, port.Host.Last + 1}, func(n uint16) bool { return n == 0 })
	for _, peer := range append(edgePeers(port), drawPeer(t), drawPeer(t), drawPeer(t)) {
		call := flow{client: l.world, server: l.server, via: worldLinks.Draw(t, "via"), protocol: port.Protocol, from: netip.AddrPortFrom(peer, 0)}
		address := worldLinks.Draw(t, "to").near(peer.Is4())
		if port.Address.IsValid() && port.Serves(peer) {
			call.to = netip.AddrPortFrom(port.Address, port.Host.First)
		} else {
			call.to = netip.AddrPortFrom(address, port.Host.Last)
		}
		stray := call
		stray.protocol, stray.to = protocols.Draw(t, "protocol"), netip.AddrPortFrom(address, rapid.SampledFrom(numbers).Draw(t, "port"))
		calls = append(calls, call, stray)
	}
	return calls
}

// bystanders share a port's number, and nothing else.
func (l lab) bystanders(port policy.GatedPort, is4 bool) []flow {
	at, number, beyond := netip.AddrPortFrom, port.Host.First, beyondLink.far(is4)
	const unrelated = 7000
	own := ethernetLink.near(is4)
	if port.Address.IsValid() && port.Address.Is4() == is4 {
		own = port.Address
	}
	flows := []flow{
		{l.world, l.beyond, ethernetLink, port.Protocol, at(ethernetLink.far(is4), 0), at(beyond, number)},           // routed
		{l.server, l.beyond, labLink{}, port.Protocol, at(own, 0), at(beyond, number)},                               // the host calls out
		{l.server, l.beyond, labLink{}, port.Protocol, at(own, number), at(beyond, unrelated)},                       // the reply comes to the gated port
		{l.container, l.beyond, labLink{}, port.Protocol, at(containerLink.far(is4), 0), at(beyond, number)},         // a container calls out
		{l.container, l.beyond, labLink{}, port.Protocol, at(containerLink.far(is4), number), at(beyond, unrelated)}, // and gets its reply
	}
	// Over UDP, a flow from the port's own number may be the service's, which is held to the list.
	return slices.DeleteFunc(flows, func(f flow) bool {
		return f.protocol == policy.UDP && f.from.Port() == number && f.client == l.server && !is4
	})
}

func labGate(ports ...policy.GatedPort) policy.Gate {
	subnet := netip.PrefixFrom(containerLink.near(true), 24).Masked()
	return policy.Gate{Stack: "lab", Bridges: []policy.Bridge{{Name: containerLink.name, Subnet: subnet}}, Ports: ports}
}

func TestPacketsAgreeWithThePolicy(t *testing.T) {
	conn, l := dial(t), newLab(t)
	verdicts := map[bool]int{}
	policytest.Check(t, func(t *rapid.T) {
		gate := labGate(rapid.SliceOfN(rapid.Custom(drawPort), 1, 4).Draw(t, "ports")...)
		var calls []flow
		for _, port := range gate.Ports {
			calls = append(calls, l.drawCalls(t, port)...)
		}
		load(t, conn, Render(labGate()))
		for _, call := range calls {
			if !admitted(gate, call) {
				call.require(t, true, "with no port gated")
			}
		}
		load(t, conn, Render(gate))
		for _, call := range calls {
			verdicts[admitted(gate, call)]++
			call.require(t, admitted(gate, call), "with the gate")
		}
		for _, port := range gate.Ports {
			for _, bystander := range l.bystanders(port, rapid.Bool().Draw(t, "is4")) {
				bystander.require(t, true, "traffic that only shares a port number")
			}
		}
	})
	t.Logf("%d calls passed and %d were dropped", verdicts[true], verdicts[false])
	if len(verdicts) < 2 {
		t.Fatal("the policies never led to both verdicts")
	}
}
