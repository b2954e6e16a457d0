package nft

import (
	"maps"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"switchgate/internal/gate/policy"
)

// Priorities. The gate sits after connection tracking (-200) and before Docker's DNAT (-100).
const (
	beforeDNAT    = -150
	afterIptables = 10
	afterSNAT     = 150
)

// Render returns the one table that enforces all the gates.
//
// Each base chain is a few map lookups, however many stacks there are. A map leads to a short chain about one port or bridge.
// Where stacks share a port number, such a chain returns to let a packet go on, so that one stack's rules never lift another's.
func Render(gates ...policy.Gate) Table {
	t := newTable(TableName)
	requests, replies, fromHost := portRules{}, portRules{}, portRules{}
	for _, gate := range gates {
		peers := t.peersOf(gate)
		requests.addRequests(gate, peers)
		replies.addReplies(gate, peers)
		fromHost.addFromHost(gate)
		t.addUDPServices(gate, peers)
	}
	toPorts, fromPorts := t.byPort("to", destination, requests), t.byPort("from", source, replies)
	notLocal, notReply := accept(loopback(expr.MetaKeyIIF)), accept(isReply())

	// A UDP flow has no fixed caller: once conntrack has forgotten it, whichever side sends first makes the other the replier.
	t.hook("prerouting", attach(unix.NF_INET_PRE_ROUTING, beforeDNAT), only(all(isReply(), notLoopback(expr.MetaKeyIIF)), toPorts[policy.UDP]), []rule{notReply, notLocal},
		t.leavingBridges(gates), toPorts[policy.TCP], toPorts[policy.UDP], t.intoSubnets(gates))
	// A flow through a published port is judged before DNAT, and only its first packets need more here.
	published := accept(hasStatus(destinationNAT | seenReply))
	t.hook("forward", attach(unix.NF_INET_FORWARD, afterIptables), t.toUDPServices(gates), []rule{published, notReply}, t.intoBridges(gates))
	t.hook("postrouting", attach(unix.NF_INET_POST_ROUTING, afterSNAT),
		only(all(isReply(), notLoopback(expr.MetaKeyOIF)), fromPorts[policy.TCP]), only(notLoopback(expr.MetaKeyOIF), fromPorts[policy.UDP]))
	ofHost := t.byPort("host-to", destination, fromHost)
	t.hook("output", attach(unix.NF_INET_LOCAL_OUT, beforeDNAT), []rule{notReply}, ofHost[policy.TCP], ofHost[policy.UDP])
	return t
}

func attach(number uint32, priority int32) hook {
	return hook{attached: true, number: number, priority: priority}
}

// hook adds a base chain, unless it would have no map to look in.
func (t Table) hook(name string, h hook, parts ...[]rule) {
	if c := (chain{h, slices.Concat(parts...)}); !c.usesOnly(nil) {
		t.chains[name] = c
	}
}

// add appends rules to a chain, which it makes if need be.
func (t Table) add(name string, rules ...rule) {
	c := t.chains[name]
	c.rules = append(c.rules, rules...)
	t.chains[name] = c
}

// lookup adds a map, and returns the rule that jumps by it with the key that load leaves. An empty map needs neither.
func (t Table) lookup(name string, s set, load match) []rule {
	if len(s.elements) == 0 {
		return nil
	}
	s.flags |= unix.NFT_SET_MAP
	t.sets[name] = s
	return []rule{{exprs: all(load, match{&expr.Lookup{SourceRegister: 1, SetName: name, IsDestRegSet: true}})}}
}

// byKey returns a map that leads from each key to its chain.
func byKey(key nftables.SetDatatype, chains map[string]string) set {
	s := set{key: key}
	for _, value := range slices.Sorted(maps.Keys(chains)) {
		s.elements = append(s.elements, jumpFrom([]byte(value), chains[value]))
	}
	return s
}

// only returns the rules, applied only to packets that match.
func only(m match, rules []rule) []rule {
	var narrowed []rule
	for _, r := range rules {
		narrowed = append(narrowed, rule{r.comment, all(m, r.exprs)})
	}
	return narrowed
}

func decide(m match, verdict expr.VerdictKind) rule {
	return rule{exprs: all(m, match{&expr.Verdict{Kind: verdict}})}
}

func accept(m match) rule { return decide(m, expr.VerdictAccept) }
func pass(m match) rule   { return decide(m, expr.VerdictReturn) }

func counted(comment string, m match, verdict expr.VerdictKind) rule {
	const longest = 128 // The nft command cannot load a longer comment again.
	r := decide(all(m, match{&expr.Counter{}}), verdict)
	r.comment = comment[:min(len(comment), longest)]
	return r
}

func admit(what string, m match) rule { return counted(admitPrefix+what, m, expr.VerdictReturn) }
func drop(what string, m match) rule  { return counted(dropPrefix+what, m, expr.VerdictDrop) }
