package compile

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"
	"go4.org/netipx"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

const bridgeNameOption = "com.docker.network.bridge.name"

// bridge is a network that the stack creates, while its policy is being compiled.
type bridge struct {
	policy.Network
	ipv6      bool
	malformed bool                  // its subnet is reported, so nothing is judged against it
	members   map[string]netip.Addr // by service; zero until an address is assigned
	taken     map[netip.Addr]string // what each fixed address is
}

func (b *bridge) network() policy.Network {
	network := b.Network
	for _, service := range slices.Sorted(maps.Keys(b.members)) {
		network.Members = append(network.Members, policy.Member{Service: service, Address: b.members[service]})
	}
	return network
}

// isExternal also covers Docker's own networks, which Compose joins when one has their name.
func isExternal(network types.NetworkConfig) bool {
	return bool(network.External) || network.Name == "bridge" || network.Name == "host" || network.Name == "none"
}

func isBridge(network types.NetworkConfig) bool {
	return network.Driver == "" || network.Driver == "bridge"
}

func (k *compiler) readBridges() {
	named := map[string]string{}
	var subnets []*bridge
	for _, name := range k.Model.Project.NetworkNames() {
		config := k.Model.Project.Networks[name]
		if isExternal(config) || !isBridge(config) {
			continue
		}
		k.checkName("network", name, k.Model.PlaceOf("networks", name))
		b := &bridge{
			Name: name, Internal: config.Internal,
			ipv6:    config.EnableIPv6 != nil && *config.EnableIPv6,
			members: map[string]netip.Addr{}, taken: map[netip.Addr]string{},
		}
		k.bridges[name] = b
		k.readBridgeName(b, config.DriverOpts[bridgeNameOption], named)
		if config.EnableIPv4 != nil && !*config.EnableIPv4 || config.Ipam.Driver != "" && config.Ipam.Driver != "default" {
			k.Add(rule.NetworkAddress, k.Model.PlaceOf("networks", name),
				"network "+name+" does not take IPv4 addresses from Docker's default IPAM driver", "Remove `enable_ipv4: false` and `ipam.driver`.")
		}
		for i, pool := range config.Ipam.Config {
			k.readPool(b, pool, strconv.Itoa(i))
		}
		if b.Subnet.IsValid() {
			subnets = append(subnets, b)
		}
	}
	slices.SortStableFunc(subnets, func(a, b *bridge) int { return a.Subnet.Compare(b.Subnet) })
	for i := 1; i < len(subnets); i++ {
		if a, b := subnets[i-1], subnets[i]; a.Subnet.Overlaps(b.Subnet) {
			k.Add(rule.NetworkAddress, k.Model.PlaceOf("networks", b.Name, "ipam"),
				fmt.Sprintf("the subnets of networks %s (%s) and %s (%s) overlap", a.Name, a.Subnet, b.Name, b.Subnet), "Give each network its own subnet.")
		}
	}
}

func (k *compiler) readBridgeName(b *bridge, name string, named map[string]string) {
	if name == "" {
		return
	}
	if problem := bridgeNameProblem(name); problem != "" || named[name] != "" {
		if problem == "" {
			problem = "differ from that of network " + named[name]
		}
		k.Add(rule.BridgeName, k.Model.PlaceOf("networks", b.Name, "driver_opts", bridgeNameOption),
			"the bridge name of network "+b.Name+" must "+problem, "Choose another name, or remove the option to have one assigned.")
		return
	}
	b.Bridge, named[name] = name, b.Name
}

func bridgeNameProblem(name string) string {
	switch {
	case !compose.IsInterfaceName(name):
		return "be " + compose.InterfaceNameForm
	case name == "docker0" || name == "lo" || name == policy.TailnetInterface:
		return "not be docker0, lo or " + policy.TailnetInterface
	}
	return ""
}

func (k *compiler) readPool(b *bridge, pool *types.IPAMPool, position string) {
	refuse := func(key, predicate, fix string) {
		k.Add(rule.NetworkAddress, k.Model.PlaceOf("networks", b.Name, "ipam", "config", position, key),
			"the "+key+" of network "+b.Name+" "+predicate, fix)
	}
	if pool == nil || pool.Subnet == "" && pool.Gateway == "" && pool.IPRange == "" {
		return
	}
	subnet, err := netip.ParsePrefix(pool.Subnet)
	switch address := subnet.Addr(); {
	case err != nil || subnet != subnet.Masked() || address.Is4In6():
		b.malformed = true
		refuse("subnet", "must be a CIDR with no host bits set", "Write it as in 172.30.0.0/24.")
	case !address.IsGlobalUnicast() || subnet.Overlaps(policy.Tailnet4) || subnet.Overlaps(policy.Tailnet6) ||
		subnet.Bits() < 8 || subnet.Bits() > address.BitLen()-2:
		b.malformed = true
		refuse("subnet", "must have room for containers, and lie outside the tailnet, loopback and link-local ranges", "Use a private range, such as 172.30.0.0/24.")
	case address.Is6() && b.Subnet6.IsValid(), address.Is4() && b.Subnet.IsValid():
		refuse("subnet", "is its second of one address family", "Keep one IPv4 and at most one IPv6 subnet.")
	case address.Is6():
		b.Subnet6, b.ipv6 = subnet, true
	default:
		b.Subnet = subnet
		if gateway, _ := netip.ParseAddr(pool.Gateway); usable(subnet, gateway) {
			b.Gateway, b.taken[gateway] = gateway, "the gateway"
		} else if pool.Gateway != "" {
			refuse("gateway", "must be a usable address in "+subnet.String(), "Use "+address.Next().String()+".")
		} else {
			b.taken[address.Next()] = "the gateway"
		}
		if r, err := netip.ParsePrefix(pool.IPRange); err == nil && r == r.Masked() && subnet.Contains(r.Addr()) && r.Bits() >= subnet.Bits() {
			b.Pool = r
		} else if pool.IPRange != "" {
			refuse("ip_range", "must be a CIDR inside "+subnet.String()+" with no host bits set", "Correct it, or remove it to have one assigned.")
		}
		for _, text := range pool.AuxiliaryAddresses {
			if reserved, err := netip.ParseAddr(text); err == nil {
				b.taken[reserved] = "in aux_addresses"
			}
		}
	}
}

// usable reports whether a host can have an address: it is neither the subnet's first nor its last.
func usable(subnet netip.Prefix, address netip.Addr) bool {
	return subnet.Contains(address) && address != subnet.Addr() && address != netipx.PrefixLastIP(subnet)
}

func (k *compiler) readPinnedAddresses(service types.ServiceConfig) {
	for _, name := range slices.Sorted(maps.Keys(service.Networks)) {
		b, attachment := k.bridges[name], service.Networks[name]
		if b == nil || b.malformed || attachment == nil {
			continue
		}
		refuse := func(key, predicate, fix string) {
			k.Add(rule.NetworkAddress, k.Model.Place(service.Name, "networks", name, key),
				"the "+key+" of "+service.Name+" on network "+name+" "+predicate, fix)
		}
		if address, _ := netip.ParseAddr(attachment.Ipv6Address); attachment.Ipv6Address != "" && !b.Subnet6.Contains(address) {
			refuse("ipv6_address", "is not in an IPv6 subnet of that network", "Correct the address, or give the network that subnet.")
		}
		switch address, _ := netip.ParseAddr(attachment.Ipv4Address); {
		case attachment.Ipv4Address == "":
		case !b.Subnet.IsValid():
			refuse("ipv4_address", "needs a subnet", "Give the network an `ipam` subnet, or remove the address.")
		case !usable(b.Subnet, address):
			refuse("ipv4_address", "must be a usable address in "+b.Subnet.String(), "Correct the address or the subnet.")
		case b.taken[address] != "":
			refuse("ipv4_address", fmt.Sprintf("is %s, which is also %s", address, b.taken[address]), "Give the service an address of its own.")
		default:
			if b.Pool.Contains(address) {
				refuse("ipv4_address", fmt.Sprintf("lies in the ip_range %s, so Docker may give %s to another container", b.Pool, address),
					"Narrow ip_range, or pin an address outside it.")
			}
			b.members[service.Name], b.taken[address] = address, "that of "+service.Name
			k.needAddress(service, []*bridge{b})
		}
	}
}

func (k *compiler) checkPool(b *bridge) {
	if b.Pool.IsValid() {
		return
	}
	for _, member := range b.network().Members {
		if member.Address.IsValid() {
			place := k.Model.PlaceOf("networks", b.Name, "ipam")
			place.Service = member.Service
			k.Add(rule.NetworkPool, place,
				fmt.Sprintf("network %s has no ip_range, so plain Compose may give %s's address %s to another container", b.Name, member.Service, member.Address),
				"Add an ip_range that leaves out the pinned addresses. Until then install-web-gate assigns one.")
			return
		}
	}
}

// checkAttachments reports each way onto the network that the gate covers only in part, or not at all.
func (k *compiler) checkAttachments(service types.ServiceConfig) {
	const bridgeFix = "Put it on a bridge network of this stack, and publish the ports that it needs"
	name, mode := service.Name, service.NetworkMode
	hostNetwork := func(attribute string) {
		k.Add(rule.HostNetwork, k.Model.Place(name, attribute),
			name+" uses the host's network, so the gate does not protect the ports that it listens on",
			k.OrAccept(bridgeFix, name, rule.HostNetwork))
	}
	partly := func(place rule.Place, where string) {
		k.Add(rule.PartlyProtected, place,
			name+" is on "+where+": its published ports are gated, but its own address there is not protected",
			k.OrAccept(bridgeFix, name, rule.PartlyProtected))
	}
	switch {
	case mode == "host":
		hostNetwork("network_mode")
	case mode != "" && mode != "none" && !strings.HasPrefix(mode, types.ServicePrefix):
		partly(k.Model.Place(name, "network_mode"), "a network that this stack does not create (network_mode)")
	}
	for _, network := range slices.Sorted(maps.Keys(service.Networks)) {
		switch config := k.Model.Project.Networks[network]; {
		case config.Name == "host" || config.Driver == "host":
			hostNetwork("networks")
		case !isBridge(config):
			driver := "a driver other than bridge"
			if slices.Contains([]string{"macvlan", "ipvlan", "overlay"}, config.Driver) {
				driver = config.Driver
			}
			k.Add(rule.UngatedDriver, k.Model.Place(name, "networks", network),
				name+" is on network "+rule.Name(network)+", which uses "+driver+" and so is not protected by the host's filter",
				k.OrAccept(bridgeFix, name, rule.UngatedDriver))
		case isExternal(config) && config.Name != "none":
			partly(k.Model.Place(name, "networks", network), "the external network "+rule.Name(network))
		}
	}
}

// bridgeName is a key that names a bridge.
type bridgeName string

func (n *bridgeName) Decode(text string) error {
	if problem := bridgeNameProblem(text); problem != "" {
		return errors.New(problem)
	}
	*n = bridgeName(text)
	return nil
}
