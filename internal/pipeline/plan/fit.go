package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/hostnet"
)

// NewParts returns the ports and bridges of wanted that previous lacks.
// Only these are checked against the host, so that nothing that has since appeared there can hold up a revocation.
func NewParts(wanted, previous policy.Policy) policy.Gate {
	gate, before := wanted.Gate(), previous.Gate()
	known := map[policy.Binding]bool{}
	for _, port := range before.Ports {
		known[port.Binding] = true
	}
	gate.Ports = slices.DeleteFunc(gate.Ports, func(port policy.GatedPort) bool { return known[port.Binding] })
	gate.Bridges = slices.DeleteFunc(gate.Bridges, before.HasBridge)
	return gate
}

// Fit refuses the added ports and bridges that belong to something else. ours is what the stack has already.
func Fit(added, ours policy.Gate, others []state.Snapshot, seen observe.Neighbours) finding.List {
	check := fitCheck{added: added, ours: ours, seen: seen}
	for _, other := range state.Gates(others) {
		check.clashes(other)
	}
	if len(check.findings) == 0 {
		check.routes()
		check.listeners()
	}
	return check.findings
}

type fitCheck struct {
	added, ours policy.Gate
	seen        observe.Neighbours
	findings    finding.List
}

func (c *fitCheck) report(broken *rule.Rule, message, fix string) {
	c.findings = c.findings.With(broken.Says(message, fix))
}

func (c *fitCheck) clashes(other policy.Gate) {
	for _, port := range c.added.Ports {
		if i := slices.IndexFunc(other.Ports, func(theirs policy.GatedPort) bool { return theirs.Overlaps(port.Binding) }); i >= 0 {
			c.report(rule.PortClash, fmt.Sprintf("%s is already gated for the stack %s", other.Ports[i].Listener(), other.Stack), "Publish "+port.Service+" on another port or address.")
		}
	}
	for _, bridge := range c.added.Bridges {
		for _, theirs := range other.Bridges {
			if theirs.Name == bridge.Name {
				c.report(rule.BridgeClash, fmt.Sprintf("the bridge %s belongs to the stack %s", bridge.Name, other.Stack), "Choose another bridge name.")
			}
			if theirs.Subnet.Overlaps(bridge.Subnet) {
				c.report(rule.SubnetClash, fmt.Sprintf("the subnet %s overlaps %s of the stack %s", bridge.Subnet, theirs.Subnet, other.Stack), "Choose another subnet.")
			}
		}
	}
}

// routes refuses a subnet or bridge name that the host uses for something else. Gating it would cut that off.
func (c *fitCheck) routes() {
	routes := c.seen.Routes
	isOurs := func(name string) bool {
		return slices.ContainsFunc(c.ours.Bridges, func(bridge policy.Bridge) bool { return bridge.Name == name })
	}
	for _, bridge := range c.added.Bridges {
		// A stopped Docker leaves its bridges behind, and cannot say whose they are.
		kind := c.seen.LinkKinds[bridge.Name]
		leftBehind := kind == "bridge" && !c.seen.DockerRunning && slices.Contains(routes, hostnet.Route{Prefix: bridge.Subnet, Interface: bridge.Name})
		if kind != "" && !isOurs(bridge.Name) && !leftBehind {
			c.report(rule.BridgeClash, fmt.Sprintf("this host already has an interface named %s, which is not this stack's", bridge.Name), "Choose another bridge name.")
			continue
		}
		if i := slices.IndexFunc(routes, func(route hostnet.Route) bool {
			return route.Prefix.Overlaps(bridge.Subnet) && route.Interface != bridge.Name && !isOurs(route.Interface)
		}); i >= 0 {
			c.report(rule.SubnetCollision,
				fmt.Sprintf("the subnet %s collides with this host's route to %s on %s", bridge.Subnet, routes[i].Prefix, cmp.Or(routes[i].Interface, "several interfaces")),
				"Choose a subnet that `ip route show table all` does not list.")
		}
	}
}

func (c *fitCheck) gated(binding policy.Binding) (policy.GatedPort, bool) {
	i := slices.IndexFunc(c.added.Ports, func(port policy.GatedPort) bool { return !port.Address.IsLoopback() && port.Overlaps(binding) })
	if i < 0 {
		return policy.GatedPort{}, false
	}
	return c.added.Ports[i], true
}

func (c *fitCheck) listeners() {
	for _, ssh := range c.seen.SSH {
		if port, hit := c.gated(ssh); hit {
			c.refuseSSH(port, ssh)
		}
	}
	for _, listener := range c.seen.Listeners {
		port, hit := c.gated(listener.Binding)
		switch {
		case !hit:
		case strings.HasPrefix(listener.Owner, "sshd") || listener.Owner == "dropbear":
			c.refuseSSH(port, listener.Binding)
		case listener.Owner == "systemd":
			c.report(rule.SSHPort, fmt.Sprintf("a systemd socket, which may be SSH's, listens on port %s, and gating %s could lock you out", listener.Host, port.Listener()),
				"`systemctl list-sockets` names it. Publish "+port.Service+" on another port.")
		case listener.Owner == "tailscaled":
			c.report(rule.TailscaleServe, fmt.Sprintf("Tailscale Serve owns %s; it answers before the kernel's filter, so a source gate cannot apply", port.Listener()),
				"Remove that port from `tailscale serve`, or publish "+port.Service+" on another.")
		case !hostnet.IsDocker(listener.Owner):
			c.report(rule.PortInUse, fmt.Sprintf("%q listens on %s, and is now behind the gate too", listener.Owner, listener.Listener()),
				"Stop it before install-systemd, which needs the port.")
		case !slices.ContainsFunc(c.ours.Ports, func(ours policy.GatedPort) bool { return ours.Overlaps(listener.Binding) }):
			c.dockerPort(port)
		}
	}
}

func (c *fitCheck) refuseSSH(port policy.GatedPort, ssh policy.Binding) {
	c.report(rule.SSHPort, fmt.Sprintf("SSH listens on port %s, and gating %s could lock you out", ssh.Host, port.Listener()), "Publish "+port.Service+" on another port.")
}

// dockerPort is about a port that Docker holds, and not for a container of this stack that we know of.
func (c *fitCheck) dockerPort(port policy.GatedPort) {
	published := c.seen.Published.Value
	i := slices.IndexFunc(published, func(p docker.Published) bool { return p.Overlaps(port.Binding) })
	switch silent := c.seen.Published.Err != nil; {
	case silent && c.ours.Empty():
		// On a first install it is most likely the stack's own container, which must not stay open.
		c.report(rule.PortInUse, "Docker holds "+port.Listener()+", and does not say for which container; it is behind the gate now",
			"Once Docker answers, see with `docker ps` that it is this stack's.")
	case silent:
		c.report(rule.PortClash, "Docker holds "+port.Listener()+", and does not say for which container", "Run the command again once Docker answers.")
	case i < 0:
		c.report(rule.PortInUse, "Docker holds "+port.Listener()+" for no container, as it may after a power cut", "Run `sudo systemctl restart docker` before install-systemd.")
	case published[i].Project != c.added.Stack:
		c.report(rule.PortClash, fmt.Sprintf("the container %s, which is not of this stack, publishes %s", published[i].Container, published[i].Listener()),
			"Stop it, or publish "+port.Service+" on another port.")
	}
}
