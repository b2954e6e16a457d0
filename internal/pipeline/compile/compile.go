package compile

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

const maxNameLength = 100

// compiler turns Switchyard's keys and x-switchgate into one policy.
type compiler struct {
	*Check
	bridges map[string]*bridge // by network name
	sources int                // in all compiled ports
}

func (c *Check) compilePolicy() {
	k := compiler{Check: c, bridges: map[string]*bridge{}}
	if name := c.Model.Project.Name; !c.HoldsSecret(name) {
		k.Policy.Stack = name
	} else {
		c.Add(rule.StackName, rule.Place{File: c.Model.Project.ComposeFiles[0]},
			"the project name holds a secret, and would show it in units and rules", "Choose another name.")
	}
	k.readBridges()
	for name, service := range c.Model.Services() {
		k.checkName("service", name, c.Model.Place(name))
		k.readPinnedAddresses(service)
		k.checkAttachments(service)
	}
	k.readGate()
	k.compilePorts()
	for _, service := range c.Model.Services() {
		k.compileHostPorts(service)
		k.compileRole(service)
	}
	k.checkAgentBridging()
	for _, name := range slices.Sorted(maps.Keys(k.bridges)) {
		k.checkPool(k.bridges[name])
		k.Policy.Networks = append(k.Policy.Networks, k.bridges[name].network())
	}
}

func (k *compiler) checkName(what, name string, place rule.Place) {
	if !compose.IsPlainName(name) || len(name) > maxNameLength {
		k.Add(rule.StackName, rule.Place{File: place.File, Line: place.Line},
			"a "+what+" name must be 1 to 100 letters, digits or _.- and start with a letter or digit", "Rename the "+what+".")
	}
}

// ownBridges returns the stack's own bridges that a service is on, sorted by name.
func (k *compiler) ownBridges(service types.ServiceConfig) (internal, outer []*bridge) {
	for _, name := range slices.Sorted(maps.Keys(service.Networks)) {
		if b := k.bridges[name]; b != nil && b.Internal {
			internal = append(internal, b)
		} else if b != nil {
			outer = append(outer, b)
		}
	}
	return internal, outer
}

// needAddress makes a service a member of bridges, so that it gets a fixed address on each.
func (k *compiler) needAddress(service types.ServiceConfig, bridges []*bridge) {
	for _, b := range bridges {
		if _, member := b.members[service.Name]; !member {
			b.members[service.Name] = netip.Addr{}
		}
	}
	if len(bridges) > 0 && service.GetScale() > 1 {
		k.Add(rule.AddressNeeded, k.Model.Place(service.Name, "deploy", "replicas"),
			service.Name+" has more than one replica, but needs one fixed address", "Run one replica, or put a proxy in front that takes over its ports.")
	}
}

func (k *compiler) compileHostPorts(service types.ServiceConfig) {
	wanted := slices.Clone(k.Model.Extensions[service.Name].HostPorts)
	_, outer := k.ownBridges(service)
	if len(wanted) > 0 && len(outer) == 0 && k.Role(service.Name) != compose.RoleAgent {
		k.Add(rule.AddressNeeded, k.Model.Place(service.Name, compose.ExtensionKey, "host-ports"),
			service.Name+" has host-ports, but is on no bridge of this stack that leads to the host",
			"Attach it to a network that is neither internal nor external, or remove host-ports.")
	}
	if len(wanted) > 0 {
		k.needAddress(service, outer)
	}
	for _, b := range outer {
		here := wanted
		if service.Name == k.gate.api && b.Name == k.gate.network {
			here = append(slices.Clone(wanted), compose.Ports{Range: policy.Single(modelPort), Protocol: policy.TCP})
		}
		for _, ports := range joinRuns(here) {
			k.Policy.HostPorts = append(k.Policy.HostPorts,
				policy.HostPort{Service: service.Name, Network: b.Name, Protocol: ports.Protocol, Ports: ports.Range})
		}
	}
}

// joinRuns sorts ports, and joins those that overlap or touch.
func joinRuns(all []compose.Ports) []compose.Ports {
	slices.SortFunc(all, func(a, b compose.Ports) int {
		return cmp.Or(strings.Compare(string(a.Protocol), string(b.Protocol)), cmp.Compare(a.Range.First, b.Range.First))
	})
	var joined []compose.Ports
	for _, next := range all {
		if last := len(joined) - 1; last >= 0 && joined[last].Protocol == next.Protocol && next.Range.First-1 <= joined[last].Range.Last {
			joined[last].Range.Last = max(joined[last].Range.Last, next.Range.Last)
		} else {
			joined = append(joined, next)
		}
	}
	return joined
}
