package nft

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"switchgate/internal/gate/policy"
)

func TestNobodyIsRoutedIntoABridge(t *testing.T) {
	conn, l := dial(t), newLab(t)
	for _, is4 := range []bool{true, false} {
		direct := flow{l.world, l.container, ethernetLink, policy.TCP, netip.AddrPortFrom(ethernetLink.far(is4), 0), netip.AddrPortFrom(containerLink.far(is4), 80)}
		must(t, conn.Remove("lab"))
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
	if got, want := read(t, conn, table.Name).Counters()[port.Listener()], (Counter{Admitted: 1, Dropped: 2}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
