package preflight

import (
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/secret"
)

const agentSecretFix = "Put it in a file, and mount that read-only at /run/secrets."

func (a *auditor) checkAgent(service types.ServiceConfig) {
	name := service.Name
	a.checkAgentPrivileges(service)
	missing := missingHardening(service)
	if owner, numeric := bindmount.ParseUser(service.User); !numeric || owner.UID == 0 || owner.GID == 0 {
		missing = append(missing, "a numeric `user` other than root")
	}
	if len(missing) > 0 {
		a.Add(rule.AgentHardening, a.Model.Place(name), "agent "+name+" is not fully hardened", "Add "+strings.Join(missing, ", ")+".")
	}

	credentials := len(service.Secrets) > 0 || slices.ContainsFunc(a.mounts[name], func(m hostMount) bool {
		return m.isSecretsDirectory() || m.is(a.homes.isCredentialStore)
	})
	for _, v := range a.variables[name] {
		if a.exposesSecret(v.Key, v.Value.Reveal()) {
			credentials = true
			a.Add(rule.AgentSecret, v.Place, v.Place.Key+" puts a secret in the environment of agent "+name+", where `docker inspect` shows it", agentSecretFix)
		}
	}
	if line := strings.Join(slices.Concat(service.Entrypoint, service.Command), " "); a.exposesSecret("", line) {
		credentials = true
		a.Add(rule.AgentSecret, a.Model.Place(name, "command"), "the command of agent "+name+" holds a secret, which `docker inspect` shows", agentSecretFix)
	}
	if credentials && a.HasWayOut(service) {
		a.Add(rule.AgentOpenInternet, a.Model.Place(name, "networks"), "agent "+name+" has both credentials and an open way to the internet",
			"Attach it only to an internal network, and let the egress proxy reach the domains that it needs.")
	}
	a.checkAgentMounts(name)
}

// exposesSecret also knows the env files' secrets under any other name.
func (a *auditor) exposesSecret(key, value string) bool {
	return hasPassword(value) || secret.Is(key, value) || a.HoldsSecret(value)
}

func (a *auditor) checkAgentPrivileges(service types.ServiceConfig) {
	all := loosenings(service)
	note := func(present bool, attribute, predicate string) {
		if present && !slices.ContainsFunc(all, func(l loosening) bool { return l.attribute == attribute }) {
			all = append(all, loosening{attribute, predicate})
		}
	}
	note(len(service.CapAdd) > 0, "cap_add", "adds capabilities")
	note(len(service.Devices) > 0, "devices", "is given host devices")
	note(len(service.DeviceCgroupRules) > 0, "device_cgroup_rules", "may open host devices")
	note(len(service.VolumesFrom) > 0, "volumes_from", "takes another container's volumes")
	note(strings.Contains(service.Pid, ":"), "pid", "shares another container's processes")
	note(strings.Contains(service.Ipc, ":"), "ipc", "shares another container's memory")
	for _, l := range all {
		a.Add(rule.AgentPrivilege, a.Model.Place(service.Name, l.attribute), "agent "+service.Name+" "+l.predicate, "Remove `"+l.attribute+"`.")
	}
}

// AuditImageEnv reports the secrets in the ENV of an agent's image, given as KEY=value. Other services have none.
func AuditImageEnv(d *compile.Deployment, service string, env []string) finding.List {
	c := auditor{Deployment: d}
	for _, entry := range env {
		if key, value, _ := strings.Cut(entry, "="); d.Role(service) == compose.RoleAgent && c.exposesSecret(key, value) {
			c.Add(rule.AgentSecret, d.Model.Place(service, "image").WithKey(key),
				"the image of agent "+service+" has a secret in ENV "+rule.Name(key)+", where `docker inspect` shows it",
				"Build the image without it, and revoke it. "+agentSecretFix)
		}
	}
	return d.Settle(c.Findings)
}
