package compile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
)

// maxAdmissions bounds ports times sources, which a few overlapping ranges could blow up.
const maxAdmissions = 1_000_000

// decided is a binding with the `allow` entries that cover it.
type decided struct {
	binding
	entries []int // indexes into the service's Allow
	web     bool  // Switchyard's web port
}

func (k *compiler) compilePorts() {
	owners := portOwners{map[socket]binding{}, map[socket]binding{}}
	for name, service := range k.Model.Services() {
		bindings := k.readBindings(service)
		k.checkConflicts(bindings, owners)
		if len(service.Ports) > 0 {
			k.checkPublishing(service)
		}
		decisions := k.decide(name, bindings)
		for len(decisions) > 0 && k.sources <= maxAdmissions {
			length := 1
			for length < len(decisions) && continues(decisions[length-1], decisions[length]) {
				length++
			}
			k.compileRun(service, decisions[:length])
			decisions = decisions[length:]
		}
		if k.sources > maxAdmissions {
			k.Add(rule.InputLimit, k.Model.Place(name, compose.ExtensionKey, "allow"),
				"the stack has more than the limit of 1,000,000 pairs of a port and a source", "Use fewer, wider CIDRs, and ranges that do not overlap.")
			return
		}
	}
	k.checkWebBinding(owners.exact[k.gate.web])
}

func continues(a, b decided) bool {
	return a.address == b.address && a.protocol == b.protocol && a.port+1 == b.port && a.target+1 == b.target &&
		a.web == b.web && slices.Equal(a.entries, b.entries)
}

// decide finds the entries that cover each binding, and reports each entry that covers none.
func (k *compiler) decide(service string, bindings []binding) []decided {
	decisions := make([]decided, len(bindings))
	byPort := make([]*decided, len(bindings))
	for i, b := range bindings {
		decisions[i], byPort[i] = decided{binding: b, web: b.socket == k.gate.web}, &decisions[i]
	}
	order := func(d *decided, from socket) int {
		return cmp.Or(cmp.Compare(d.protocol, from.protocol), cmp.Compare(d.port, from.port))
	}
	slices.SortStableFunc(byPort, func(a, b *decided) int { return order(a, b.socket) })
	for i, allow := range k.Model.Extensions[service].Allow {
		first, _ := slices.BinarySearchFunc(byPort, socket{protocol: allow.Protocol, port: allow.Range.First}, order)
		covered, reachable := 0, false
		for _, d := range byPort[first:] {
			if d.protocol != allow.Protocol || d.port > allow.Range.Last || k.sources > maxAdmissions {
				break
			}
			covered++
			k.sources++
			if !d.address.IsLoopback() {
				d.entries, reachable = append(d.entries, i), true
			}
		}
		switch {
		case k.sources > maxAdmissions:
		case covered == 0:
			k.reportStrayAllow(service, allow, bindings)
		case !reachable && len(allow.Sources) > 0:
			k.Add(rule.PortUnreachable, k.allowPlace(service, allow),
				fmt.Sprintf("%s publishes port %s on loopback only, so this entry admits nobody", service, allow.Ports),
				"Publish it on an address that the peers can reach, or remove the entry.")
		}
	}
	return decisions
}

func (k *compiler) allowPlace(service string, allow compose.Allow) rule.Place {
	return k.Model.Place(service, compose.ExtensionKey, "allow", fmt.Sprint(allow.Index))
}

func (k *compiler) reportStrayAllow(service string, allow compose.Allow, bindings []binding) {
	message := fmt.Sprintf("allow names port %s, which %s does not publish", allow.Ports, service)
	fix := "Name a published host port, or remove the entry."
	k.sources += len(bindings) / 8 // the search below is work too
	for _, b := range bindings {
		meant := compose.Ports{Range: policy.Single(b.port), Protocol: b.protocol}
		if b.target == allow.Range.First && b.protocol == allow.Protocol {
			meant.Range.Last += min(allow.Range.Last-allow.Range.First, 65535-b.port)
			message, fix = message+": that is the container's port", fmt.Sprintf("Write the host port: `port: %s`.", meant)
			break
		}
		if b.port == allow.Range.First {
			meant.Range = allow.Range
			fix = fmt.Sprintf("It is published over %s: write `port: %s`.", strings.ToUpper(string(b.protocol)), meant)
		}
	}
	k.Add(rule.AllowPort, k.allowPlace(service, allow), message, fix)
}

// compileRun adds consecutive bindings that the same entries cover.
func (k *compiler) compileRun(service types.ServiceConfig, run []decided) {
	first := run[0]
	port := policy.Port{
		DenyHost: first.web, Service: service.Name, Address: first.address, Protocol: first.protocol,
		Host: policy.PortRange{First: first.port, Last: run[len(run)-1].port}, Target: first.target,
	}
	ports := compose.Ports{Range: port.Host, Protocol: port.Protocol}
	if first.web {
		port.Allow = slices.Clone(k.gate.admitted)
	}
	var closing *compose.Allow
	for _, i := range first.entries {
		allow := k.Model.Extensions[service.Name].Allow[i]
		port.Allow = append(port.Allow, allow.Sources...)
		if allow.Closed {
			closing = &allow
		}
	}
	k.sources += len(port.Allow)
	slices.SortFunc(port.Allow, func(a, b policy.Source) int {
		return cmp.Or(a.Prefix.Compare(b.Prefix), strings.Compare(a.Interface, b.Interface))
	})
	port.Allow = slices.Compact(port.Allow)

	switch {
	case closing != nil && len(port.Allow) > 0:
		k.Add(rule.AllowPort, k.allowPlace(service.Name, *closing),
			fmt.Sprintf("port %s of %s is closed with `none`, and also opened to some peers", ports, service.Name), "Keep one decision for the port: split the range, or remove an entry.")
	case len(port.Allow) > 0 || closing != nil && !first.address.IsLoopback():
		// A closed port's service is pinned too, so that opening it later takes the gate alone.
		_, outer := k.ownBridges(service)
		k.needAddress(service, outer)
	case first.entries == nil && !first.web && !first.address.IsLoopback():
		k.Undecided = append(k.Undecided, port.Binding)
		k.Add(rule.PortUndecided, k.Model.PortPlace(service.Name, *first.config),
			fmt.Sprintf("%s publishes %s, and nothing says who may connect", service.Name, DescribePorts(first.address, ports)),
			fmt.Sprintf("Publish it on 127.0.0.1, or add this to %s:\nservices:\n  %s:\n    x-switchgate:\n      allow:\n"+
				"        - {port: %s, from: none}  # or a list of addresses, or any", compose.OverlayName, compose.YAMLKey(service.Name), ports))
	}
	k.addPort(port)
}

// addPort joins port to the one before it when separate entries came to the same decision.
func (k *compiler) addPort(port policy.Port) {
	if last := len(k.Policy.Ports) - 1; last >= 0 {
		before := &k.Policy.Ports[last]
		next := before.Binding
		next.Target += before.Host.Last - before.Host.First + 1
		next.Host = policy.PortRange{First: before.Host.Last + 1, Last: port.Host.Last}
		if next == port.Binding && before.DenyHost == port.DenyHost && slices.Equal(before.Allow, port.Allow) {
			before.Host.Last = port.Host.Last
			return
		}
	}
	k.Policy.Ports = append(k.Policy.Ports, port)
}
