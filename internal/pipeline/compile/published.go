package compile

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

// Published is one host port that a service publishes.
type Published struct {
	Service  string          `json:"service"`
	Address  netip.Addr      `json:"address"` // 0.0.0.0 when none is given
	Port     uint16          `json:"port"`
	Protocol policy.Protocol `json:"protocol"`
}

// socket is a host port. Its address is zero for every address, as in policy.Binding.
type socket struct {
	address  netip.Addr
	protocol policy.Protocol
	port     uint16
}

func (s socket) String() string {
	return DescribePorts(s.address, compose.Ports{Range: policy.Single(s.port), Protocol: s.protocol})
}

// DescribePorts words host ports and their address, which is zero for every address.
func DescribePorts(address netip.Addr, ports compose.Ports) string {
	if !address.IsValid() {
		return "port " + ports.String() + " on every address"
	}
	return "port " + ports.String() + " on " + address.String()
}

// binding is one published host port and where it leads.
type binding struct {
	socket
	service string
	target  uint16
	config  *types.ServicePortConfig
}

// readBindings returns a service's bindings, sorted by address, protocol and port.
func (k *compiler) readBindings(service types.ServiceConfig) []binding {
	var bindings []binding
	var published []Published
	for i, port := range service.Ports {
		refuse := func(predicate, fix string) {
			k.Add(rule.PortNotFixed, k.Model.PortPlace(service.Name, port), service.Name+" publishes a port "+predicate, fix)
		}
		protocol := policy.Protocol(strings.ToLower(cmp.Or(port.Protocol, "tcp")))
		host, fixed := compose.ParsePortRange(port.Published)
		address, err := netip.ParseAddr(cmp.Or(port.HostIP, "0.0.0.0"))
		switch {
		case protocol != policy.TCP && protocol != policy.UDP:
			refuse("that is neither TCP nor UDP, so it cannot be gated", "Remove it, or use tcp or udp.")
		case err != nil || address.Is4In6() || address.Zone() != "" || address.IsMulticast():
			refuse("on something other than a plain IPv4 or IPv6 address", "Write the host address in its plain form.")
		case port.Target < 1 || port.Target > 65535:
			refuse("whose container port is not from 1 to 65535", "Correct the container port.")
		case !fixed || host.First != host.Last:
			refuse("with no fixed host port, so Docker picks one that no rule can know", "Name one host port for each container port, as in \"8080:80\".")
		default:
			published = append(published, Published{service.Name, address, host.First, protocol})
			if address.IsUnspecified() {
				address = netip.Addr{}
			}
			bindings = append(bindings, binding{socket{address, protocol, host.First}, service.Name, uint16(port.Target), &service.Ports[i]})
		}
	}
	slices.SortFunc(published, func(a, b Published) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol), a.Address.Compare(b.Address))
	})
	k.Published = append(k.Published, slices.Compact(published)...)
	slices.SortStableFunc(bindings, func(a, b binding) int {
		return cmp.Or(a.address.Compare(b.address), cmp.Compare(a.protocol, b.protocol), cmp.Compare(a.port, b.port))
	})
	// 0.0.0.0 and :: side by side are one binding.
	return slices.CompactFunc(bindings, func(a, b binding) bool { return a.socket == b.socket && a.target == b.target })
}

// portOwners finds bindings that claim one socket.
type portOwners struct {
	exact      map[socket]binding
	anyAddress map[socket]binding // keyed without the address
}

func (k *compiler) checkConflicts(bindings []binding, owners portOwners) {
	reported := map[string]bool{}
	for _, b := range bindings {
		wildcard := socket{protocol: b.protocol, port: b.port}
		other := cmp.Or(owners.exact[b.socket], owners.exact[wildcard])
		if b.socket == wildcard {
			other = owners.anyAddress[wildcard]
		}
		if other.service != "" && !reported[other.service] {
			reported[other.service] = true
			fix := "Give each its own host port."
			if other.service == b.service {
				fix = "Keep one of them. Compose adds an override file's ports to the others, unless it says `ports: !override`."
			}
			k.Add(rule.PortConflict, k.Model.PortPlace(b.service, *b.config),
				fmt.Sprintf("%s publishes %s, and %s already publishes %s", b.service, b.socket, other.service, other.socket), fix)
		}
		owners.exact[b.socket], owners.anyAddress[wildcard] = b, b
	}
}

// checkPublishing warns of ports that do not end up where the user expects them.
func (k *compiler) checkPublishing(service types.ServiceConfig) {
	for _, use := range k.Model.EmptyHosts(service.Name) {
		k.Add(rule.PortEmptyHost, use.Place, use.Place.Key+" is empty, so "+service.Name+" publishes this port on every address",
			"Set "+use.Place.Key+" in the env file to the address to listen on.")
	}
	internal, _ := k.ownBridges(service)
	if service.NetworkMode == "none" || len(internal) > 0 && len(internal) == len(service.Networks) {
		k.Add(rule.PortUnreachable, k.Model.Place(service.Name, "ports"),
			service.Name+" is on no outer network, so Docker does not publish its ports", "Attach it to a network that is not internal, or remove `ports`.")
	}
}
