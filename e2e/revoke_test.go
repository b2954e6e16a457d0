package e2e

import (
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

const revocableStack = `name: relay
services:
  relay:
    image: busybox:local
    init: true
    command: sleep 1000d
    ports: ["7000:7001", "7000:7001/udp"]
    x-switchgate:
      allow:
        - {port: 7000, from: [%[1]s]}
        - {port: 7000/udp, from: [%[1]s]}
`

// openFlow is both ends of a connection through the published port.
type openFlow struct {
	name         string
	peer, server net.Conn
}

// datagramServer is a UDP socket's side of one flow.
type datagramServer struct {
	*net.UDPConn
	peer net.Addr
}

func (d datagramServer) Write(data []byte) (int, error) { return d.WriteTo(data, d.peer) }

func carries(from io.Writer, to net.Conn, patience time.Duration) bool {
	_, _ = from.Write([]byte{1}) // a failure shows as silence
	_ = to.SetReadDeadline(time.Now().Add(patience))
	_, err := to.Read(make([]byte, 1))
	return err == nil
}

// openFlows connects from a neighbour by TCP and UDP, over IPv4, which Docker forwards, and IPv6, which docker-proxy relays.
func openFlows(t *testing.T, s *harness.Server, from testhost.Place, stream net.Listener, datagrams *net.UDPConn) (flows []openFlow) {
	check := func(err error) {
		if err != nil {
			t.Fatalf("connect from %s: %v", from, err)
		}
	}
	for _, address := range []string{"100.64.0.10:7000", "[fd7a:115c:a1e0::10]:7000"} {
		peer, err := s.From(from).Dial("tcp", address, 5*time.Second)
		check(err)
		server, err := stream.Accept()
		check(err)
		flows = append(flows, openFlow{fmt.Sprintf("%s to %s/tcp", from, address), peer, server})

		peer, err = s.From(from).Dial("udp", address, time.Second)
		check(err)
		_, err = peer.Write([]byte{1})
		check(err)
		check(datagrams.SetReadDeadline(time.Now().Add(5 * time.Second)))
		_, seenAs, err := datagrams.ReadFrom(make([]byte, 1))
		check(err)
		flows = append(flows, openFlow{fmt.Sprintf("%s to %s/udp", from, address), peer, datagramServer{datagrams, seenAs}})
	}
	t.Cleanup(func() {
		for _, flow := range flows {
			flow.peer.Close()
			flow.server.Close()
		}
	})
	return flows
}

func requireFlowing(t *testing.T, flows []openFlow, want bool, when string) {
	t.Helper()
	patience := dropPatience
	if want {
		patience = 5 * time.Second
	}
	for _, flow := range flows {
		if out, in := carries(flow.server, flow.peer, patience), carries(flow.peer, flow.server, patience); out != want || in != want {
			t.Errorf("%s, %s: the peer receives: %t; the server receives: %t", flow.name, when, out, in)
		}
	}
}

func TestRevocationStopsOpenFlowsAndNoOthers(t *testing.T) {
	t.Parallel()
	s := harness.UpEmpty(t)
	const kept, revoked = `100.64.0.20, "fd7a:115c:a1e0::20"`, `100.64.0.66, "fd7a:115c:a1e0::66"`
	s.WriteFile(composeFile, fmt.Sprintf(revocableStack, kept+", "+revoked), 0o644)
	installBoth(t, s)

	var stream net.Listener
	var datagrams *net.UDPConn
	if err := s.FromContainer("relay-relay-1").Do(func() (err error) {
		stream, err = net.Listen("tcp4", ":7001")
		if err == nil {
			datagrams, err = net.ListenUDP("udp4", &net.UDPAddr{Port: 7001})
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	staying, leaving := openFlows(t, s, testhost.Proxy, stream, datagrams), openFlows(t, s, testhost.Stranger, stream, datagrams)
	requireFlowing(t, staying, true, "at first")
	requireFlowing(t, leaving, true, "at first")

	s.WriteFile(composeFile, fmt.Sprintf(revocableStack, kept), 0o644)
	mustChange(t, s, "install-web-gate")
	requireFlowing(t, leaving, false, "after the revocation")
	requireFlowing(t, staying, true, "after the revocation")
}
