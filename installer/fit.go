package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/loader"

	"switchgate/internal/gate/guard"
	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/hostnet"
	"switchgate/preflight"
)

// otherGates returns the gates of the host's other stacks.
func (s *stack) otherGates() []policy.Gate {
	var gates []policy.Gate
	for _, name := range state.Host.Stacks() {
		if name == s.name {
			continue
		}
		if gate, _, err := guard.Stored(name); err == nil {
			gates = append(gates, gate)
		}
	}
	return gates
}

// assign fills in what the user left open, keeping what previous assigned.
func (s *stack) assign(deployment *preflight.Deployment, previous policy.Policy) (policy.Policy, error) {
	around := policy.Surroundings{Previous: previous, Taken: s.takenSubnets}
	if len(deployment.Policy.Proxies) > 0 {
		around.Resolvers = hostnet.Resolvers()
	}
	size := map[string]int{}
	for _, service := range deployment.Model.Project.Services {
		for network := range service.Networks {
			size[network] += service.GetScale()
		}
	}
	return deployment.Policy.Assign(around, size)
}

func (s *stack) takenSubnets() ([]netip.Prefix, error) {
	routes, err := hostnet.Routes()
	var taken []netip.Prefix
	for _, route := range routes {
		taken = append(taken, route.Prefix)
	}
	for _, gate := range append(s.otherGates(), s.state.InUse) {
		for _, bridge := range gate.Bridges {
			taken = append(taken, bridge.Subnet)
		}
	}
	return taken, err
}

// checkFit refuses ports and bridges that belong to something else. It looks only at what is new,
// so that nothing that has since appeared on the host can hold up a revocation.
func (s *stack) checkFit(ctx context.Context, wanted, previous policy.Policy) error {
	gate, before := wanted.Gate(), previous.Gate()
	known := map[policy.Binding]bool{}
	for _, port := range before.Ports {
		known[port.Binding] = true
	}
	gate.Ports = slices.DeleteFunc(gate.Ports, func(port policy.GatedPort) bool { return known[port.Binding] })
	gate.Bridges = slices.DeleteFunc(gate.Bridges, func(bridge policy.Bridge) bool {
		return slices.ContainsFunc(before.Bridges, func(old policy.Bridge) bool { return old.Is(bridge) })
	})
	if gate.Empty() {
		return nil
	}
	var refusals refusals
	for _, other := range s.otherGates() {
		refusals.clashes(gate, other)
	}
	if len(refusals) == 0 {
		if err := errors.Join(refusals.routes(gate, before.Covering(s.state.InUse)), s.checkListeners(ctx, &refusals, gate)); err != nil {
			return err
		}
	}
	if len(refusals) > 0 {
		return finding.Refusal(refusals)
	}
	return nil
}

type refusals finding.List

func (r *refusals) add(rule, message, fix string) {
	if f := (finding.Finding{Rule: rule, Severity: finding.Error, Message: message, Fix: fix}); !slices.Contains(*r, f) {
		*r = append(*r, f)
	}
}

func (r *refusals) clashes(gate, other policy.Gate) {
	for _, port := range gate.Ports {
		if slices.ContainsFunc(other.Ports, func(theirs policy.GatedPort) bool { return theirs.Overlaps(port.Binding) }) {
			r.add("port-clash", fmt.Sprintf("%s is already gated for the stack %s", port.Listener(), other.Stack), "Publish "+port.Service+" on another port or address.")
		}
	}
	for _, bridge := range gate.Bridges {
		for _, theirs := range other.Bridges {
			if theirs.Name == bridge.Name {
				r.add("bridge-clash", fmt.Sprintf("the bridge %s belongs to the stack %s", bridge.Name, other.Stack), "Choose another bridge name.")
			}
			if theirs.Subnet.Overlaps(bridge.Subnet) {
				r.add("subnet-clash", fmt.Sprintf("the subnet %s overlaps %s of the stack %s", bridge.Subnet, theirs.Subnet, other.Stack), "Choose another subnet.")
			}
		}
	}
}

// routes refuses a subnet or bridge name that the host uses for something else. Gating it would cut that off.
func (r *refusals) routes(gate, ours policy.Gate) error {
	routes, err := hostnet.Routes()
	isOurs := func(name string) bool {
		return slices.ContainsFunc(ours.Bridges, func(bridge policy.Bridge) bool { return bridge.Name == name })
	}
	for _, bridge := range gate.Bridges {
		// A stopped Docker leaves its bridges behind, and cannot say whose they are.
		kind := hostnet.LinkKind(bridge.Name)
		leftBehind := kind == "bridge" && !docker.Running() && slices.Contains(routes, hostnet.Route{Prefix: bridge.Subnet, Interface: bridge.Name})
		if kind != "" && !isOurs(bridge.Name) && !leftBehind {
			r.add("bridge-clash", fmt.Sprintf("this host already has an interface named %s, which is not this stack's", bridge.Name), "Choose another bridge name.")
			continue
		}
		if i := slices.IndexFunc(routes, func(route hostnet.Route) bool {
			return route.Prefix.Overlaps(bridge.Subnet) && route.Interface != bridge.Name && !isOurs(route.Interface)
		}); i >= 0 {
			r.add("subnet-collision", fmt.Sprintf("the subnet %s collides with this host's route to %s on %s", bridge.Subnet, routes[i].Prefix, cmp.Or(routes[i].Interface, "several interfaces")),
				"Choose a subnet that `ip route show table all` does not list.")
		}
	}
	return err
}

func (s *stack) checkListeners(ctx context.Context, r *refusals, gate policy.Gate) error {
	gated := func(binding policy.Binding) (policy.GatedPort, bool) {
		i := slices.IndexFunc(gate.Ports, func(port policy.GatedPort) bool { return !port.Address.IsLoopback() && port.Overlaps(binding) })
		if i < 0 {
			return policy.GatedPort{}, false
		}
		return gate.Ports[i], true
	}
	refuseSSH := func(port policy.GatedPort, ssh policy.Binding) {
		r.add("ssh-port", fmt.Sprintf("SSH listens on port %s, and gating %s could lock you out", ssh.Host, port.Listener()), "Publish "+port.Service+" on another port.")
	}
	for _, ssh := range hostnet.ConfiguredSSH(hostnet.SSHConfig) {
		if port, hit := gated(ssh); hit {
			refuseSSH(port, ssh)
		}
	}
	listeners, err := hostnet.ListenersOn(gate.Ports)
	listeners = slices.DeleteFunc(listeners, func(listener hostnet.Listener) bool { _, hit := gated(listener.Binding); return !hit })
	for i, owner := range hostnet.Owners(listeners) {
		switch port, _ := gated(listeners[i].Binding); {
		case strings.HasPrefix(owner, "sshd") || owner == "dropbear":
			refuseSSH(port, listeners[i].Binding)
		case owner == "systemd":
			r.add("ssh-port", fmt.Sprintf("a systemd socket, which may be SSH's, listens on port %s, and gating %s could lock you out", listeners[i].Host, port.Listener()),
				"`systemctl list-sockets` names it. Publish "+port.Service+" on another port.")
		case owner == "tailscaled":
			r.add("tailscale-serve", fmt.Sprintf("Tailscale Serve owns %s; it answers before the kernel's filter, so a source gate cannot apply", port.Listener()),
				"Remove that port from `tailscale serve`, or publish "+port.Service+" on another.")
		case hostnet.IsDocker(owner):
			if !slices.ContainsFunc(s.state.InUse.Ports, func(ours policy.GatedPort) bool { return ours.Overlaps(listeners[i].Binding) }) {
				s.checkDockerPort(ctx, r, port)
			}
		default:
			s.warn("port-in-use", fmt.Sprintf("%q listens on %s, and is now behind the gate too", owner, listeners[i].Listener()), "Stop it before install-systemd, which needs the port.")
		}
	}
	return err
}

// checkDockerPort is about a port that Docker holds, and not for a container of this stack that we know of.
func (s *stack) checkDockerPort(ctx context.Context, r *refusals, port policy.GatedPort) {
	ctx, cancel := context.WithTimeout(ctx, dockerPatience)
	defer cancel()
	var published []docker.Published
	if docker.Running() {
		published, _ = s.docker.AllPublished(ctx) // with no answer, closing the port is the safe side
	}
	if i := slices.IndexFunc(published, func(p docker.Published) bool { return p.Overlaps(port.Binding) }); i < 0 {
		s.warn("port-in-use", "Docker holds "+port.Listener()+" for no container, as it may after a power cut", "Run `sudo systemctl restart docker` before install-systemd.")
	} else if published[i].Project != s.name {
		r.add("port-clash", fmt.Sprintf("the container %s, which is not of this stack, publishes %s", published[i].Container, published[i].Listener()),
			"Stop it, or publish "+port.Service+" on another port.")
	}
}

// checkNamesake refuses a second folder that got the name of an installed stack only by having the same name itself.
func (s *stack) checkNamesake(deployment *preflight.Deployment) error {
	installed, _ := s.store.Get[state.Inputs](s.state.Active().Inputs)
	dir := deployment.Model.Project.WorkingDir
	first, firstErr := os.Stat(installed.Dir)
	second, secondErr := os.Stat(dir)
	if s.Force || firstErr != nil || secondErr != nil || os.SameFile(first, second) ||
		filepath.Base(dir) != filepath.Base(installed.Dir) || loader.NormalizeProjectName(filepath.Base(dir)) != s.name {
		return nil
	}
	return finding.Refuse("stack-clash", fmt.Sprintf("a stack named %s is installed from %s, and these files would replace it", s.name, bindmount.Quote(installed.Dir)),
		"Give this one a `name:` of its own. If it is the same stack and has moved, add --force.")
}

// checkBorrowedNetworks reports a port behind another stack's bridge, where UFW has rules for that stack alone.
func (s *stack) checkBorrowedNetworks(deployment *preflight.Deployment) {
	project := deployment.Model.Project
	for _, port := range deployment.Policy.Ports {
		for key := range project.Services[port.Service].Networks {
			if network := project.Networks[key]; bool(network.External) && len(port.Allow) > 0 {
				if owner := s.ownerOfNetwork(network.Name); owner != "" {
					s.fail("network-borrowed", fmt.Sprintf("%s is on a network of the stack %s, whose UFW layer drops the peers of %s", port.Service, owner, port),
						fmt.Sprintf("Mark network %s `external: true` in %s too, and run both installers there.", network.Name, owner))
				}
			}
		}
	}
}

func (s *stack) ownerOfNetwork(network string) string {
	for _, name := range state.Host.Stacks() {
		other, _ := s.open(name)
		running, _ := release.Load(other.store, other.state.Active().Release)
		if name != s.name && running != nil && slices.ContainsFunc(running.Networks, func(n release.Network) bool { return n.Name == network }) {
			return name
		}
	}
	return ""
}
