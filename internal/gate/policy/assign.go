package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"switchgate/internal/output/rule"

	"go4.org/netipx"
)

// assignable is where subnets come from, in order. Docker's own pools start at 172.17 and rarely reach these.
var assignable = []netip.Prefix{netip.MustParsePrefix("172.30.0.0/16"), netip.MustParsePrefix("10.213.0.0/16"), netip.MustParsePrefix("192.168.128.0/17")}

// Surroundings is what Assign must fit the stack into.
type Surroundings struct {
	Previous  Policy                         // what was assigned before is kept
	Taken     func() ([]netip.Prefix, error) // routes of the host and subnets of other stacks; asked only for a new subnet
	Lost      []netip.Prefix                 // subnets of Previous that something else has taken
	Resolvers []netip.Addr
}

// Assign fills in the bridges, subnets, addresses and resolvers that the user left open.
// size says how many containers join each network.
func (p Policy) Assign(around Surroundings, size map[string]int) (Policy, error) {
	p.Networks, p.Proxies = slices.Clone(p.Networks), slices.Clone(p.Proxies)
	previous := map[string]Network{}
	for _, network := range around.Previous.Networks {
		previous[network.Name] = network
	}
	var stated []netip.Prefix
	for _, network := range p.Networks {
		stated = append(stated, network.Subnet)
	}
	taken, takenOnHost := slices.Clone(stated), sync.OnceValues(around.Taken)
	for _, network := range around.Previous.Networks {
		taken = append(taken, network.Subnet)
	}
	for i := range p.Networks {
		network, before := &p.Networks[i], previous[p.Networks[i].Name]
		if network.Bridge == "" {
			network.Bridge = bridgeName(p.Stack, network.Name)
		}
		if !network.Subnet.IsValid() {
			bits := subnetBits(size[network.Name])
			network.Subnet = before.Subnet
			if !before.Subnet.IsValid() || before.Subnet.Bits() > bits || slices.ContainsFunc(stated, before.Subnet.Overlaps) || slices.Contains(around.Lost, before.Subnet) {
				onHost, err := takenOnHost()
				if err != nil {
					return p, err
				}
				network.Subnet = freeSubnet(slices.Concat(taken, onHost), bits)
			}
			if !network.Subnet.IsValid() {
				return p, rule.SubnetExhausted.Refuse(fmt.Sprintf("every subnet that switchgate could give network %s is routed elsewhere", network.Name),
					"Give the network a subnet of your own under `ipam:`.")
			}
			taken = append(taken, network.Subnet)
		}
		if err := network.assignAddresses(before); err != nil {
			return p, err
		}
	}
	for i := range p.Proxies {
		if len(p.Proxies[i].Resolvers) == 0 {
			p.Proxies[i].Resolvers = around.Resolvers
		}
	}
	return p, nil
}

// AssignedIn recovers from a gate the subnets and addresses that the policy's networks had, for when the stored policy is lost.
func (p Policy) AssignedIn(gate Gate) Policy {
	previous := Policy{Stack: p.Stack}
	for _, network := range p.Networks {
		name := cmp.Or(network.Bridge, bridgeName(p.Stack, network.Name))
		i := slices.IndexFunc(gate.Bridges, func(bridge Bridge) bool { return bridge.Name == name })
		if i < 0 {
			continue
		}
		before := Network{Name: network.Name, Bridge: name, Subnet: gate.Bridges[i].Subnet}
		for _, port := range gate.Ports {
			for _, endpoint := range port.Endpoints {
				if endpoint.Bridge == name {
					before.Members = appendNew(before.Members, Member{port.Service, endpoint.Address})
				}
			}
		}
		previous.Networks = append(previous.Networks, before)
	}
	return previous
}

// bridgeName is recognisable, and fits the 15 bytes of an interface name.
func bridgeName(stack, network string) string {
	sum := sha256.Sum256([]byte(stack + "\x00" + network))
	return fmt.Sprintf("sg-%s-%x", strings.TrimRight(stack[:min(len(stack), 5)], "-_"), sum[:3])
}

// subnetBits sizes a subnet so that either half holds every container.
func subnetBits(containers int) int {
	bits := 24
	for bits > 18 && 1<<(31-bits) < containers+4 {
		bits--
	}
	return bits
}

func freeSubnet(taken []netip.Prefix, bits int) netip.Prefix {
	for _, block := range assignable {
		for start := block.Addr(); block.Contains(start); {
			subnet := netip.PrefixFrom(start, bits)
			if !slices.ContainsFunc(taken, subnet.Overlaps) {
				return subnet
			}
			start = netipx.PrefixLastIP(subnet).Next()
		}
	}
	return netip.Prefix{}
}

func (n *Network) assignAddresses(before Network) error {
	if !n.Gateway.IsValid() {
		n.Gateway = n.Subnet.Addr().Next()
	}
	n.Members = slices.Clone(n.Members)
	used := map[netip.Addr]bool{n.Subnet.Addr(): true, n.Gateway: true, netipx.PrefixLastIP(n.Subnet): true}
	var pinned []netip.Addr
	for _, member := range n.Members {
		if member.Address.IsValid() {
			used[member.Address] = true
			pinned = append(pinned, member.Address)
		}
	}
	if !n.Pool.IsValid() {
		n.Pool = poolAvoiding(n.Subnet, pinned)
	}
	free := func(address netip.Addr) bool {
		return n.Subnet.Contains(address) && !n.Pool.Contains(address) && !used[address]
	}
	var waiting []*Member
	for i := range n.Members {
		if member := &n.Members[i]; !member.Address.IsValid() {
			if kept := before.AddressOf(member.Service); free(kept) {
				member.Address, used[kept] = kept, true
			} else {
				waiting = append(waiting, member)
			}
		}
	}
	// A departed service's container runs on until install-systemd, and must not inherit another's access.
	for _, member := range before.Members {
		used[member.Address] = true
	}
	next := n.Subnet.Addr()
	for _, member := range waiting {
		for n.Subnet.Contains(next) && !free(next) {
			next = next.Next()
			if n.Pool.Contains(next) {
				next = netipx.PrefixLastIP(n.Pool).Next()
			}
		}
		if !free(next) {
			return rule.SubnetFull.Refuse(fmt.Sprintf("network %s has no address outside its ip_range to pin %s to", n.Name, member.Service),
				"Make the subnet larger, or its ip_range smaller.")
		}
		member.Address, used[next] = next, true
	}
	return nil
}

// poolAvoiding returns the largest and then highest part of subnet that holds no pinned address,
// so that Docker never hands a pinned address, and the access that goes with it, to another container.
func poolAvoiding(subnet netip.Prefix, pinned []netip.Addr) netip.Prefix {
	for bits := subnet.Bits() + 1; bits <= 30; bits++ {
		for last := netipx.PrefixLastIP(subnet); subnet.Contains(last); {
			pool := netip.PrefixFrom(last, bits).Masked()
			if !slices.ContainsFunc(pinned, pool.Contains) {
				return pool
			}
			last = pool.Addr().Prev()
		}
	}
	return netip.Prefix{}
}
