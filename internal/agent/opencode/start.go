// Package opencode prepares OpenCode's environment and home directory for a strict start.
package opencode

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

// Home is the directory below which OpenCode discovers everything.
type Home string

// DefaultHome is the home of the OpenCode container.
const DefaultHome Home = "/home/opencode"

const modeKey = "OPENCODE_SECURITY_MODE"

func (h Home) path(relative string) string { return filepath.Join(string(h), relative) }
func (h Home) configDir() string           { return h.path(".config/opencode") }
func (h Home) dataDir() string             { return h.path(".local/share/opencode") }
func (h Home) cacheDir() string            { return h.path(".cache/opencode") }
func (h Home) stateDir() string            { return h.path(".local/state/opencode") }

// Volumes lists where a named volume for the cache or the state may be mounted.
func (h Home) Volumes() []string {
	return []string{filepath.Dir(h.cacheDir()), h.cacheDir(), filepath.Dir(h.stateDir()), h.stateDir()}
}

// Start checks the home and completes env. In strict mode it then replaces all that OpenCode would
// discover with what managedDir, which may be "", holds. No file changes until every check has passed.
func (h Home) Start(env environ.Variables, managedDir string) error {
	mode := cmp.Or(env[modeKey], "strict")
	if mode != "strict" && mode != "development" {
		return rule.OpenCodeVariable.Refuse(modeKey+" is neither strict nor development", "Set it to strict, in lower case.")
	}
	checked := errors.Join(require(env, h.locations()), h.checkDirectories())
	env["HOME"] = string(h) // Docker sets it to / or /root by itself
	if mode == "development" {
		return checked
	}
	if err := errors.Join(checked, h.restrict(env), h.checkForeignConfig()); err != nil {
		return err
	}
	managed, err := readManaged(managedDir)
	if err != nil {
		return err
	}
	if err := sanitizeAuthFile(h.dataDir()); err != nil {
		return err
	}
	if err := h.purge(); err != nil {
		return err
	}
	maps.Copy(env, gitVariables(workspace.LayoutFrom(env.Lookup)))
	return managed.install(h.configDir())
}

func (h Home) checkDirectories() error {
	self := safefile.Self()
	required := slices.Concat(workspace.CheckDirectory(h.configDir(), self), workspace.CheckDirectory(h.dataDir(), self))
	optional := slices.Concat(workspace.CheckDirectory(h.cacheDir(), self), workspace.CheckDirectory(h.stateDir(), self))
	optional = slices.DeleteFunc(optional, func(p workspace.Problem) bool { return p.Kind == workspace.Missing })
	return append(required, optional...).Err()
}

// checkForeignConfig refuses what OpenCode would read from places that are not ours to empty.
func (h Home) checkForeignConfig() error {
	var refusals []error
	for _, path := range []string{h.path(".claude/CLAUDE.md"), "/etc/opencode"} {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			refusals = append(refusals, rule.OpenCodeForeignConfig.Refuse(path+" is present, and is not managed",
				"Remove it from the image or the mounts. Settings of your own go in the --managed directory."))
		}
	}
	return errors.Join(refusals...)
}
