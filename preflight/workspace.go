package preflight

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/envfile"
	"switchgate/internal/bindmount"
	"switchgate/internal/git"
	"switchgate/internal/rule"
	"switchgate/internal/safefile"
	"switchgate/internal/workspace"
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
	UID nonRootID `envconfig:"OPENCODE_RUNTIME_UID" default:"1000" desc:"a number from 1 to 2147483647"`
	GID nonRootID `envconfig:"OPENCODE_RUNTIME_GID" default:"1000" desc:"a number from 1 to 2147483647"`
}

// checkWorkspace returns the workspace's Git config, or nil if it could not be read.
func (a *auditor) checkWorkspace(ctx context.Context) *git.Config {
	var identity identitySettings
	ownerKnown := len(a.decode(rule.RuntimeIdentity, &identity)) == 0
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
			if read, problems = workspace.Check(ctx, path, owner); !slices.ContainsFunc(problems, hidesGitConfig) {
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
		if _, rest := a.homes.split(path); a.homes.isOrHoldsOne(path) && path != "/" || rest == ".config/opencode" || rest == ".local/share/opencode" {
			a.refuseKey(r, key, "is a home, or a user's global OpenCode directory", "Use a directory of its own, such as one below /srv.")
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
		subject = git.Printable(strings.TrimPrefix(below, "/")) + " in " + key
	}
	a.Add(r, a.Env.Place(key), subject+" "+problem.Reason, problem.Fix)
}

func (d *Deployment) apiService() string {
	if d.gate.api != "" {
		return d.gate.api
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

// hostDirectory resolves one of the three keys as a bind source would be. It is empty if the key is.
func (a *auditor) hostDirectory(key string) string {
	if a.Env.Reveal(key) == "" {
		return ""
	}
	return resolve(absolute(a.Model.Project.WorkingDir, a.Env.Reveal(key)))
}

func (a *auditor) mountsWorkspace(service string) bool {
	root := a.hostDirectory(workspaceKey)
	return root != "" && slices.ContainsFunc(a.mounts[service], func(m hostMount) bool { return overlap(m.resolved, root) })
}

func (a *auditor) checkMountMatrix() {
	root := a.hostDirectory(workspaceKey)
	if root == "" {
		return
	}
	gitDir, worktrees := filepath.Join(root, ".git"), filepath.Join(root, workspace.WorktreeRootName)
	for name, service := range a.Model.Services() {
		confined := name == openCodeService || name == verifierService
		if len(service.VolumesFrom) > 0 && (confined || slices.ContainsFunc(service.VolumesFrom, func(from string) bool {
			other, _, _ := strings.Cut(from, ":")
			return a.mountsWorkspace(other)
		})) {
			a.Add(rule.MountMatrix, a.Model.Place(name, "volumes_from"), name+" takes another container's mounts", "Remove volumes_from.")
		}
		for _, m := range a.mounts[name] {
			refuse := func(predicate, fix string) { a.Add(rule.MountMatrix, m.place, name+" "+predicate, fix) }
			switch {
			case name == a.apiService(), m.isPublicData(), !confined && !overlap(m.resolved, root):
			case m.holds(root):
				refuse("mounts the whole workspace, which only the API may", "Remove the mount. OpenCode and the verifier get .git and "+workspace.WorktreeRootName+".")
			case !confined:
				refuse("mounts a part of the workspace", "Remove the mount.")
			case within(m.resolved, gitDir), within(m.resolved, worktrees) && name == verifierService:
				if !m.readOnly {
					refuse("can write to a part of the workspace that it may only read", "Make the mount read-only.")
				}
			case within(m.resolved, worktrees), m.single && !within(m.resolved, root):
			case name == openCodeService && (m.resolved == a.hostDirectory(configDirKey) || m.resolved == a.hostDirectory(dataDirKey)):
			default:
				refuse("mounts "+m.String()+", which is not among the directories meant for it",
					"Remove the mount. It gets .git and "+workspace.WorktreeRootName+", and OpenCode also its config and data directories.")
			}
		}
	}
}
