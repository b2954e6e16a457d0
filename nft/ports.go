package nft

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"switchgate/internal/gate/policy"
)

// peerGroup is a set of a port's sources, of one family on one interface.
type peerGroup struct {
	iface string
	is4   bool
	set   string
}

func (g peerGroup) at(side end) match { return side.addressIn(g.set, g.is4) }

// peersOf adds the sets of a gate's sources, and returns the groups of each of its ports.
func (t Table) peersOf(gate policy.Gate) [][]peerGroup {
	peers := make([][]peerGroup, len(gate.Ports))
	for i, port := range gate.Ports {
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
		for _, group := range groups {
			for _, s := range addressSets(prefixes[group]) {
				// A set is named by its first use, so that it keeps its name, and its rules, when a source changes.
				fingerprint := s.fingerprint()
				name := cmp.Or(t.peerSets[fingerprint], fmt.Sprintf("peers/%s/%d/%d", gate.Stack, i, len(peers[i])))
				t.sets[name], t.peerSets[fingerprint] = s, name
				peers[i] = append(peers[i], peerGroup{group.iface, group.is4, name})
			}
		}
	}
	return peers
}

// addRequests judges every packet of a connection, not only its first, so a revoked peer stops at once.
// The host ports repeat UFW's input rules, so that `ufw disable` opens nothing to the bridge or on its gateway.
func (p portRules) addRequests(gate policy.Gate, peers [][]peerGroup) {
	for _, port := range gate.HostPorts {
		if port.From.IsValid() {
			p.add(gate.Stack, port.Protocol, port.Ports,
				admit(HostPortListener(port), all(destination.is(port.Gateway), arrivesOn(port.Bridge), source.is(port.From))))
		}
	}
	for _, port := range gate.HostPorts {
		p.add(gate.Stack, port.Protocol, port.Ports,
			drop(HostPortListener(port), destination.is(port.Gateway)),
			drop(HostPortListener(port), all(arrivesOn(port.Bridge), destination.isHost())))
	}
	for i, port := range gate.Ports {
		to := destination.listensOn(port.Binding)
		rules := bystanders(port, source, all(isReply(), to))
		for _, group := range peers[i] {
			rules = append(rules, admit(port.Listener(), all(to, arrivesOn(group.iface), group.at(source))))
		}
		p.add(gate.Stack, port.Protocol, port.Host, append(rules, drop(port.Listener(), to))...)
	}
}

// addReplies stops what a service still sends to a revoked peer: a UDP stream waits for no acknowledgement.
// Interfaces are not matched, as a reply may leave by another one.
func (p portRules) addReplies(gate policy.Gate, peers [][]peerGroup) {
	for _, port := range gate.HostPorts {
		if port.From.IsValid() {
			p.add(gate.Stack, port.Protocol, port.Ports, pass(all(source.is(port.Gateway), destination.is(port.From))))
		}
	}
	for _, port := range gate.HostPorts {
		p.add(gate.Stack, port.Protocol, port.Ports, drop("replies from "+HostPortListener(port), source.is(port.Gateway)))
	}
	for i, port := range gate.Ports {
		from := source.listensOn(port.Binding)
		rules := bystanders(port, destination, all(isRequest(), from))
		for _, group := range peers[i] {
			rules = append(rules, pass(all(from, group.at(destination))))
		}
		p.add(gate.Stack, port.Protocol, port.Host, append(rules, drop("replies from "+port.Listener(), from))...)
	}
}

// bystanders passes the UDP flows, opened from this host, that need have no more in common with a port than its number.
// peer is the far end of the packet.
func bystanders(port policy.GatedPort, peer end, openedHere match) []rule {
	switch {
	case port.Protocol != policy.UDP:
		return nil
	case len(port.Endpoints) == 0:
		return only(openedHere, nameLookups(port.Host, peer))
	}
	// Over IPv4 the service is reached by DNAT, and addUDPServices tells its flows from others at its bridge.
	return only(openedHere, append(nameLookups(port.Host, peer), pass(family(true))))
}

// nameLookups passes DNS where a range takes in the kernel's ephemeral ports, since queries would often fall in it.
func nameLookups(ports policy.PortRange, peer end) []rule {
	const firstEphemeralPort, dnsPort = 32768, 53
	if ports.First == ports.Last || ports.Last < firstEphemeralPort {
		return nil
	}
	return []rule{pass(peer.port(policy.UDP, policy.Single(dnsPort)))}
}

// addFromHost keeps the host itself from the ports that deny it, and from those that wait to be removed.
func (p portRules) addFromHost(gate policy.Gate) {
	for i, port := range gate.Ports {
		to := destination.listensOn(port.Binding)
		retiredBehind := func(later policy.GatedPort) bool { return later.Retired && later.Overlaps(port.Binding) }
		if port.DenyHost || port.Retired && !port.Address.IsLoopback() {
			p.add(gate.Stack, port.Protocol, port.Host, drop("this host to "+port.Listener(), to))
		} else if slices.ContainsFunc(gate.Ports[i+1:], retiredBehind) {
			p.add(gate.Stack, port.Protocol, port.Host, pass(to))
		}
		for _, endpoint := range port.Endpoints {
			if port.DenyHost {
				p.add(gate.Stack, port.Protocol, port.Targets(), drop("this host to "+port.Service, destination.is(endpoint.Address)))
			}
		}
	}
}
