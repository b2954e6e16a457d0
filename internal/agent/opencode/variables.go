package opencode

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/git"
)

// PasswordKey holds the password that the server demands.
const PasswordKey = "OPENCODE_SERVER_PASSWORD"

func (h Home) locations() environ.Variables {
	return environ.Variables{
		"XDG_CONFIG_HOME": filepath.Dir(h.configDir()),
		"XDG_DATA_HOME":   filepath.Dir(h.dataDir()),
		"XDG_CACHE_HOME":  filepath.Dir(h.cacheDir()),
		"XDG_STATE_HOME":  filepath.Dir(h.stateDir()),
	}
}

func (h Home) strictVariables() environ.Variables {
	return environ.Variables{
		"OPENCODE_CONFIG_DIR":                 h.configDir(),
		"OPENCODE_DB":                         ":memory:",
		"OPENCODE_DISABLE_PROJECT_CONFIG":     "true",
		"OPENCODE_DISABLE_CLAUDE_CODE":        "true",
		"OPENCODE_DISABLE_CLAUDE_CODE_PROMPT": "true",
		"OPENCODE_DISABLE_CLAUDE_CODE_SKILLS": "true",
		"OPENCODE_DISABLE_EXTERNAL_SKILLS":    "true",
		"OPENCODE_DISABLE_AUTOUPDATE":         "true",
		"OPENCODE_DISABLE_MODELS_FETCH":       "true",
		"OPENCODE_DISABLE_LSP_DOWNLOAD":       "true",
	}
}

// Required returns the variables that have one right value in strict mode.
func (h Home) Required() environ.Variables {
	variables := h.strictVariables()
	maps.Copy(variables, h.locations())
	variables["HOME"] = string(h)
	return variables
}

// runtimeVariables restrain what OpenCode is built on.
func runtimeVariables() environ.Variables {
	return environ.Variables{
		"npm_config_offline":                "true",       // else each start installs a package into the config directory
		"BUN_PTY_LIB":                       "/dev/null",  // the terminal endpoints ask no permission, but need this library
		"BUN_RUNTIME_TRANSPILER_CACHE_PATH": "0",          // a cached translation is code
		"SHELL":                             "/bin/false", // should the guard ever miss a spawn
	}
}

// IsOverride reports whether strict startup refuses any value for the variable. Each release of OpenCode
// adds variables, so all are refused but those that are known to be harmless or that have one right value.
func IsOverride(name string) bool {
	setting, isOpenCode := strings.CutPrefix(name, "OPENCODE_")
	if !isOpenCode {
		return slices.Contains(strings.Fields("NODE_OPTIONS NODE_PATH BUN_OPTIONS BUN_BE_BUN"), name) || strings.HasPrefix(name, "BUN_INSPECT")
	}
	const harmless = `SECURITY_MODE SERVER_PASSWORD SERVER_USERNAME API_KEY RUNTIME_UID RUNTIME_GID WORKSPACE DATA_DIR VERSION
		LOG_LEVEL PRINT_LOGS DISABLE_DEFAULT_PLUGINS DISABLE_EMBEDDED_WEB_UI`
	_, fixed := DefaultHome.strictVariables()[name]
	return !fixed && !slices.Contains(strings.Fields(harmless), setting)
}

// IsKnownOverride reports whether a variable is one of the overrides that hand OpenCode
// configuration, permissions or credentials. No other program has a use for these names.
func IsKnownOverride(name string) bool {
	const known = `CONFIG CONFIG_CONTENT TUI_CONFIG PERMISSION AUTH_CONTENT CONSOLE_TOKEN MODELS_URL MODELS_PATH PLUGIN_META_FILE
		TEST_HOME TEST_MANAGED_CONFIG_DIR`
	setting, isOpenCode := strings.CutPrefix(name, "OPENCODE_")
	return isOpenCode && slices.Contains(strings.Fields(known), setting)
}

// IsDefaultPassword reports whether password is one that Switchyard's examples ship.
func IsDefaultPassword(password string) bool {
	return password == "opencode-change-me" || password == "switchyard-local-opencode-password"
}

func (h Home) restrict(env environ.Variables) error {
	refusals := []error{require(env, h.strictVariables())}
	for _, name := range env.Names() {
		if !IsOverride(name) {
			continue
		}
		if env[name] != "" {
			refusals = append(refusals, rule.OpenCodeVariable.Refuse(printable.Text(name)+" could override strict mode", "Unset it."))
		}
		delete(env, name)
	}
	if password := strings.TrimSpace(env[PasswordKey]); password == "" || IsDefaultPassword(password) {
		refusals = append(refusals, rule.OpenCodePassword.Refuse(PasswordKey+" is empty or a default, so anyone could use the server",
			"Write the output of `openssl rand -hex 32` to a file of that name in the --secrets directory."))
	}
	maps.Copy(env, runtimeVariables())
	return errors.Join(refusals...)
}

// require sets the wanted variables, and refuses any that says otherwise rather than overrule it silently.
func require(env, wanted environ.Variables) error {
	var refusals []error
	for _, name := range wanted.Names() {
		if value := env[name]; value != "" && value != wanted[name] {
			refusals = append(refusals, rule.OpenCodeVariable.Refuse(fmt.Sprintf("%s is not %s", name, wanted[name]), "Unset it, or set it to that."))
		}
		env[name] = wanted[name]
	}
	return errors.Join(refusals...)
}

// gitVariables restrain the Git that OpenCode runs in a worktree. The agent can write there, so without
// GIT_COMMON_DIR it could point the .git file at a config of its own making.
func gitVariables(layout workspace.Layout) environ.Variables {
	variables := environ.Parse(git.Restraints())
	if common := filepath.Join(layout.Path, ".git"); isDirectory(common) {
		variables["GIT_COMMON_DIR"] = common
	}
	return variables
}

func isDirectory(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}
