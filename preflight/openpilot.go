package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"switchgate/internal/command"
	"switchgate/internal/finding"
	"switchgate/internal/git"
	"switchgate/internal/rule"
	"switchgate/internal/workspace"
)

const (
	openCodeService = "opencode"
	verifierService = "verifier"

	openCodeHome = "/home/opencode"
	autonomyKey  = "OPEN_PILOT_AUTONOMY_MODE"
)

var (
	strictValues = [][2]string{
		{"OPENCODE_SECURITY_MODE", "strict"},
		{"OPENCODE_DISABLE_PROJECT_CONFIG", "true"},
		{"OPENCODE_DISABLE_CLAUDE_CODE_PROMPT", "true"},
		{"OPENCODE_DB", ":memory:"},
		{"OPEN_PILOT_REPO_PATH", workspace.ContainerPath},
		{"OPEN_PILOT_WORKTREE_ROOT", workspace.ContainerPath + "/" + workspace.WorktreeRootName},
	}
	// overrideKeys give OpenCode configuration, permissions or credentials that strict startup does not manage.
	overrideKeys = []string{
		"OPENCODE_CONFIG", "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION", "OPENCODE_AUTH_CONTENT",
		"OPENCODE_TUI_CONFIG", "OPENCODE_TEST_HOME", "OPENCODE_TEST_MANAGED_CONFIG_DIR",
	}
	// managedPaths are the only places where the container may look for configuration.
	managedPaths = [][2]string{
		{"HOME", openCodeHome},
		{"XDG_CONFIG_HOME", openCodeHome + "/.config"},
		{"XDG_DATA_HOME", openCodeHome + "/.local/share"},
		{"XDG_CACHE_HOME", openCodeHome + "/.cache"},
		{"XDG_STATE_HOME", openCodeHome + "/.local/state"},
		{configDirKey, openCodeHome + "/.config/opencode"},
	}
	shells = []string{"sh", "bash", "dash", "zsh", "fish", "env", "sudo", "xargs", "busybox"}
)

func (a *auditor) checkOpenPilot(ctx context.Context) {
	if !a.hasKeyWithPrefix("OPENCODE_", "OPEN_PILOT_") && !a.hasService(openCodeService) && !a.hasService(verifierService) {
		return
	}
	a.checkStrictMode()
	a.checkCommandPolicy()
	a.checkVerifier()
	a.checkOrigin(a.checkWorkspace(ctx))
}

func (d *Deployment) hasService(name string) bool {
	_, ok := d.Model.Project.Services[name]
	return ok
}

func (a *auditor) checkStrictMode() {
	for _, pair := range strictValues {
		key, want := pair[0], pair[1]
		if value := a.Env.Reveal(key); value != want && strings.EqualFold(value, want) && (want == "strict" || want == "true") {
			f := rule.OpenCodeStrict.At(a.Env.Place(key), key+" is not in lower case, which strict startup insists on", "Set "+key+"="+want+".")
			f.Severity = finding.Warning
			a.Include(f)
		} else {
			a.requireExactly(rule.OpenCodeStrict, key, want, "and stated in the env file")
		}
		a.checkOverrides(rule.OpenCodeStrict, key)
	}
	if key := "OPENCODE_SERVER_PASSWORD"; a.Env.Reveal(key) == "" {
		a.refuseKey(rule.SecretRequired, key, "is empty or not set, which leaves the OpenCode server open", freshSecretFix)
	}
	for _, s := range a.settings() {
		if s.value != "" && slices.Contains(overrideKeys, s.key) {
			a.Add(rule.OpenCodeStrict, s.place, s.key+" overrides what strict mode manages", "Remove it.")
		}
	}
	for _, v := range a.variables[openCodeService] {
		for _, pair := range managedPaths {
			if v.Key == pair[0] && v.Value.Reveal() != pair[1] {
				a.Add(rule.OpenCodeStrict, v.Place, v.Key+" of "+openCodeService+" must be "+pair[1], "Set it to that under the service's environment.")
			}
		}
	}
}

func (a *auditor) isAutonomous() bool { return strings.EqualFold(a.Env.Reveal(autonomyKey), "full") }

func (a *auditor) checkCommandPolicy() {
	for _, key := range []string{command.ModeKey, command.AllowedKey, command.GitVerbsKey, command.DeniedKey} {
		if _, set := a.Env.Lookup(key); set {
			a.checkOverrides(rule.CommandPolicy, key)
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
	if strings.TrimSpace(given[command.ModeKey].value) == "" && a.isAutonomous() {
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
	mode := a.Env.Reveal("OPEN_PILOT_GIT_PUSH_MODE")
	pushes := strings.EqualFold(mode, "allow") || mode == "" && a.isAutonomous()
	if pushes && a.Env.Reveal("GITEA_TOKEN") == "" {
		a.refuseKey(rule.SecretRequired, "GITEA_TOKEN", "is empty or not set, and pushing is on", "Set it, or set OPEN_PILOT_GIT_PUSH_MODE=disabled.")
	}
	if !pushes && a.Env.Reveal(baseKey) == "" {
		return
	}
	forge, err := git.ParseForge(a.Env.Reveal(baseKey))
	if err != nil {
		a.refuseKey(rule.GitOrigin, baseKey, err.Error(), "Set it to the Gitea server's HTTPS address, as in https://git.example.com.")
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
