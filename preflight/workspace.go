package preflight

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/envfile"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/keytype"
	"switchgate/internal/release/bindmount"
	"switchgate/internal/system/git"
	"switchgate/internal/system/safefile"
)

// The keys that name OpenCode's directories on the host.
const (
	workspaceKey = "OPENCODE_WORKSPACE"
	configDirKey = "OPENCODE_CONFIG_DIR"
	dataDirKey   = "OPENCODE_DATA_DIR"
)

// WorkspacePaths returns OpenCode's directories as the env file gives them.
func WorkspacePaths(env *envfile.File) workspace.Paths {
	return workspace.Paths{Workspace: env.Reveal(workspaceKey), ConfigDir: env.Reveal(configDirKey), DataDir: env.Reveal(dataDirKey)}
}

type identitySettings struct {
	UID keytype.NonRootID `envconfig:"OPENCODE_RUNTIME_UID" default:"1000" desc:"a number from 1 to 2147483647"`
	GID keytype.NonRootID `envconfig:"OPENCODE_RUNTIME_GID" default:"1000" desc:"a number from 1 to 2147483647"`
}

// checkWorkspace returns the workspace's Git config, or nil if it could not be read.
func (a *auditor) checkWorkspace(ctx context.Context) *git.Config {
	var identity identitySettings
	ownerKnown := len(a.Decode(rule.RuntimeIdentity, &identity)) == 0
	owner := safefile.Owner{UID: int(identity.UID), GID: int(identity.GID)}
	if ownerKnown {
		a.checkRuntimeUsers(owner)
	}
	source := resolve(a.Model.Project.WorkingDir)
	if top, ok := checkout(source); ok {
		source = top
	}

	var config *git.Config
	apart := []string{source}
	for _, key := range []string{workspaceKey, configDirKey, dataDirKey} {
		path, r := a.Env.Reveal(key), rule.RuntimeDir
		var problems workspace.Problems
		if key == workspaceKey {
			var read git.Config
			r = rule.Workspace
			read, problems = workspace.Check(ctx, path, owner)
			if !slices.ContainsFunc(problems, hidesGitConfig) {
				config = &read
			}
		} else {
			problems = slices.DeleteFunc(workspace.CheckDirectory(path, owner), func(p workspace.Problem) bool {
				return a.managed[path] && (p.Kind == workspace.Missing || p.Kind == workspace.WrongOwner) // install-systemd's job
			})
		}
		if filepath.IsAbs(path) && exists(path) {
			problems = append(problems, workspace.CheckDedicated(path, apart...)...)
			apart = append(apart, path)
		}
		if filepath.IsAbs(path) && path != "/" && (a.homes.isOrHoldsOne(path) || a.homes.isGlobalOpenCode(path)) {
			a.RefuseKey(r, key, "is a home, or a user's global OpenCode directory", "Use a directory of its own, such as one below /srv.")
		}
		for _, problem := range problems {
			if ownerKnown || problem.Kind != workspace.WrongOwner {
				a.reportDirectory(r, key, problem)
			}
		}
	}
	a.checkMountMatrix()
	return config
}

func hidesGitConfig(p workspace.Problem) bool {
	return !slices.Contains([]workspace.Kind{workspace.WrongOwner, workspace.WrongMode, workspace.BadMarker, workspace.BadRemote}, p.Kind) &&
		!strings.Contains(p.Path, workspace.WorktreeRootName)
}

// reportDirectory names a path by its key, since a value that is no directory has passed no validation.
func (a *auditor) reportDirectory(r *rule.Rule, key string, problem workspace.Problem) {
	switch {
	case problem.Kind == workspace.Unchecked:
		r = rule.Unchecked
	case problem.Kind == workspace.BadGitConfig || problem.Kind == workspace.BadRemote:
		r = rule.WorkspaceGit
	case a.Env.Reveal(key) == "":
		problem.Reason, problem.Fix = "is empty or not set", "Set it to the absolute path of a directory of its own, outside this checkout."
	}
	subject := key
	if below := strings.TrimPrefix(problem.Path, a.Env.Reveal(key)); below != "" {
		subject = printable.Text(strings.TrimPrefix(below, "/")) + " in " + key
	}
	a.Add(r, a.Env.Place(key), subject+" "+problem.Reason, problem.Fix)
}

func (a *auditor) apiService() string {
	if a.SwitchyardAPI() != "" {
		return a.SwitchyardAPI()
	}
	return "api"
}

// checkRuntimeUsers leaves out OpenCode, which starts as root and drops to the runtime user.
func (a *auditor) checkRuntimeUsers(owner safefile.Owner) {
	for _, name := range []string{a.apiService(), verifierService} {
		user, numeric := bindmount.ParseUser(a.Model.Project.Services[name].User)
		if a.hasService(name) && (!numeric || user != owner) && (name == verifierService || a.mountsWorkspace(name)) {
			a.Add(rule.RuntimeIdentity, a.Model.Place(name, "user"), name+" does not run as the runtime user "+owner.String(),
				"Give it `user: \"${OPENCODE_RUNTIME_UID}:${OPENCODE_RUNTIME_GID}\"`.")
		}
	}
}
