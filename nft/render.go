package nft

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"switchgate/internal/gate/policy"
)

// Priorities. The gate sits after connection tracking (-200) and before Docker's DNAT (-100).
const (
	beforeDNAT    = -150
	afterIptables = 10
	afterSNAT     = 150
)

// Render returns the table that enforces gate.
func Render(gate policy.Gate) Table {
	r := renderer{gate: gate, table: Table{Name: TableName(gate.Stack)}}
	peers := make([][]peerGroup, len(gate.Ports))
	for i, port := range gate.Ports {
		peers[i] = r.peerGroups(port)
	}
	r.add("published", hook{}, r.requests(peers))
	r.add("replies", hook{}, r.replies(peers))
	r.add("prerouting", attach(nftables.ChainHookPrerouting, beforeDNAT), slices.Concat(
		[]rule{pass(isReply()), pass(loopback(expr.MetaKeyIIF))},
		r.containment(), r.egressProxies(), r.hostPorts(), r.directRouting(), r.toPortChain(nil, destination, "published", nil)))
	r.add("forward", attach(nftables.ChainHookForward, afterIptables), r.forwarding())
	r.add("postrouting", attach(nftables.ChainHookPostrouting, afterSNAT), r.toPortChain(isReply(), source, "replies", gate.HostPorts))
	r.add("output", attach(nftables.ChainHookOutput, beforeDNAT), r.fromHost())
	return r.table
}

type renderer struct {
	gate  policy.Gate
	table Table
}

func attach(number *nftables.ChainHook, priority nftables.ChainPriority) hook {
	return hook{attached: true, number: *number, priority: priority}
}

func (r *renderer) add(name string, h hook, rules []rule) {
	if len(rules) > 0 {
		r.table.chains = append(r.table.chains, chain{name, h, rules})
	}
}

// use returns the name of a set with that content, adding it if it is new.
func (r *renderer) use(kind string, s set) string {
	if i := slices.IndexFunc(r.table.sets, s.equal); i >= 0 {
		return r.table.sets[i].name
	}
	s.name = fmt.Sprintf("%s%d", kind, len(r.table.sets))
	r.table.sets = append(r.table.sets, s)
	return s.name
}

func pass(m match) rule { return rule{exprs: all(m, match{&expr.Verdict{Kind: expr.VerdictAccept}})} }

func counted(comment string, m match, verdict expr.VerdictKind) rule {
	const longest = 128 // what the nft command can print and load again
	return rule{comment[:min(len(comment), longest)], all(m, match{&expr.Counter{}, &expr.Verdict{Kind: verdict}})}
}

func admit(what string, m match) rule { return counted(admitPrefix+what, m, expr.VerdictAccept) }
func drop(what string, m match) rule  { return counted(dropPrefix+what, m, expr.VerdictDrop) }

// peerGroup is a set of a port's sources, of one family on one interface.
type peerGroup struct {
	iface string
	is4   bool
	set   string
}

func (r *renderer) peerGroups(port policy.GatedPort) []peerGroup {
	var groups []peerGroup
	prefixes := map[peerGroup][]netip.Prefix{}
	for _, peer := range port.Allow {
		if !port.Serves(peer.Prefix.Addr()) {
			continue
		}
		group := peerGroup{iface: peer.Interface, is4: peer.Prefix.Addr().Is4()}
		if prefixes[group] == nil {
			groups = append(groups, group)
		}
		prefixes[group] = append(prefixes[group], peer.Prefix)
	}
	var named []peerGroup
	for _, group := range groups {
		for _, s := range addressSets(prefixes[group]) {
			named = append(named, peerGroup{group.iface, group.is4, r.use("peers", s)})
		}
	}
	return named
}

// toPortChain keeps traffic on other ports to one lookup, however many ports are gated.
func (r *renderer) toPortChain(when match, server end, target string, hostPorts []policy.GatedHostPort) []rule {
	var rules []rule
	for _, protocol := range []policy.Protocol{policy.TCP, policy.UDP} {
		var ranges []policy.PortRange
		for _, port := range r.gate.Ports {
			if port.Protocol == protocol {
				ranges = append(ranges, port.Host)
			}
		}
		for _, port := range hostPorts {
			if port.Protocol == protocol {
				ranges = append(ranges, port.Ports)
			}
		}
		for _, s := range portSets(ranges) {
			jump := match{&expr.Verdict{Kind: expr.VerdictJump, Chain: target}}
			rules = append(rules, rule{exprs: all(when, server.portIn(protocol, r.use("ports", s)), jump)})
		}
	}
	return rules
}

// requests judges every packet of a connection, not only its first, so a revoked peer stops at once.
func (r *renderer) requests(peers [][]peerGroup) []rule {
	var rules []rule
	for i, port := range r.gate.Ports {
		to := destination.binding(port.Binding)
		for _, group := range peers[i] {
			rules = append(rules, admit(port.Listener(), all(to, arrivesOn(group.iface), source.addressIn(group.set, group.is4))))
		}
		rules = append(rules, drop(port.Listener(), to))
	}
	return rules
}

// replies stops what a service still sends to a revoked peer: a UDP stream waits for no acknowledgement.
// Interfaces are not matched, as a reply may leave by another one.
func (r *renderer) replies(peers [][]peerGroup) []rule {
	if len(r.gate.Ports)+len(r.gate.HostPorts) == 0 {
		return nil
	}
	rules := []rule{pass(loopback(expr.MetaKeyOIF))}
	var toOthers []rule
	for _, port := range r.gate.HostPorts {
		from := all(source.is(port.Gateway), source.port(port.Protocol, port.Ports))
		if port.From.IsValid() {
			rules = append(rules, pass(all(from, destination.is(port.From))))
		}
		toOthers = append(toOthers, drop("replies from "+HostPortListener(port), from))
	}
	rules = append(rules, toOthers...)
	for i, port := range r.gate.Ports {
		from := source.binding(port.Binding)
		for _, group := range peers[i] {
			rules = append(rules, pass(all(from, destination.addressIn(group.set, group.is4))))
		}
		rules = append(rules, drop("replies from "+port.Listener(), from))
	}
	return rules
}

func (r *renderer) containment() []rule {
	var siblings, rest []rule
	for _, bridge := range r.gate.Bridges {
		if bridge.Contained {
			siblings = append(siblings, pass(all(arrivesOn(bridge.Name), destination.within(bridge.Subnet), destination.isAnotherMachine())))
			rest = append(rest, drop(Leaving(bridge.Name), arrivesOn(bridge.Name)))
		}
	}
	return append(siblings, rest...)
}

func (r *renderer) egressProxies() []rule {
	var rules []rule
	for _, proxy := range r.gate.Proxies {
		from := all(arrivesOn(proxy.Bridge), source.is(proxy.Address))
		for _, resolver := range proxy.Resolvers {
			for _, protocol := range []policy.Protocol{policy.UDP, policy.TCP} {
				if resolver.Is4() {
					rules = append(rules, pass(all(from, destination.is(resolver), destination.port(protocol, policy.Single(53)))))
				}
			}
		}
		private := slices.DeleteFunc(policy.NotTheInternet(), func(p netip.Prefix) bool { return p.Addr().Is6() })
		rules = append(rules,
			drop(ProxyRefused(proxy.Service), all(from, destination.addressIn(r.use("private", addressSets(private)[0]), true))),
			drop(ProxyRefused(proxy.Service), all(from, destination.isHost())),
			drop("IPv6 from "+proxy.Bridge, all(arrivesOn(proxy.Bridge), family(false), destination.isHost())))
	}
	return rules
}

// hostPorts repeats UFW's input rules, so that `ufw disable` opens nothing to the bridge or on its gateway.
func (r *renderer) hostPorts() []rule {
	var admitted, dropped []rule
	for _, port := range r.gate.HostPorts {
		name, to := HostPortListener(port), destination.port(port.Protocol, port.Ports)
		if port.From.IsValid() {
			admitted = append(admitted, admit(name, all(destination.is(port.Gateway), to, arrivesOn(port.Bridge), source.is(port.From))))
		}
		dropped = append(dropped,
			drop(name, all(destination.is(port.Gateway), to)),
			drop(name, all(to, arrivesOn(port.Bridge), destination.isHost())))
	}
	return append(admitted, dropped...)
}

func (r *renderer) directRouting() []rule {
	var rules []rule
	for _, bridge := range r.gate.Bridges {
		outside := destination.within(bridge.Subnet)
		// While a bridge is being renamed, the subnet is at home under both names.
		for _, home := range r.gate.Bridges {
			if home.Subnet.Overlaps(bridge.Subnet) {
				outside = all(outside, notFrom(home.Name))
			}
		}
		rules = append(rules, drop(RoutingInto(bridge.Name), outside))
	}
	return rules
}

// forwarding lets into a bridge only what came through a published port, whatever its address family.
func (r *renderer) forwarding() []rule {
	if len(r.gate.Bridges) == 0 {
		return nil
	}
	rules := []rule{pass(isReply())}
	for _, bridge := range r.gate.Bridges {
		into := leavesBy(bridge.Name)
		rules = append(rules,
			pass(all(into, wasDNATed(), clearTailscaleMark())),
			drop(RoutingInto(bridge.Name), all(into, notFrom(bridge.Name))))
	}
	return rules
}

func (r *renderer) fromHost() []rule {
	denied := func(port policy.GatedPort) bool { return port.DenyHost || port.Retired && !port.Address.IsLoopback() }
	if !slices.ContainsFunc(r.gate.Ports, denied) {
		return nil
	}
	rules := []rule{pass(isReply())}
	for i, port := range r.gate.Ports {
		if denied(port) {
			rules = append(rules, drop("this host to "+port.Listener(), destination.binding(port.Binding)))
		} else if slices.ContainsFunc(r.gate.Ports[i+1:], func(later policy.GatedPort) bool { return later.Retired && later.Overlaps(port.Binding) }) {
			rules = append(rules, pass(destination.binding(port.Binding)))
		}
		for _, endpoint := range port.Endpoints {
			if port.DenyHost {
				rules = append(rules, drop("this host to "+port.Service, all(destination.is(endpoint.Address), destination.port(port.Protocol, port.Targets()))))
			}
		}
	}
	return rules
}
