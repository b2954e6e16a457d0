// Package preflight judges whether a compiled stack is fit for production. It changes nothing.
package preflight

import (
	"context"
	"slices"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/compose"
)

// auditor is one run of Audit.
type auditor struct {
	compile.Check
	variables map[string][]compose.Variable // by service
	uses      map[string][]compose.PlacedUse
	mounts    map[string][]hostMount
	homes     homes
	managed   map[string]bool // the directories that install-systemd creates or takes over
}

// Audit applies every rule that compile.Load does not. Its errors block only install-systemd.
func Audit(ctx context.Context, d *compile.Deployment) finding.List {
	a := auditor{
		Deployment: d, homes: findHomes(d.User), managed: map[string]bool{},
		variables: map[string][]compose.Variable{}, uses: map[string][]compose.PlacedUse{}, mounts: map[string][]hostMount{},
	}
	for name, service := range d.Model.Services() {
		a.variables[name], a.uses[name], a.mounts[name] = d.Model.Environment(name), d.Model.Uses(name), a.hostMounts(service)
	}
	for name, service := range d.Model.Services() {
		a.checkPrivileges(service)
		a.checkHostMounts(service)
		a.checkImage(service)
		if d.Role(name) == compose.RoleAgent {
			a.checkAgent(service)
		}
	}
	a.checkUnsetVariables()
	a.checkBindOwnership()
	a.checkSecrets()
	a.checkCredentialFiles()
	a.checkDestinations()
	a.checkGit(ctx)
	a.checkSwitchyard()
	a.checkOpenPilot(ctx)

	// Settling shows which waivers are used.
	a.Findings = d.Settle(a.Findings)
	waivers := compile.Check{Deployment: d}
	waivers.CheckWaivers()
	findings := slices.Concat(a.Findings, d.Settle(waivers.Findings))
	compile.Sort(findings)
	return findings
}

func (a *auditor) checkUnsetVariables() {
	reported := map[string]bool{}
	for _, uses := range a.uses {
		for _, use := range uses {
			reported[use.Name] = reported[use.Name] || use.Missing // that is an error already
		}
	}
	for service := range a.Model.Services() {
		for _, use := range a.uses[service] {
			switch {
			case !use.Unset:
			case !use.Certain:
				a.Add(rule.EnvSurprise, use.Place, "a value of "+service+" loses a part: Compose reads what follows a $ as a variable, and that one is not set",
					"Write $$ for a dollar sign, or set the variable in the env file.")
			case !reported[use.Name]:
				reported[use.Name] = true
				a.Add(rule.VariableUnset, use.Place.WithKey(use.Name), rule.Name(use.Name)+" is not set, so it expands to nothing",
					"Set it in the env file, if only to an empty value. Variables of your shell do not count.")
			}
		}
	}
}

// setting is a key and value that the stack is given, by an env file or a Compose file.
type setting struct {
	key, value string
	place      rule.Place
}

// settings returns the env file's keys, and each variable of a service that does not just repeat one.
func (a *auditor) settings() []setting {
	var all []setting
	for _, key := range a.Env.Keys() {
		all = append(all, setting{key, a.Env.Reveal(key), a.Env.Place(key)})
	}
	for service := range a.Model.Services() {
		for _, v := range a.variables[service] {
			if v.Value.Reveal() != a.Env.Reveal(v.Key) {
				all = append(all, setting{v.Key, v.Value.Reveal(), v.Place})
			}
		}
	}
	return all
}
