package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/command"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/git"
)

const (
	openCodeService = "opencode"
	verifierService = "verifier"

	autonomyKey = "OPEN_PILOT_AUTONOMY_MODE"
)

// shells run any other program.
var shells = []string{"sh", "bash", "dash", "zsh", "fish", "env", "sudo", "xargs", "busybox"}

func (a *auditor) checkOpenPilot(ctx context.Context) {
	if !a.hasKeyWithPrefix("OPENCODE_", "OPEN_PILOT_") && !a.hasService(openCodeService) && !a.hasService(verifierService) {
		return
	}
	a.checkStrictMode()
	a.checkServerPassword()
	a.checkCommandPolicy()
	a.checkVerifier()
	a.checkOrigin(a.checkWorkspace(ctx))
}

func (a *auditor) hasService(name string) bool {
	_, ok := a.Model.Project.Services[name]
	return ok
}

func (a *auditor) checkCommandPolicy() {
	for _, key := range []string{command.ModeKey, command.AllowedKey, command.GitVerbsKey, command.DeniedKey} {
		if _, set := a.Env.Lookup(key); set {
			a.CheckOverrides(rule.CommandPolicy, key)
		}
	}
	// A Compose file may supply what the env file leaves out.
	given := map[string]setting{}
	for _, s := range slices.Backward(a.settings()) {
		given[s.key] = s
	}
	place := func(key string) rule.Place {
		if s, ok := given[key]; ok {
			return s.place
		}
		return a.Env.Place(key)
	}
	policy, err := command.ParsePolicy(func(key string) (string, bool) {
		s, ok := given[key]
		return s.value, ok
	})
	for _, f := range finding.Of(err) {
		a.Add(rule.CommandPolicy, place(f.Key), f.Message, f.Fix)
	}
	if strings.TrimSpace(given[command.ModeKey].value) == "" && strings.EqualFold(strings.TrimSpace(a.Env.Reveal(autonomyKey)), "full") {
		a.Add(rule.CommandPolicy, place(command.ModeKey), command.ModeKey+" is empty, which Switchyard reads as allow when "+autonomyKey+" is full",
			"Set it to deny, or to allow if that is meant.")
	}
	if policy.Mode != command.Allow {
		return
	}
	a.Add(rule.CommandsAllowed, place(command.ModeKey), command.ModeKey+" is allow, so agents can have the listed programs run",
		"Keep it at deny wherever untrusted clients can reach the API.")
	for key, list := range map[string][]string{command.AllowedKey: policy.Allowed, command.GitVerbsKey: policy.GitVerbs} {
		if len(list) == 0 {
			a.Add(rule.CommandPolicy, place(key), key+" is empty, which Switchyard reads as allowing everything", "List what is allowed, or remove the key.")
		}
	}
	for _, shell := range shells {
		if slices.Contains(policy.Allowed, shell) && !slices.Contains(policy.Denied, shell) {
			a.Add(rule.CommandPolicy, place(command.AllowedKey), command.AllowedKey+" has "+shell+", which runs any other program", "Remove it from the list.")
		}
	}
}

// checkOrigin is given the workspace's Git config, or nil if that could not be read.
func (a *auditor) checkOrigin(config *git.Config) {
	const baseKey, localKey = "GITEA_BASE_URL", "OPEN_PILOT_ALLOW_LOCAL_GIT_REMOTE"
	for _, s := range a.settings() {
		if s.key == localKey && !slices.Contains([]string{"", "false", "0", "no", "off"}, strings.ToLower(s.value)) {
			a.Add(rule.GitOrigin, s.place, localKey+" is for tests, and must be off in production", "Set "+localKey+"=false.")
		}
	}
	pushes := git.PushEnabled(a.Env.Reveal("OPEN_PILOT_GIT_PUSH_MODE"), a.Env.Reveal(autonomyKey))
	if pushes && a.Env.Reveal("GITEA_TOKEN") == "" {
		a.RefuseKey(rule.SecretRequired, "GITEA_TOKEN", "is empty or not set, and pushing is on", "Set it, or set OPEN_PILOT_GIT_PUSH_MODE=disabled.")
	}
	if !pushes && a.Env.Reveal(baseKey) == "" {
		return
	}
	forge, err := git.ParseForge(a.Env.Reveal(baseKey))
	if err != nil {
		a.RefuseKey(rule.GitOrigin, baseKey, err.Error(), "Set it to the Gitea server's HTTPS address, as in https://git.example.com.")
	}
	if err != nil || config == nil {
		return
	}
	const fix = "In the workspace, run `git remote set-url origin` with the repository's HTTPS address on " + baseKey + "."
	if pushes && len(config.OriginURLs()) == 0 {
		a.Add(rule.GitOrigin, a.Env.Place(workspaceKey), "the workspace has no origin, and pushing is on", fix)
	}
	for _, origin := range config.OriginURLs() {
		if _, err := forge.Repository(origin); err != nil {
			a.Add(rule.GitOrigin, a.Env.Place(workspaceKey), fmt.Sprintf("the workspace's origin %v", err), fix)
		}
	}
}

func (a *auditor) hasKeyWithPrefix(prefixes ...string) bool {
	for _, key := range a.Env.Keys() {
		for _, prefix := range prefixes {
			if strings.HasPrefix(key, prefix) {
				return true
			}
		}
	}
	return false
}
