package preflight

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/opencode"
	"switchgate/internal/agent/secrets"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/pipeline/load/inputfile"
	"switchgate/internal/secret"
)

// statedValues must be written in the env file, so that production rests on no default.
var statedValues = environ.Variables{
	"OPENCODE_SECURITY_MODE":              "strict",
	"OPENCODE_DISABLE_PROJECT_CONFIG":     "true",
	"OPENCODE_DISABLE_CLAUDE_CODE_PROMPT": "true",
	"OPENCODE_DB":                         ":memory:",
	"OPEN_PILOT_REPO_PATH":                workspace.ContainerPath,
	"OPEN_PILOT_WORKTREE_ROOT":            workspace.ContainerPath + "/" + workspace.WorktreeRootName,
}

func (a *auditor) checkStrictMode() {
	for key, want := range statedValues {
		if value := a.Env.Reveal(key); value != want && strings.EqualFold(value, want) && (want == "strict" || want == "true") {
			f := rule.OpenCodeStrict.At(a.Env.Place(key), key+" is not in lower case, which strict startup insists on", "Set "+key+"="+want+".")
			f.Severity = finding.Warning
			a.Include(f)
		} else {
			a.RequireExactly(rule.OpenCodeStrict, key, want, "and stated in the env file")
		}
		a.CheckOverrides(rule.OpenCodeStrict, key)
	}
	refuseOverride := func(place rule.Place) {
		a.Add(rule.OpenCodeStrict, place, place.Key+" overrides what strict mode manages", "Remove it.")
	}
	// Outside OpenCode's container, other OPENCODE_ keys name its image, its address and the like.
	for _, s := range a.settings() {
		if s.value != "" && opencode.IsKnownOverride(s.key) {
			refuseOverride(s.place)
		}
	}
	required := opencode.DefaultHome.Required()
	for _, v := range a.variables[openCodeService] {
		switch value, want := v.Value.Reveal(), required[v.Key]; {
		case value == "", statedValues[v.Key] != "", opencode.IsKnownOverride(v.Key):
		case opencode.IsOverride(v.Key):
			a.Add(rule.OpenCodeStrict, v.Place, openCodeService+" gets "+v.Place.Key+", which strict startup refuses", "Keep it out of this service's environment.")
		case want != "" && value != want:
			a.Add(rule.OpenCodeStrict, v.Place, v.Key+" of "+openCodeService+" must be "+want, "Set it to that under the service's environment.")
		}
	}
}

// checkServerPassword follows the entrypoint, where a secret file wins over the environment.
func (a *auditor) checkServerPassword() {
	const key = opencode.PasswordKey
	files, place, complete := a.exportedSecrets()
	if password, inFile := files[key]; inFile {
		a.judgePasswordFile(strings.TrimSpace(password), place.WithKey(key))
		return
	}
	switch {
	case a.Env.Reveal(key) != "":
	case slices.ContainsFunc(a.variables[openCodeService], func(v compose.Variable) bool { return v.Key == key && v.Value.Reveal() != "" }):
	case !complete:
		a.Add(rule.Unchecked, place, "this user cannot read the secret files of "+openCodeService+", so "+key+" is unchecked", "Run the check with sudo.")
	default:
		a.RefuseKey(rule.SecretRequired, key, "is empty or not set, which leaves the OpenCode server open",
			"Put the output of `openssl rand -hex 32` in the env file, or in a file of that name in the entrypoint's --secrets directory.")
	}
}

func (a *auditor) judgePasswordFile(password string, place rule.Place) {
	const subject, fix = opencode.PasswordKey + " in its secret file", "Write the output of `openssl rand -hex 32` to the file."
	switch sent := a.Env.Reveal(opencode.PasswordKey); {
	case password == "":
		a.Add(rule.SecretRequired, place, subject+" is empty, so strict startup refuses to start", fix)
	case opencode.IsDefaultPassword(password), secret.IsPlaceholder(password):
		a.Add(rule.SecretPlaceholder, place, subject+" is a placeholder, not a secret", fix)
	case secret.IsWeak(password):
		a.Add(rule.SecretWeak, place, subject+" is short or easy to guess", fix)
	case sent != "" && sent != password:
		f := rule.OpenCodeStrict.At(place, subject+" differs from the env file's, so OpenCode refuses whoever sends that one", "Put the same password in both.")
		f.Severity = finding.Warning
		a.Include(f)
	}
}

// exportedSecrets returns what the entrypoint would export to OpenCode, the line that mounts it,
// and whether this user could read it all.
func (a *auditor) exportedSecrets() (variables environ.Variables, place rule.Place, complete bool) {
	dir, complete := a.secretsDirectory(), true
	contents := map[string]string{}
	read := func(name, source string) {
		data, _, err := inputfile.ReadDirect(source, secrets.MaxFileBytes)
		complete = complete && !errors.Is(err, fs.ErrPermission)
		if err == nil {
			contents[name] = string(data)
		}
	}
	for _, m := range a.mounts[openCodeService] {
		switch {
		case path.Dir(m.target) == dir:
			place = m.place
			read(path.Base(m.target), m.resolved)
		case m.target == dir:
			place = m.place
			entries, err := os.ReadDir(m.source)
			complete = complete && !errors.Is(err, fs.ErrPermission)
			for _, entry := range entries {
				read(entry.Name(), filepath.Join(m.source, entry.Name()))
			}
		}
	}
	variables, _, err := secrets.Parse(dir, contents)
	if a.entrypointDirectory("--secrets") != "" { // another entrypoint has refusals of its own
		for _, f := range finding.Of(err) {
			a.Add(rule.OpenCodeStrict, place, f.Message, f.Fix)
		}
	}
	return variables, place, complete
}

// secretsDirectory assumes the usual place where the entrypoint is the image's, whose flags are unknown here.
func (a *auditor) secretsDirectory() string {
	dir := a.entrypointDirectory("--secrets")
	if dir == "" && a.Model.Project.Services[openCodeService].Entrypoint == nil {
		return "/run/secrets"
	}
	return dir
}

// entrypointDirectory returns the directory that a flag of OpenCode's entrypoint names, or nothing.
func (a *auditor) entrypointDirectory(flag string) string {
	service := a.Model.Project.Services[openCodeService]
	arguments := slices.Concat(service.Entrypoint, service.Command)
	for i, argument := range arguments {
		if dir, joined := strings.CutPrefix(argument, flag+"="); joined {
			return path.Clean(dir)
		} else if argument == flag && i+1 < len(arguments) {
			return path.Clean(arguments[i+1])
		}
	}
	return ""
}

// isEntrypointInput reports whether a mount supplies OpenCode's secrets or managed settings.
func (a *auditor) isEntrypointInput(m hostMount) bool {
	return slices.ContainsFunc([]string{a.secretsDirectory(), a.entrypointDirectory("--managed")}, func(dir string) bool {
		return dir != "" && within(m.target, dir)
	})
}

// isGlobalOpenCode reports whether a path is, holds or lies in a user's own OpenCode directories.
func (h homes) isGlobalOpenCode(path string) bool {
	_, rest := h.split(path)
	return rest != "" && (overlap(rest, ".config/opencode") || overlap(rest, ".local/share/opencode"))
}
