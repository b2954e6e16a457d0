package nft

import (
	"errors"
	"net/netip"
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
	table, peers := want.handle(), &nftables.Set{Table: want.handle(), Name: "peers0"}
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
			rules, err := c.GetRules(table, &nftables.Chain{Name: "published"})
			must(t, err)
			last := rules[len(rules)-1]
			last.Exprs = slices.Insert(last.Exprs, 0, expr.Any(&expr.Numgen{Register: 1, Modulus: 2}))
			c.ReplaceRule(last)
		},
		"inverted lookup": func(t *testing.T, c *nftables.Conn) {
			rules, err := c.GetRules(table, &nftables.Chain{Name: "published"})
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
			ranges := &nftables.Set{Table: table, Name: "peers1"}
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
			original, _ := want.chain("prerouting")
			for _, r := range original.rules {
				c.AddRule(r.encode(table, "prerouting"))
			}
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
	if read(t, observer, HeldName("shop")) != nil {
		t.Fatal("the held table outlived its socket")
	}
}

func TestOrdinaryTableUnderTheHeldNameIsReplaced(t *testing.T) {
	conn, want := dial(t), Render(fullGate()).Held()
	impostor := want
	impostor.held = false
	load(t, conn, impostor)
	if read(t, conn, want.Name).Guards() {
		t.Fatal("a table without the owner flag passes for a held one")
	}
	load(t, conn, want)
	if !read(t, conn, want.Name).Guards() {
		t.Fatal("the table is still not held")
	}
}

func TestRejectedBatchLeavesBothTablesAndTheSocket(t *testing.T) {
	conn, old := dial(t), Render(fullGate())
	load(t, conn, old, old.Held())
	next := Render(policy.Gate{Stack: "shop", Ports: []policy.GatedPort{tcpPort(80, nil)}})
	broken := next.Held()
	broken.chains = append(broken.chains, chain{name: "broken", rules: []rule{pass(source.addressIn("missing", true))}})

	if _, err := conn.Load(next, broken); err == nil {
		t.Fatal("the kernel took a rule that names no set")
	}
	must(t, errors.Join(conn.Verify(old), conn.Verify(old.Held())))
	load(t, conn, next, next.Held())
}

func TestRemoveTakesOnlyThatStack(t *testing.T) {
	conn, shop, neighbour := dial(t), Render(fullGate()), Render(policy.Gate{Stack: "shop-2", Ports: []policy.GatedPort{tcpPort(80, nil)}})
	edit(t, func(c *nftables.Conn) { c.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "filter"}) })
	load(t, conn, shop, shop.Held(), neighbour)
	must(t, errors.Join(conn.Remove("shop"), conn.Remove("shop")))

	names, err := conn.Tables()
	if must(t, err); !slices.Equal(names, []string{neighbour.Name}) || read(t, conn, "filter") == nil {
		t.Fatalf("our tables are now %q, or the foreign one is gone", names)
	}
	must(t, conn.Verify(neighbour))
}

func TestTenThousandSourcesReadBack(t *testing.T) {
	for _, start := range []string{"10.0.0.0", "fd00::"} {
		t.Run(start, func(t *testing.T) {
			var allow []policy.Source
			missing := map[bound]bool{}
			// Every other address, so that none merge.
			for peer := netip.MustParseAddr(start); len(allow) < 10_000; peer = peer.Next().Next() {
				allow = append(allow, policy.Source{Prefix: netip.PrefixFrom(peer, peer.BitLen())})
				missing[bound{key: string(peer.AsSlice())}] = true
			}
			want := Render(policy.Gate{Stack: "shop", Ports: []policy.GatedPort{tcpPort(443, allow)}})
			load(t, dial(t), want, want.Held())

			elements, err := new(nftables.Conn).GetSetElements(&nftables.Set{Table: want.Held().handle(), Name: "peers0"})
			must(t, err)
			for _, element := range elements {
				got := bound{string(element.Key), element.IntervalEnd}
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
