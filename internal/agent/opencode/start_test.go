package opencode

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/agent/environ"
)

var unmanaged = []string{
	".config/opencode/plugin/a.js", ".config/opencode/plugins/a.js", ".config/opencode/tool/a.ts", ".config/opencode/agents/a/b.md",
	".config/opencode/command/a.md", ".config/opencode/modes/a.md", ".config/opencode/skill/a/SKILL.md", ".config/opencode/opencode.jsonc",
	".config/opencode/config", ".config/opencode/AGENTS.md", ".config/opencode/node_modules/a/index.js",
	".opencode/tools/a.js", ".opencode/opencode.json", ".cache/opencode/bin/rg",
}

func plantedHome(t *testing.T) (Home, environ.Variables) {
	home := Home(agenttest.TempDir(t))
	for _, name := range append([]string{".config/opencode/notes.txt", ".opencode/bin/opencode"}, unmanaged...) {
		agenttest.Write(t, home.path(name), "planted")
	}
	agenttest.Write(t, filepath.Join(home.dataDir(), "auth.json"), mixedAuth)
	return home, environ.Variables{PasswordKey: rand.Text(), "OPEN_PILOT_REPO_PATH": home.path("workspace")}
}

func assertUntouched(t *testing.T, home Home) {
	t.Helper()
	for _, name := range unmanaged {
		if !agenttest.Exists(home.path(name)) {
			t.Errorf("%s is gone", name)
		}
	}
	if agenttest.Read(t, filepath.Join(home.dataDir(), "auth.json")) != mixedAuth {
		t.Error("auth.json changed")
	}
}

func TestStrictStartReplacesWhatIsDiscovered(t *testing.T) {
	home, env := plantedHome(t)
	outside := home.path("outside/kept.md")
	agenttest.Write(t, outside, "kept")
	agenttest.Must(t, os.Symlink(filepath.Dir(outside), filepath.Join(home.configDir(), "skills")))
	config := filepath.Join(home.configDir(), configName)
	agenttest.Must(t, unix.Mkfifo(config, 0o600)) // reading it would hang
	env["OPENCODE_PERMISSION"] = ""

	agenttest.Must(t, home.Start(env, ""))
	for _, name := range append([]string{".config/opencode/skills"}, unmanaged...) {
		if agenttest.Exists(home.path(name)) {
			t.Errorf("%s is still there", name)
		}
	}
	for _, path := range []string{outside, home.path(".config/opencode/notes.txt"), home.path(".opencode/bin/opencode"), filepath.Join(home.configDir(), guardPath)} {
		if !agenttest.Exists(path) {
			t.Errorf("%s is missing", path)
		}
	}
	if got := agenttest.Read(t, config); !strings.Contains(got, `"bash": "deny"`) {
		t.Errorf("the config is %s", got)
	}
	if _, kept := env["OPENCODE_PERMISSION"]; kept || env["OPENCODE_DB"] != ":memory:" || env["OPENCODE_DISABLE_PROJECT_CONFIG"] != "true" || env["HOME"] != string(home) {
		t.Errorf("the environment has %q", env.Names())
	}
}

func TestDevelopmentModeAltersNothing(t *testing.T) {
	home, _ := plantedHome(t)
	env := environ.Variables{modeKey: "development", "OPENCODE_PERMISSION": "{}"}
	agenttest.Must(t, home.Start(env, ""))
	assertUntouched(t, home)
	if env["OPENCODE_PERMISSION"] != "{}" || env["OPENCODE_DB"] != "" {
		t.Errorf("the environment is %v", env)
	}
}

func TestVariablesThatStrictModeRefuses(t *testing.T) {
	secret := rand.Text()
	for pair := range strings.FieldsSeq(`OPENCODE_CONFIG=* OPENCODE_CONFIG_CONTENT=* OPENCODE_CONFIG_DIR=* OPENCODE_PERMISSION=*
		OPENCODE_AUTH_CONTENT=* OPENCODE_TEST_HOME=* OPENCODE_MODELS_URL=* OPENCODE_EXPERIMENTAL=1 OPENCODE_PURE=1 OPENCODE_FUTURE=*
		OPENCODE_CONSOLE_TOKEN=* OPENCODE_DB=* OPENCODE_DISABLE_PROJECT_CONFIG=false OPENCODE_SECURITY_MODE=Strict XDG_CONFIG_HOME=*
		BUN_BE_BUN=1 NODE_OPTIONS=* OPENCODE_SERVER_PASSWORD= OPENCODE_SERVER_PASSWORD=opencode-change-me`) {
		home, env := plantedHome(t)
		name, value, _ := strings.Cut(pair, "=")
		env[name] = strings.ReplaceAll(value, "*", secret)
		err := home.Start(env, "")
		agenttest.Refused(t, err, name)
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%s: the value is shown", name)
		}
		assertUntouched(t, home)
	}
}

func TestHomesThatStrictModeRefuses(t *testing.T) {
	for cause, spoil := range map[string]func(Home) error{
		"unsafe mode": func(h Home) error { return os.Chmod(h.dataDir(), 0o770) },
		"CLAUDE.md is present": func(h Home) error {
			agenttest.Must(t, os.Mkdir(h.path(".claude"), 0o700))
			return os.Symlink("absent", h.path(".claude/CLAUDE.md"))
		},
		"symlink": func(h Home) error {
			agenttest.Must(t, os.Rename(h.path(".cache"), h.path("moved")))
			return os.Symlink("moved", h.path(".cache"))
		},
	} {
		home, env := plantedHome(t)
		agenttest.Must(t, spoil(home))
		agenttest.Refused(t, home.Start(env, ""), cause)
		assertUntouched(t, home)
	}
	home, env := plantedHome(t)
	agenttest.Refused(t, home.Start(env, agenttest.TempDir(t)), "can be written by the agent")
}

func TestManagedConfigCannotWidenPermissions(t *testing.T) {
	merged, err := mergeConfig([]byte(`{"model": "a/b"}`))
	if text := string(merged); err != nil || !strings.Contains(text, `"a/b"`) || strings.Index(text, `"*": "allow"`) > strings.Index(text, `".git": "deny"`) {
		t.Errorf("got %s, %v", merged, err)
	}
	for _, key := range []string{"permission", "agent", "mcp", "plugin", "formatter", "shell"} {
		_, err := mergeConfig([]byte(`{"` + key + `": {}}`))
		agenttest.Refused(t, err, "sets "+key)
	}
}
