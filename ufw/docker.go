package ufw

import (
	"slices"
	"strings"

	"switchgate/internal/output/finding"
)

// dockerTable holds all of Docker's rules under its nftables backend, which adds none to iptables.
const dockerTable = "docker-bridges"

func (f Filter) jumpsToDocker() bool {
	return slices.ContainsFunc(f.rules["FORWARD"], func(rule string) bool { return strings.Contains(rule, "-j DOCKER") })
}

func (f Filter) hasDockerTable() bool {
	chains, _ := f.family.chainsOf(dockerTable) // iptables has just read the same kernel
	return len(chains) > 0
}

// LacksDockerRules reports whether Docker's forwarding rules are known to be gone, under either of its firewall backends.
func (f Filter) LacksDockerRules() bool {
	return f.unreadable == "" && !f.jumpsToDocker() && !f.hasDockerTable()
}

// ShutIn warns of each bridge that no route rule lets out, on a host where Docker does not do that ahead of UFW.
func (f Filter) ShutIn(bridges []string) (findings finding.List) {
	if !f.Active() || !slices.Contains(f.denying, "FORWARD") || f.jumpsToDocker() || !f.hasDockerTable() {
		return nil
	}
	for _, bridge := range bridges {
		if !slices.ContainsFunc(f.rules[f.family.chain("user-forward")], func(rule string) bool {
			return strings.Contains(rule, " -i "+bridge+" ") && targetOf(rule) == "ACCEPT"
		}) {
			findings = append(findings, finding.Finding{
				Rule: "bridge-shut-in", Severity: finding.Warning, Fix: "Run: sudo ufw route allow in on " + bridge,
				Message: "under Docker's nftables backend UFW denies what containers send, perhaps even to each other, and no route rule names " + bridge,
			})
		}
	}
	return findings
}
