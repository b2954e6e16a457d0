package e2e

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost"
)

// The LAN neighbour also plays the internet, under an address that is reserved for documentation, and the name server.
const (
	internetAddress = "203.0.113.66"
	lanAddress      = "192.168.77.66"
)

// nameServer answers every name with the internet's address, and inside.* with the LAN's.
type nameServer struct {
	sync.Mutex
	asked []string
}

func (n *nameServer) serve(conn net.PacketConn) {
	for buffer := make([]byte, 1500); ; {
		size, peer, err := conn.ReadFrom(buffer)
		var message dnsmessage.Message
		if err != nil || message.Unpack(buffer[:size]) != nil {
			return
		}
		question, address := message.Questions[0], internetAddress
		n.Lock()
		n.asked = append(n.asked, question.Name.String())
		n.Unlock()
		if strings.HasPrefix(question.Name.String(), "inside.") {
			address = lanAddress
		}
		message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
		if question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: 60},
				Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(address).To4())},
			}}
		}
		answer, _ := message.Pack()
		_, _ = conn.WriteTo(answer, peer)
	}
}

func (n *nameServer) wasAsked(text string) bool {
	n.Lock()
	defer n.Unlock()
	return slices.ContainsFunc(n.asked, func(name string) bool { return strings.Contains(name, text) })
}

// surround gives the server an internet, a name server, and something that listens at every other place.
func surround(t *testing.T, s *harness.Server) *nameServer {
	t.Helper()
	if result := s.Exec(testhost.Command{Args: []string{"ip", "address", "add", internetAddress + "/32", "dev", "eth0"}, Network: s.From(testhost.LAN)}); result.Status != 0 {
		t.Fatal(result)
	}
	s.Run("ip", "route", "add", internetAddress, "via", lanAddress)
	for place, ports := range map[testhost.Place][]string{testhost.LAN: {":80", ":443", ":8080"}, testhost.Proxy: {":80"}, testhost.Server: {":80"}} {
		for _, port := range ports {
			listener, err := s.From(place).Listen(port)
			if err != nil {
				t.Fatal(err)
			}
			server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") })}
			t.Cleanup(func() { server.Close() })
			go func() { _ = server.Serve(listener) }()
		}
	}
	var conn net.PacketConn
	if err := s.From(testhost.LAN).Do(func() (err error) { conn, err = net.ListenPacket("udp4", lanAddress+":53"); return err }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	names := &nameServer{}
	go names.serve(conn)
	s.Shell("rm -f /etc/resolv.conf; echo nameserver " + lanAddress + " >/etc/resolv.conf; ufw allow 80/tcp")
	return names
}

// throughSquid returns the status of a request line sent to the proxy.
func throughSquid(from *testhost.Network, proxy, request string) int {
	conn, err := from.Dial("tcp", proxy+":3128", time.Second)
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	fmt.Fprintf(conn, "%s HTTP/1.0\r\n\r\n", request)
	status := 0
	_, _ = fmt.Fscanf(bufio.NewReader(conn), "HTTP/1.1 %d", &status)
	return status
}

func reachable(from *testhost.Network, addresses []string) []string {
	open := make([]string, len(addresses))
	var all sync.WaitGroup
	for i, address := range addresses {
		all.Go(func() {
			if answers(from, "tcp", address+":80") {
				open[i] = address
			}
		})
	}
	all.Wait()
	return strings.Fields(strings.Join(open, " "))
}

func TestAgentGetsOutOnlyThroughSquid(t *testing.T) {
	t.Parallel()
	s := inDir{harness.UpEmpty(t), t, "/opt/lab"}
	s.CopyIn(checkoutPath(t, "deploy/examples/agent-lab"), s.dir)
	s.WriteFile(s.dir+"/.env", "AGENT_IMAGE=busybox:local\nSQUID_IMAGE=squid:local\n", 0o600)
	s.WriteFile(s.dir+"/switchgate.yaml", "services: {agent: {cpus: !reset null}}", 0o644) // the test host may have no CPU controller
	names := surround(t, s.Server)
	follow(t, s.Server, "docs/how-to/contain-an-agent.md", s.dir)
	s.Run("chown", "-R", "root:", s.dir)

	agent, squid := s.FromContainer("agent-lab-agent-1"), s.FromContainer("agent-lab-egress-proxy-1")
	proxy := containerAddress(s.Server, "agent-lab-egress-proxy-1")
	s.Eventually("Squid refuses everything by default", func() bool { return throughSquid(agent, proxy, "GET http://allowed.test/") == http.StatusForbidden })

	running := s.Containers()
	editFile(t, s.Server, s.dir+"/compose.yaml", "egress: []", "egress: [allowed.test, .wide.test, sub.wide.test]")
	s.install()
	s.Eventually("Squid has the new list", func() bool { return throughSquid(agent, proxy, "GET http://allowed.test/") == http.StatusOK })
	requireSame(t, "containers after the list changed", running, s.Containers())
	requireSame(t, "the agent's own client, by its environment", "reached", s.Run("docker", "exec", "agent-lab-agent-1", "wget", "-qO-", "http://allowed.test/"))
	for request, want := range map[string]int{
		"CONNECT allowed.test:443": 200, "GET http://deep.sub.wide.test/": 200,
		"GET http://refused.test/": 403, "CONNECT refused.test:443": 403, "GET http://refused.allowed.test/": 403, "GET http://allowed.test.refused.test/": 403,
		"GET http://allowed.test:8080/": 403, "CONNECT allowed.test:80": 403, "GET ftp://allowed.test:80/": 403,
		"GET http://" + internetAddress + "/": 403, "CONNECT " + internetAddress + ":443": 403, "GET http://inside.wide.test/": 403,
	} {
		requireSame(t, request, want, throughSquid(agent, proxy, request))
	}
	s.Try("docker", "exec", "agent-lab-agent-1", "timeout", "1", "nslookup", "refused.test")
	requireSame(t, "the name server was asked about an allowed name, a refused one, and an address", []bool{true, false, false},
		[]bool{names.wasAsked("allowed.test"), names.wasAsked("refused"), names.wasAsked("in-addr")})

	// Give the agent what a breakout would: a route, and a Docker that forwards and masquerades for it.
	gateway := proxy[:strings.LastIndex(proxy, ".")] + ".1"
	s.Exec(testhost.Command{Args: []string{"ip", "route", "add", "default", "via", gateway}, Network: agent})
	s.Shell("iptables -I DOCKER-USER -j ACCEPT; iptables -t nat -I POSTROUTING -s $1/24 ! -d $1/24 -j MASQUERADE", gateway)
	places := []string{gateway, "192.168.77.10", lanAddress, proxyAddress, internetAddress}
	requireSame(t, "what the agent reaches", []string{}, reachable(agent, places))
	requireSame(t, "what Squid's container reaches", []string{internetAddress}, reachable(squid, places))
	table := s.Run("nft", "list", "table", "inet", "switchgate")
	requireSame(t, "link-local addresses are in the proxy's drop set", true, strings.Contains(table, "169.254.0.0/16"))
	s.must("smoke")

	removeNftGate(s.Server)
	requireSame(t, "what the agent reaches without the gate", places, reachable(agent, places))
	requireSame(t, "what Squid's container reaches without the gate", places, reachable(squid, places))
}
