package nft

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"switchgate/internal/gate/policy"
)

func bridgesOf(gates []policy.Gate) []policy.Bridge {
	var bridges []policy.Bridge
	for _, gate := range gates {
		bridges = append(bridges, gate.Bridges...)
	}
	return bridges
}

// byBridge returns the lookup that leads from an interface to its chain, for the bridges that have one of that kind.
func (t Table) byBridge(kind string, gates []policy.Gate, key expr.MetaKey) []rule {
	chains := map[string]string{}
	for _, bridge := range bridgesOf(gates) {
		if _, exists := t.chains[kind+"/"+bridge.Name]; exists {
			chains[string(interfaceName(bridge.Name))] = kind + "/" + bridge.Name
		}
	}
	return t.lookup(kind, byKey(nftables.TypeIFName, chains), match{meta(key)})
}

// leavingBridges limits what contained networks and egress proxies send.
func (t Table) leavingBridges(gates []policy.Gate) []rule {
	const kind = "leaving"
	contained := slices.DeleteFunc(bridgesOf(gates), func(bridge policy.Bridge) bool { return !bridge.Contained })
	for _, bridge := range contained {
		t.add(kind+"/"+bridge.Name, accept(all(destination.within(bridge.Subnet), destination.isAnotherMachine())))
	}
	for _, bridge := range contained {
		t.add(kind+"/"+bridge.Name, drop(Leaving(bridge.Name), nil))
	}
	for _, gate := range gates {
		for _, proxy := range gate.Proxies {
			t.add(kind+"/"+proxy.Bridge, t.egressRules(proxy)...)
		}
	}
	return t.byBridge(kind, gates, expr.MetaKeyIIFNAME)
}

func (t Table) egressRules(proxy policy.GatedProxy) []rule {
	const private = "private"
	t.sets[private] = addressSets(slices.DeleteFunc(policy.NotTheInternet(), func(p netip.Prefix) bool { return p.Addr().Is6() }))[0]
	from := source.is(proxy.Address)
	var rules []rule
	for _, resolver := range proxy.Resolvers {
		for _, protocol := range []policy.Protocol{policy.UDP, policy.TCP} {
			if resolver.Is4() {
				rules = append(rules, pass(all(from, destination.is(resolver), destination.port(protocol, policy.Single(53)))))
			}
		}
	}
	return append(rules,
		drop(ProxyRefused(proxy), all(from, destination.addressIn(private, true))),
		drop(ProxyRefused(proxy), all(from, destination.isHost())),
		drop("IPv6 from "+proxy.Bridge, all(family(false), destination.isHost())))
}

// intoSubnets drops what other machines and bridges send straight to a container's address.
// It hashes the address once for each length of subnet, which is faster than one search among intervals.
func (t Table) intoSubnets(gates []policy.Gate) []rule {
	bridges := bridgesOf(gates)
	byLength := map[netip.Prefix]map[string]string{}
	for _, bridge := range bridges {
		name := "subnet/" + bridge.Name + "/" + bridge.Subnet.String()
		var outside match
		// While a bridge is being renamed, the subnet is at home under both names.
		for _, home := range bridges {
			if home.Subnet.Overlaps(bridge.Subnet) {
				outside = all(outside, notFrom(home.Name))
			}
		}
		length := netip.PrefixFrom(netip.IPv4Unspecified(), bridge.Subnet.Bits())
		if byLength[length] == nil {
			byLength[length] = map[string]string{}
		}
		if key := string(bridge.Subnet.Masked().Addr().AsSlice()); byLength[length][key] == "" {
			byLength[length][key] = name
			t.add(name, drop(RoutingInto(bridge.Name), outside))
		}
	}
	var lookups []rule
	for _, length := range slices.SortedFunc(maps.Keys(byLength), netip.Prefix.Compare) {
		name := fmt.Sprintf("subnets/%d", length.Bits())
		lookups = append(lookups, t.lookup(name, byKey(nftables.TypeIPAddr, byLength[length]), destination.loadNetwork(length))...)
	}
	return lookups
}

// intoBridges lets into a bridge only what came through a published port, whatever its address family.
func (t Table) intoBridges(gates []policy.Gate) []rule {
	const kind = "into"
	for _, bridge := range bridgesOf(gates) {
		t.chains[kind+"/"+bridge.Name] = chain{rules: []rule{
			accept(all(hasStatus(destinationNAT), clearTailscaleMark())),
			drop(RoutingInto(bridge.Name), notFrom(bridge.Name)),
		}}
	}
	return t.byBridge(kind, gates, expr.MetaKeyOIFNAME)
}

const udpServices = "udp-services"

// addUDPServices holds the flows that a container opens from a published UDP port to that port's list.
// Otherwise a keepalive to a revoked peer would make that peer's packets replies, which pass.
func (t Table) addUDPServices(gate policy.Gate, peers [][]peerGroup) {
	var passes, drops []rule
	for i, port := range gate.Ports {
		if port.Protocol != policy.UDP || port.Address.IsLoopback() {
			continue
		}
		for service, direction := range []match{source: isRequest(), destination: isReply()} {
			onPort, peer := all(direction, end(service).port(policy.UDP, port.Targets())), end(service).other()
			passes = append(passes, only(onPort, nameLookups(port.Targets(), peer))...)
			for _, group := range peers[i] {
				passes = append(passes, pass(all(onPort, group.at(peer))))
			}
			drops = append(drops, drop("flows opened from "+port.Listener(), onPort))
		}
	}
	for _, bridge := range gate.Bridges {
		if len(drops) > 0 {
			siblings := pass(all(arrivesOn(bridge.Name), leavesBy(bridge.Name)))
			t.chains[udpServices+"/"+bridge.Name] = chain{rules: slices.Concat([]rule{siblings}, passes, drops)}
		}
	}
}

func (t Table) toUDPServices(gates []policy.Gate) []rule {
	return slices.Concat(
		only(all(carries(policy.UDP), isRequest()), t.byBridge(udpServices, gates, expr.MetaKeyIIFNAME)),
		only(all(carries(policy.UDP), isReply()), t.byBridge(udpServices, gates, expr.MetaKeyOIFNAME)))
}
