package ufw

import (
	"slices"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
)

// dockerTable holds all of Docker's rules under its nftables backend, which adds none to iptables.
const dockerTable = "docker-bridges"

func (f Filter) jumpsToDocker() bool {
	return slices.ContainsFunc(f.rules["FORWARD"], func(rule string) bool { return strings.Contains(rule, "-j DOCKER") })
}

// LacksDockerRules reports whether Docker's forwarding rules are known to be gone, under either of its firewall backends.
func (f Filter) LacksDockerRules() bool {
	return f.unreadable == "" && !f.jumpsToDocker() && !f.dockerTable
}

// ShutIn warns of each bridge that no route rule lets out, on a host where Docker does not do that ahead of UFW.
func (f Filter) ShutIn(bridges []Bridge) (findings finding.List) {
	if !f.Active() || !slices.Contains(f.denying, "FORWARD") || f.jumpsToDocker() || !f.dockerTable {
		return nil
	}
	for _, bridge := range bridges {
		if !slices.ContainsFunc(f.rules[f.family.chain("user-forward")], func(rule string) bool {
			return strings.Contains(rule, " -i "+bridge.Name+" ") && targetOf(rule) == "ACCEPT"
		}) {
			findings = append(findings, rule.BridgeShutIn.Says(
				"under Docker's nftables backend UFW denies what containers send, perhaps even to each other, and no route rule names "+bridge.Name,
				"Run: sudo ufw route allow in on "+bridge.Name))
		}
	}
	return findings
}
