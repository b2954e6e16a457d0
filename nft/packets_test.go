package nft

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"switchgate/internal/gate/policy"
)

func TestNobodyIsRoutedIntoABridge(t *testing.T) {
	conn, l := dial(t), newLab(t)
	for _, is4 := range []bool{true, false} {
		direct := flow{l.world, l.container, ethernetLink, policy.TCP, netip.AddrPortFrom(ethernetLink.far(is4), 0), netip.AddrPortFrom(containerLink.far(is4), 80)}
		load(t, conn, Render())
		direct.require(t, true, "with no gate")
		load(t, conn, Render(labGate()))
		direct.require(t, false, "with the gate")
	}
}

func TestWildcardPortIsClosedOnTheLinkLocalAddress(t *testing.T) {
	conn, l := dial(t), newLab(t)
	listener, err := net.Listen("tcp", ":8080")
	must(t, err)
	defer listener.Close()
	connect := func(patience time.Duration) error {
		return within(l.world, func() error {
			link, err := net.InterfaceByName(ethernetLink.name)
			if err != nil {
				return err
			}
			// The address that the kernel derives from the hardware address of the server's end.
			client, err := net.DialTimeout("tcp", fmt.Sprintf("[fe80::ff:fe00:%d01%%%d]:8080", ethernetLink.number, link.Index), patience)
			if err == nil {
				client.Close()
			}
			return err
		})
	}
	// The address appears a moment after the link is up.
	for deadline := time.Now().Add(10 * time.Second); connect(5*time.Second) != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no connection even without the gate")
		}
	}
	load(t, conn, Render(labGate(tcpPort(8080, nil))))
	if connect(100*time.Millisecond) == nil {
		t.Fatal("a neighbour connects to the link-local address")
	}
}

func TestRevocationStopsAnOpenFlowBothWays(t *testing.T) {
	conn, l := dial(t), newLab(t)
	peer, container, gateway := netip.MustParseAddr("10.9.0.1"), containerLink.far(true), containerLink.near(true)
	published := labGate(tcpPort(53, sources(peer.String()+"/32")))
	published.Ports[0].Protocol = policy.UDP
	hostPort := labGate()
	hostPort.HostPorts = []policy.GatedHostPort{{Bridge: containerLink.name, Gateway: gateway, Protocol: policy.UDP, Ports: policy.Single(53), From: container}}

	for name, test := range map[string]struct {
		gate policy.Gate
		flow flow
	}{
		"published port": {published, flow{l.world, l.server, tailnetLink, policy.UDP, netip.AddrPortFrom(peer, 0), netip.AddrPortFrom(tailnetLink.near(true), 53)}},
		"host port":      {hostPort, flow{l.container, l.server, labLink{}, policy.UDP, netip.AddrPortFrom(container, 0), netip.AddrPortFrom(gateway, 53)}},
	} {
		t.Run(name, func(t *testing.T) {
			load(t, conn, Render(test.gate))
			open := test.flow.open(t)
			defer open.close()
			if !open.call(t, true) || !open.answer(t, true) {
				t.Fatal("the flow does not work while it is admitted")
			}
			load(t, conn, Render(test.gate.Closed()))
			if open.answer(t, false) {
				t.Error("the revoked peer still receives")
			}
			if open.call(t, false) {
				t.Error("the revoked peer is still heard")
			}
		})
	}
}

// Conntrack takes whoever sends first for the caller, as it does again once it has forgotten a flow.
func TestRevokedUDPPeerDoesNotReturnAsTheReplier(t *testing.T) {
	conn, l := dial(t), newLab(t)
	const published, target = 51820, 51821
	at, peerPort := netip.AddrPortFrom, uint16(7000)
	for name, test := range map[string]struct {
		service    netns.NsHandle
		from       netip.AddrPort
		ownNetwork bool
	}{
		"container":                     {l.container, at(containerLink.far(true), target), true},
		"container over IPv6":           {l.container, at(containerLink.far(false), target), true},
		"docker-proxy":                  {l.server, at(beyondLink.near(false), published), true},
		"container on a shared network": {l.server, at(beyondLink.near(true), published), false},
	} {
		t.Run(name, func(t *testing.T) {
			peer := beyondLink.far(test.from.Addr().Is4())
			port := tcpPort(published, []policy.Source{{Prefix: netip.PrefixFrom(peer, peer.BitLen())}})
			port.Protocol, port.Target = policy.UDP, target
			if test.ownNetwork {
				port.Endpoints = []policy.Endpoint{{Bridge: containerLink.name, Address: containerLink.far(true)}}
			}
			load(t, conn, Render(labGate(port)))
			peerPort += 2
			keepalive := flow{test.service, l.beyond, labLink{}, policy.UDP, test.from, at(peer, peerPort)}
			open := keepalive.open(t)
			if !open.call(t, true) || !open.answer(t, true) {
				t.Fatal("the flow does not work while the peer is admitted")
			}
			load(t, conn, Render(labGate(port).Closed()))
			if open.answer(t, false) || open.call(t, false) {
				t.Error("the open flow goes on after the revocation")
			}
			open.close()
			keepalive.to = at(peer, peerPort+1)
			keepalive.require(t, false, "a new flow to the revoked peer")
		})
	}
}

func TestNameLookupsPassAWideUDPRange(t *testing.T) {
	conn, l := dial(t), newLab(t)
	port := tcpPort(50000, nil)
	port.Protocol, port.Host.Last, port.Target = policy.UDP, 60000, 50000
	load(t, conn, Render(labGate(port)))
	for client, address := range map[netns.NsHandle]netip.Addr{l.container: containerLink.far(true), l.server: beyondLink.near(true)} {
		query := flow{client, l.beyond, labLink{}, policy.UDP, netip.AddrPortFrom(address, 55555), netip.AddrPortFrom(beyondLink.far(true), 53)}
		query.require(t, true, "a query from a port in the range")
	}
}

func TestOneStackLiftsNoneOfAnothersRules(t *testing.T) {
	conn, l := dial(t), newLab(t)
	open := policy.Gate{Stack: "open", Ports: []policy.GatedPort{tcpPort(8080, sources("0.0.0.0/0"))}}
	closed := policy.Gate{Stack: "closed", Ports: []policy.GatedPort{tcpPort(8079, nil)}}
	closed.Ports[0].Host.Last = 8081
	call := flow{l.world, l.server, ethernetLink, policy.TCP, netip.AddrPortFrom(ethernetLink.far(true), 0), netip.AddrPortFrom(ethernetLink.near(true), 8080)}
	load(t, conn, Render(open))
	call.require(t, true, "with the open stack alone")
	load(t, conn, Render(open, closed))
	call.require(t, false, "with the closed stack second")
	load(t, conn, Render(closed, open))
	call.require(t, false, "with the closed stack first")
}

func TestCountersFollowThePackets(t *testing.T) {
	conn, l := dial(t), newLab(t)
	port := tcpPort(53, sources("10.9.0.1/32"))
	port.Protocol = policy.UDP
	table := Render(labGate(port))
	load(t, conn, table)
	for _, peer := range []string{"10.9.0.1:0", "10.9.0.2:0", "10.9.0.3:0"} {
		call := flow{l.world, l.server, tailnetLink, policy.UDP, netip.MustParseAddrPort(peer), netip.AddrPortFrom(tailnetLink.near(true), 53)}
		call.require(t, peer == "10.9.0.1:0", "with the gate")
	}
	// Another stack's arrival resets nothing.
	load(t, conn, Render(labGate(port), policy.Gate{Stack: "other", Ports: []policy.GatedPort{tcpPort(80, nil)}}))
	if got, want := read(t, conn, table.Name).Counters()[port.Listener()], (Counter{Admitted: 1, Dropped: 2}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
