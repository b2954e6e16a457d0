package installer

import (
	"context"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/finding"
	"switchgate/internal/system/run"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
)

// checkFirstInstall refuses a host that lacks what the gate is built on.
func (s *stack) checkFirstInstall(ctx context.Context) error {
	if path, err := run.Find("iptables-save"); err == nil {
		if program, _ := filepath.EvalSymlinks(path); strings.Contains(program, "legacy") {
			return finding.Refuse("iptables-legacy", "this host uses iptables-legacy, whose changes the guard cannot see",
				"Run `sudo update-alternatives --set iptables /usr/sbin/iptables-nft`, the same for ip6tables, and reboot.")
		}
	}
	if _, err := os.Stat("/run/firewalld"); err == nil {
		if unit, _ := s.systemd.ActiveState(ctx, "firewalld.service"); unit == "active" {
			return finding.Refuse("firewalld", "this host runs firewalld, and switchgate works with UFW", "Move your rules to UFW, then run: sudo systemctl disable --now firewalld")
		}
	}
	if enabled, _ := filepath.Glob(systemd.UnitDir + "/*.wants/snap.docker.dockerd.service"); len(enabled) > 0 {
		return finding.Refuse("docker-snap", "this host runs Docker as a snap, which would start containers without waiting for the gate",
			"Move to the docker.io or docker-ce package. `sudo snap remove docker` deletes the snap's volumes, so copy them first.")
	}
	if filter, err := s.filter(ctx); err != nil {
		return err
	} else if unreadable := filter.Unreadable(); unreadable != nil {
		return finding.Refusal(unreadable)
	} else if !filter.Active() {
		return finding.Refuse("ufw-inactive", "UFW is not active, and switchgate never turns it on, since that can lock you out", ufwFix)
	}
	return s.systemd.Connect()
}

const nftablesConfig = "/etc/nftables.conf"

// nftablesServiceFindings is about what nftables.service would do to the host's rules.
func nftablesServiceFindings() (findings finding.List) {
	config, _ := os.ReadFile(nftablesConfig)
	flushes := false
	for line := range strings.Lines(string(config)) {
		fields := strings.Fields(line)
		flushes = flushes || len(fields) >= 2 && fields[0] == "flush" && strings.HasPrefix(fields[1], "ruleset")
		if len(fields) >= 3 && fields[0] == "table" && strings.HasPrefix(fields[2], nft.TableName("")) && len(findings) == 0 {
			findings = append(findings, finding.Finding{
				Rule: "nftables-conf", Severity: finding.Error, File: nftablesConfig,
				Message: nftablesConfig + " holds a saved copy of switchgate's tables, so loading it fails and none of your own rules load",
				Fix:     "Delete every `table inet switchgate-…` block from it; switchgate loads its own.",
			})
		}
	}
	if enabled, _ := filepath.Glob(systemd.UnitDir + "/*.wants/nftables.service"); flushes && len(enabled) > 0 {
		findings = append(findings, finding.Finding{
			Rule: "nftables-flush", Severity: finding.Warning, File: nftablesConfig,
			Message: "nftables.service is enabled and flushes the ruleset: restarting it leaves the gate, but wipes Docker's, UFW's and Tailscale's rules",
			Fix:     "Run `sudo systemctl disable nftables`, or replace `flush ruleset` with a flush of your own tables.",
		})
	}
	return findings
}

// checkSwitchyardScripts reports what Switchyard's own installers left, none of which is ours to remove.
// While their unit starts the stack at boot, a release of ours would be replaced by it.
func (s *stack) checkSwitchyardScripts(wanted policy.Policy, unitSeverity finding.Severity) (startsTheStack bool) {
	if !slices.ContainsFunc(wanted.Ports, func(port policy.Port) bool { return port.DenyHost }) {
		return false
	}
	const fix = "Follow docs/how-to/move-from-switchyard.md, whose steps never open the port."
	var left []string
	if table, _ := s.nft.Read("switchyard_web_gate"); table != nil {
		left = append(left, "nft table inet switchyard_web_gate")
	}
	for _, name := range []string{"switchyard-web-gate.service", "docker.service.d/50-switchyard-web-gate.conf"} {
		if _, err := os.Lstat(filepath.Join(systemd.UnitDir, name)); err == nil {
			left = append(left, name)
		}
	}
	rules, _ := os.ReadFile("/etc/ufw/user.rules")
	for _, comment := range []string{"switchyard-web-gate", "switchyard-model-gate"} {
		if strings.Contains(string(rules), "comment="+hex.EncodeToString([]byte(comment))+"\n") {
			left = append(left, "the UFW rule "+comment)
		}
	}
	if len(left) > 0 {
		s.warn("switchyard-scripts", "Switchyard's own gate is still installed, and does not follow changes made here: "+strings.Join(left, ", "), fix)
	}
	if enabled, _ := filepath.Glob(systemd.UnitDir + "/*.wants/switchyard.service"); len(enabled) > 0 {
		s.report(finding.Finding{Rule: "switchyard-scripts", Severity: unitSeverity, Message: "switchyard.service also starts this stack at boot", Fix: fix})
		return true
	}
	return false
}
