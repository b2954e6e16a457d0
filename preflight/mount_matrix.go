package preflight

import (
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/compile"
)

// hostDirectory resolves one of the three keys as a bind source would be. It is empty if the key is.
func (a *auditor) hostDirectory(key string) string {
	if a.Env.Reveal(key) == "" {
		return ""
	}
	return resolve(compile.Absolute(a.Model.Project.WorkingDir, a.Env.Reveal(key)))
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
			case name == openCodeService && a.isEntrypointInput(m):
				if problem := a.entrypointInputProblem(m); problem != "" {
					refuse("takes secrets or settings from "+m.String()+", which "+problem, "Mount a directory of its own there, read-only.")
				}
			default:
				refuse("mounts "+m.String()+", which is not among the directories meant for it", "Remove the mount. It gets .git and "+
					workspace.WorktreeRootName+", and OpenCode also its config and data directories and those that --secrets and --managed name.")
			}
		}
	}
}

func (a *auditor) entrypointInputProblem(m hostMount) string {
	switch {
	case !m.readOnly:
		return "it can write to"
	case m.holds(resolve(a.Model.Project.WorkingDir)), m.holds(resolve(a.Env.Path)):
		return "holds the stack's own files"
	case m.is(a.homes.isOrHoldsOne), m.is(a.homes.isGlobalOpenCode):
		return "is a home, or a user's global OpenCode directory"
	}
	for _, key := range []string{workspaceKey, configDirKey, dataDirKey} {
		if dir := a.hostDirectory(key); dir != "" && overlap(m.resolved, dir) {
			return "overlaps " + key
		}
	}
	return ""
}
