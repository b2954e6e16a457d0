package nft

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
)

func TestSecondLoadWritesNothing(t *testing.T) {
	conn, want := dial(t), Render(fullGate())
	if drift := load(t, conn, want, want.Held()); len(drift) != 2 {
		t.Fatalf("the first load reports %q, want both tables missing", drift)
	}
	if drift := load(t, conn, want, want.Held()); drift != nil {
		t.Fatalf("the second load reports %q", drift)
	}
}

func TestEveryEditIsSeenAndUndone(t *testing.T) {
	want := Render(fullGate())
	table, published := want.handle(), &nftables.Chain{Name: "to/tcp/8081/shop"}
	peers := &nftables.Set{Table: table, Name: peerSet("100.64.0.20/32")}
	prerouting := &nftables.Chain{Table: table, Name: "prerouting"}
	accept := &expr.Verdict{Kind: expr.VerdictAccept}
	interval := func(first, after string) []nftables.SetElement {
		return []nftables.SetElement{{Key: netip.MustParseAddr(first).AsSlice()}, {Key: netip.MustParseAddr(after).AsSlice(), IntervalEnd: true}}
	}
	edits := map[string]func(*testing.T, *nftables.Conn){
		"inserted rule": func(_ *testing.T, c *nftables.Conn) {
			c.InsertRule(&nftables.Rule{Table: table, Chain: prerouting, Exprs: []expr.Any{accept}})
		},
		"expression that we never use": func(t *testing.T, c *nftables.Conn) {
			rules, err := c.GetRules(table, published)
			must(t, err)
			last := rules[len(rules)-1]
			last.Exprs = slices.Insert(last.Exprs, 0, expr.Any(&expr.Numgen{Register: 1, Modulus: 2}))
			c.ReplaceRule(last)
		},
		"inverted lookup": func(t *testing.T, c *nftables.Conn) {
			rules, err := c.GetRules(table, published)
			must(t, err)
			for _, e := range rules[0].Exprs {
				if lookup, ok := e.(*expr.Lookup); ok {
					lookup.Invert = true
				}
			}
			c.ReplaceRule(rules[0])
		},
		"flushed chain": func(_ *testing.T, c *nftables.Conn) { c.FlushChain(prerouting) },
		"added element": func(t *testing.T, c *nftables.Conn) {
			must(t, c.SetAddElements(peers, interval("100.64.0.66", "100.64.0.67")[:1]))
		},
		"lost end marker": func(t *testing.T, c *nftables.Conn) {
			ranges := &nftables.Set{Table: table, Name: peerSet("10.0.0.0/8")}
			c.FlushSet(ranges)
			must(t, c.SetAddElements(ranges, interval("10.0.0.0", "11.0.0.0")[:1]))
		},
		"extra set": func(t *testing.T, c *nftables.Conn) {
			must(t, c.AddSet(&nftables.Set{Table: table, Name: "extra", KeyType: nftables.TypeIPAddr}, nil))
		},
		"extra chain": func(_ *testing.T, c *nftables.Conn) { c.AddChain(&nftables.Chain{Table: table, Name: "extra"}) },
		"drop policy": func(_ *testing.T, c *nftables.Conn) {
			c.AddChain(&nftables.Chain{Table: table, Name: "prerouting", Policy: new(nftables.ChainPolicyDrop)})
		},
		"chain moved behind DNAT": func(_ *testing.T, c *nftables.Conn) {
			c.FlushChain(prerouting)
			c.DelChain(prerouting)
			c.AddChain(&nftables.Chain{
				Table: table, Name: "prerouting", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityFilter,
			})
			for _, r := range want.chains["prerouting"].rules {
				c.AddRule(&nftables.Rule{Table: table, Chain: prerouting, Exprs: r.exprs})
			}
		},
		"port that leads to an accept": func(t *testing.T, c *nftables.Conn) {
			ports := &nftables.Set{Table: table, Name: "to/tcp", IsMap: true}
			c.FlushSet(ports)
			must(t, c.SetAddElements(ports, []nftables.SetElement{
				{Key: portBytes(8081), VerdictData: accept},
				{Key: portBytes(11435), VerdictData: &expr.Verdict{Kind: expr.VerdictJump, Chain: "to/tcp/11435/shop"}},
			}))
		},
		"deleted table": func(_ *testing.T, c *nftables.Conn) { c.DelTable(table) },
	}
	for name, change := range edits {
		t.Run(name, func(t *testing.T) {
			conn := dial(t)
			load(t, conn, want)
			edit(t, func(c *nftables.Conn) { change(t, c) })
			if conn.Verify(want) == nil {
				t.Fatal("the edit goes unnoticed")
			}
			if drift := load(t, conn, want); len(drift) != 1 {
				t.Fatalf("the repair reports %q", drift)
			}
			must(t, conn.Verify(want))
		})
	}
}

func TestHeldTableLastsAsLongAsItsSocket(t *testing.T) {
	observer, owner, want := dial(t), dial(t), Render(fullGate())
	load(t, owner, want, want.Held())

	edit(t, (*nftables.Conn).FlushRuleset)
	if read(t, observer, want.Name) != nil {
		t.Fatal("the flush left the ordinary table, so it shows nothing")
	}
	must(t, observer.Verify(want.Held()))

	other := &nftables.Conn{}
	other.DelTable(want.Held().handle())
	if err := other.Flush(); !errors.Is(err, unix.EPERM) {
		t.Fatalf("deleting the held table from another socket: %v, want EPERM", err)
	}

	load(t, owner, want, want.Held())
	must(t, owner.Close())
	must(t, observer.Verify(want))
	if read(t, observer, HeldName) != nil {
		t.Fatal("the held table outlived its socket")
	}
}

func TestOrdinaryTableUnderTheHeldNameIsReplaced(t *testing.T) {
	conn, want := dial(t), Render(fullGate()).Held()
	impostor := want
	impostor.held = false
	load(t, conn, impostor)
	if read(t, conn, want.Name).held {
		t.Fatal("a table without the owner flag passes for a held one")
	}
	load(t, conn, want)
	if !read(t, conn, want.Name).held {
		t.Fatal("the table is still not held")
	}
}

func TestRejectedBatchLeavesBothTablesAndTheSocket(t *testing.T) {
	conn, old := dial(t), Render(fullGate())
	load(t, conn, old, old.Held())
	next := Render(policy.Gate{Stack: "shop", Ports: []policy.GatedPort{tcpPort(80, nil)}})
	broken := next.Held()
	broken.add("broken", pass(source.addressIn("missing", true)))

	if _, err := conn.Load(next, broken); err == nil {
		t.Fatal("the kernel took a rule that names no set")
	}
	must(t, errors.Join(conn.Verify(old), conn.Verify(old.Held())))
	load(t, conn, next, next.Held())
}

func TestHeldTablePassesOnWithItsSocket(t *testing.T) {
	observer, first, want := dial(t), dial(t), Render(fullGate())
	load(t, first, want.Held())
	// The first owner dies with an answer unread, and somebody else has the socket open.
	must(t, unix.Sendto(first.fd, want.Held().message(unix.NFT_MSG_GETRULE, unix.NLM_F_DUMP), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}))
	stored, err := unix.Dup(first.fd)
	must(t, errors.Join(err, first.Close()))
	edit(t, (*nftables.Conn).FlushRuleset)
	must(t, observer.Verify(want.Held()))

	second := Adopt(os.NewFile(uintptr(stored), "stored"))
	defer second.Close()
	closed := Render(fullGate().Closed()).Held()
	load(t, second, closed)
	must(t, observer.Verify(closed))
}

func TestOnlyOurOwnTablesAreRemoved(t *testing.T) {
	conn, want := dial(t), Render(fullGate())
	edit(t, func(c *nftables.Conn) {
		for _, name := range []string{"switchgate-mine", "switchgate-shop", "switchgate-shop.held"} {
			c.AddTable(Table{Name: name}.handle())
		}
	})
	load(t, conn, want, want.Held())
	must(t, conn.RemovePerStackTables([]string{"shop"}))
	must(t, conn.Verify(want))
	load(t, conn, Render(), Render().Held())

	left, err := new(nftables.Conn).ListTables()
	must(t, err)
	if len(left) != 1 || left[0].Name != "switchgate-mine" {
		t.Fatalf("%d tables are left, want only the foreign one", len(left))
	}
}

func TestBaseChainsDoNotGrowWithTheStacks(t *testing.T) {
	var gates []policy.Gate
	for i := range 50 {
		subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{172, 30, byte(i), 0}), 24)
		gates = append(gates, policy.Gate{
			Stack: fmt.Sprint("stack", i), Bridges: []policy.Bridge{{Name: fmt.Sprint("sg", i), Subnet: subnet}},
			Ports: []policy.GatedPort{tcpPort(uint16(9000+i), sources("10.0.0.1/32"))},
		})
	}
	one, fifty := Render(gates[0]), Render(gates...)
	load(t, dial(t), fifty)
	for name, c := range fifty.chains {
		if c.hook.attached && len(c.rules) != len(one.chains[name].rules) {
			t.Errorf("chain %s has %d rules, and with one stack %d", name, len(c.rules), len(one.chains[name].rules))
		}
	}
}

func TestTenThousandSourcesReadBack(t *testing.T) {
	for _, start := range []string{"10.0.0.0", "fd00::"} {
		t.Run(start, func(t *testing.T) {
			var allow []policy.Source
			missing := map[element]bool{}
			// Every other address, so that none merge.
			for peer := netip.MustParseAddr(start); len(allow) < 10_000; peer = peer.Next().Next() {
				allow = append(allow, policy.Source{Prefix: netip.PrefixFrom(peer, peer.BitLen())})
				missing[element{key: string(peer.AsSlice())}] = true
			}
			want := Render(policy.Gate{Stack: "shop", Ports: []policy.GatedPort{tcpPort(443, allow)}})
			load(t, dial(t), want, want.Held())

			name := want.peersOf(policy.Gate{Ports: []policy.GatedPort{tcpPort(443, allow)}})[0][0].set
			elements, err := new(nftables.Conn).GetSetElements(&nftables.Set{Table: want.Held().handle(), Name: name})
			must(t, err)
			for _, listed := range elements {
				got := element{key: string(listed.Key), end: listed.IntervalEnd}
				if !missing[got] {
					t.Fatalf("the kernel has the stray element %x", got.key)
				}
				delete(missing, got)
			}
			if len(missing) > 0 {
				t.Fatalf("the kernel lacks %d elements", len(missing))
			}
		})
	}
}

func TestAThousandPortsLoadInOneBatch(t *testing.T) {
	gate := policy.Gate{Stack: "shop"}
	for i, peer := uint16(0), netip.MustParseAddr("10.0.0.1"); i < 1000; i, peer = i+1, peer.Next() {
		gate.Ports = append(gate.Ports, tcpPort(2000+2*i, sources(peer.String()+"/32")))
	}
	conn, want := dial(t), Render(gate)
	load(t, conn, want, want.Held())
	if counters := read(t, conn, want.Name).Counters(); len(counters) != 2000 {
		t.Fatalf("the table counts %d subjects, want the requests and the replies of each port", len(counters))
	}
}

func TestSourcesChangeInPlaceWhileTheyFit(t *testing.T) {
	admitting := func(hosts ...byte) Table {
		var allow []policy.Source
		for _, host := range hosts {
			allow = append(allow, policy.Source{Prefix: netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, 0, 2 * host}), 32)})
		}
		return Render(policy.Gate{Stack: "shop", Ports: []policy.GatedPort{tcpPort(443, allow)}})
	}
	conn := dial(t)
	load(t, conn, admitting(1, 2, 3))
	for _, next := range []struct {
		table    Table
		messages int // It is 0 where the set has to be replaced.
	}{{admitting(1, 2), 1}, {admitting(1, 2, 4), 1}, {admitting(2, 5, 6), 2}, {admitting(1, 2, 3, 4, 5, 6, 7), 0}} {
		edits := next.table.edits(read(t, conn, TableName))
		if next.messages != 0 && len(edits) != next.messages {
			t.Fatalf("the change takes %d messages, want %d", len(edits), next.messages)
		}
		must(t, conn.commit(edits))
		must(t, conn.Verify(next.table))
	}
}
