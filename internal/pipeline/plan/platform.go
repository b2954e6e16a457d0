package plan

import (
	"cmp"
	"strings"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/observe"
)

// RequirePlatform refuses a host that lacks what a first gate is built on.
func RequirePlatform(platform observe.Platform) error {
	filter := platform.Filter.Value
	switch {
	case platform.LegacyIptables:
		return rule.IptablesLegacy.Refuse("this host uses iptables-legacy, whose changes the guard cannot see",
			"Run `sudo update-alternatives --set iptables /usr/sbin/iptables-nft`, the same for ip6tables, and reboot.")
	case platform.Firewalld:
		return rule.Firewalld.Refuse("this host runs firewalld, and switchgate works with UFW", "Move your rules to UFW, then run: sudo systemctl disable --now firewalld")
	case platform.DockerSnap:
		return rule.DockerSnap.Refuse("this host runs Docker as a snap, which would start containers without waiting for the gate",
			"Move to the docker.io or docker-ce package. `sudo snap remove docker` deletes the snap's volumes, so copy them first.")
	case platform.Filter.Err != nil || filter.Unreadable() != nil:
		return cmp.Or(platform.Filter.Err, refuse(filter.Unreadable()))
	case !filter.Active():
		return rule.UFWInactive.Refuse("UFW is not active, and switchgate never turns it on, since that can lock you out", ufwFix)
	}
	return platform.SystemdErr
}

// CheckNftablesService reports what nftables.service would do to the host's rules.
func CheckNftablesService(service observe.NftablesService) (findings finding.List) {
	place := rule.Place{File: observe.NftablesConfig}
	if service.HasOurTables {
		findings = append(findings, rule.NftablesConf.At(place,
			observe.NftablesConfig+" holds a saved copy of switchgate's tables, so loading it fails and none of your own rules load",
			"Delete every `table inet switchgate…` block from it; switchgate loads its own."))
	}
	if service.Flushes && service.Enabled {
		findings = append(findings, rule.NftablesFlush.At(place,
			"nftables.service is enabled and flushes the ruleset: restarting it leaves the gate, but wipes Docker's, UFW's and Tailscale's rules",
			"Run `sudo systemctl disable nftables`, or replace `flush ruleset` with a flush of your own tables."))
	}
	return findings
}

// CheckSwitchyardScripts reports what Switchyard's own installers left, none of which is ours to remove.
// While their unit starts the stack at boot, it would replace a release of ours, so that is an error for a run that deploys.
func CheckSwitchyardScripts(scripts observe.SwitchyardScripts, deploying bool) (findings finding.List) {
	const fix = "Follow docs/how-to/move-from-switchyard.md, whose steps never open the port."
	if len(scripts.Left) > 0 {
		findings = append(findings, rule.SwitchyardScripts.Says(
			"Switchyard's own gate is still installed, and does not follow changes made here: "+strings.Join(scripts.Left, ", "), fix))
	}
	if scripts.StartsStack {
		starts := rule.SwitchyardScripts.Says("switchyard.service also starts this stack at boot", fix)
		if deploying {
			starts.Severity = finding.Error
		}
		findings = append(findings, starts)
	}
	return findings
}
