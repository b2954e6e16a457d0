package nft

import (
	"net/netip"
	"testing"

	"github.com/google/nftables"

	"switchgate/internal/gate/policy"
	"switchgate/internal/testhost/isolate"
)

func TestMain(m *testing.M) { isolate.Main(m) }

// dial connects to the package's own namespace, and leaves it with no rules when the test ends.
func dial(t *testing.T) *Conn {
	t.Helper()
	isolate.Require(t)
	conn, err := Dial()
	must(t, err)
	t.Cleanup(func() {
		conn.Close()
		edit(t, (*nftables.Conn).FlushRuleset)
	})
	return conn
}

// edit commits a change as another program would.
func edit(t *testing.T, queue func(*nftables.Conn)) {
	t.Helper()
	isolate.Require(t)
	other := &nftables.Conn{}
	queue(other)
	must(t, other.Flush())
}

// failer is a testing.T or a rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func load(t failer, conn *Conn, tables ...Table) (drift []string) {
	t.Helper()
	drift, err := conn.Load(tables...)
	must(t, err)
	return drift
}

func read(t *testing.T, conn *Conn, name string) *Table {
	t.Helper()
	table, err := conn.Read(name)
	must(t, err)
	return table
}

// handle names the table for the library, through which the tests play another program.
func (t Table) handle() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: t.Name}
}

// peerSet names the set of the full gate that holds only prefix.
func peerSet(prefix string) string {
	return Render(fullGate()).peerSets[addressSets([]netip.Prefix{netip.MustParsePrefix(prefix)})[0].fingerprint()]
}

func sources(prefixes ...string) (list []policy.Source) {
	for _, prefix := range prefixes {
		list = append(list, policy.Source{Prefix: netip.MustParsePrefix(prefix)})
	}
	return list
}

func tcpPort(port uint16, allow []policy.Source) policy.GatedPort {
	return policy.GatedPort{
		Service: "web", Protocol: policy.TCP, Host: policy.Single(port), Target: 80, Allow: allow}
}

// fullGate uses every kind of rule.
func fullGate() policy.Gate {
	address := netip.MustParseAddr
	pinned := tcpPort(8081, []policy.Source{{Prefix: netip.MustParsePrefix("100.64.0.20/32"), Interface: "tailscale0"}})
	pinned.Address, pinned.DenyHost = address("100.64.0.10"), true
	pinned.Endpoints = []policy.Endpoint{{Bridge: "shop0", Address: address("172.30.0.2")}}
	ranged := tcpPort(0, sources("10.0.0.0/8", "fd00::/8"))
	ranged.Protocol, ranged.Host = policy.UDP, policy.PortRange{First: 65000, Last: 65535}
	return policy.Gate{
		Stack: "shop",
		Bridges: []policy.Bridge{
			{Name: "shop0", Subnet: netip.MustParsePrefix("172.30.0.0/24")},
			{Name: "shop1", Subnet: netip.MustParsePrefix("172.30.1.0/25"), Contained: true},
		},
		Ports: []policy.GatedPort{pinned, ranged},
		HostPorts: []policy.GatedHostPort{{
			Service: "api", Bridge: "shop0", Gateway: address("172.30.0.1"), Protocol: policy.TCP, Ports: policy.Single(11435), From: address("172.30.0.3"),
		}},
		Proxies: []policy.GatedProxy{{
			Service: "squid", Bridge: "shop0", Address: address("172.30.0.4"), Resolvers: []netip.Addr{address("192.168.1.1")},
		}},
	}
}
