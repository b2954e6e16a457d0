package preflight

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"switchgate/envfile"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
)

var (
	// privateNames may be no part of an agent's path, in a home or outside one.
	privateNames = []string{".ssh", ".aws", ".azure", ".config", ".docker", ".gcloud", ".gnupg", ".kube", ".cargo", ".gem", ".git-credentials", ".netrc", ".password-store"}
	// sharedRoots may not be mounted whole, while their children may.
	sharedRoots = []string{"/opt", "/srv", "/mnt", "/media", "/tmp"}
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (m hostMount) isSecretsDirectory() bool {
	return !m.single && (strings.Contains(m.target, "secrets") || strings.Contains(filepath.Base(m.source), "secrets"))
}

// isPublicData reports whether a mount is one of the few system files that any container may read.
func (m hostMount) isPublicData() bool {
	return m.readOnly && slices.Contains([]string{"/etc/localtime", "/etc/timezone", "/etc/ssl/certs", "/etc/ssl/certs/ca-certificates.crt"}, m.source)
}

func (a *auditor) checkAgentMounts(service string) {
	for _, m := range a.mounts[service] {
		if m.isPublicData() || m.is(reachesEngine) || m.is(a.homes.isOrHoldsOne) || m.is(a.homes.isCredentialStore) {
			continue // fine, or refused for every service
		}
		guard, problem := rule.AgentProject, a.projectProblem(m)
		if m.isSecretsDirectory() {
			guard = rule.AgentSecretsDir
			if problem == "" {
				problem = a.secretsProblem(service, m)
			}
		}
		if problem != "" {
			a.Add(guard, m.place, "agent "+service+" mounts "+m.String()+", which "+problem,
				"Give it a directory of its own for the project, and another, read-only, for its secrets.")
		} else if _, err := os.Lstat(filepath.Join(m.resolved, ".ssh")); errors.Is(err, fs.ErrPermission) {
			a.Add(rule.Unchecked, m.place, "this user cannot look into what agent "+service+" mounts, so it is unchecked", "Run the check with sudo.")
		}
	}
}

// projectProblem says why an agent may not see a path.
func (a *auditor) projectProblem(m hostMount) string {
	stack := resolve(a.Model.Project.WorkingDir)
	home, _ := a.homes.split(m.resolved)
	// Where the stack itself lives is the operator's choice, and says nothing about what is below it.
	own, inStack := strings.CutPrefix(m.resolved, stack+"/")
	switch {
	case m.is(func(path string) bool {
		return strings.Contains(path, ":") || strings.ContainsFunc(path, unicode.IsControl)
	}):
		return "has a colon or a control character in its path"
	case !inStack && (inSystemTree(m.resolved) || within(m.resolved, "/var") || within(m.resolved, "/run") || slices.Contains(sharedRoots, m.resolved)):
		return "is part of the host's system"
	case !inStack && home != "" && home != a.User.Home:
		return "lies in another user's home"
	case slices.ContainsFunc(strings.Split(own, "/"), func(name string) bool { return slices.Contains(privateNames, name) }):
		return "lies in a directory for credentials"
	case a.Env.Exists && m.holds(resolve(a.Env.Path)), slices.ContainsFunc(a.Model.EnvFiles, func(f *envfile.File) bool { return m.holds(f.Path) }):
		return "holds an env file of the stack"
	case !m.readOnly && slices.ContainsFunc(a.Model.Files, m.holds), !m.readOnly && m.holds(stack):
		return "lets it rewrite the stack's Compose files"
	}
	if store := heldCredentials(m.resolved); store != "" {
		return "holds credentials in " + store
	}
	return ""
}

// heldCredentials looks at the top of dir only.
func heldCredentials(dir string) string {
	if i := slices.IndexFunc(credentialStores, func(store string) bool { return exists(filepath.Join(dir, store)) }); i >= 0 {
		return credentialStores[i]
	}
	data, _, err := inputfile.ReadDirect(filepath.Join(dir, ".npmrc"), envfile.MaxBytes)
	if errors.Is(err, inputfile.ErrSymlink) || errors.Is(err, inputfile.ErrTooLarge) {
		return ".npmrc"
	}
	for line := range bytes.Lines(data) {
		key, value, _ := strings.Cut(strings.TrimSpace(string(line)), "=")
		if (strings.Contains(key, "_auth") || strings.Contains(key, "_password")) && value != "" && !strings.Contains(value, "${") {
			return ".npmrc"
		}
	}
	return ""
}

func (a *auditor) secretsProblem(service string, m hostMount) string {
	stack := resolve(a.Model.Project.WorkingDir)
	info, err := os.Stat(m.source)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case !m.readOnly:
		return "holds its secrets and is writable"
	case m.holds(stack):
		return "holds the stack's own directory"
	case slices.ContainsFunc(a.mounts[service], func(other hostMount) bool {
		return !other.single && !other.isSecretsDirectory() && overlap(m.resolved, other.resolved)
	}):
		return "overlaps its project"
	case missing && exists(m.source):
		return "is a broken symlink"
	case missing && filepath.Dir(m.resolved) != stack:
		return "does not exist"
	case missing:
		f := rule.AgentSecretsDir.At(m.place, "the secrets directory of agent "+service+" does not exist, so it gets no secrets", "Create it with mode 0700, owned by the agent's user.")
		f.Severity = finding.Warning
		a.Include(f)
	case err == nil && info.Mode()&0o022 != 0:
		return "other users can write to"
	case err == nil && info.IsDir():
		entries, _ := os.ReadDir(m.source) // an unreadable one is reported as unchecked
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") && !entry.IsDir() {
				a.checkCredentialFile(filepath.Join(m.source, entry.Name()), m.place)
			}
		}
	}
	return ""
}
