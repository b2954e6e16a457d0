package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"switchgate/internal/agent/agenttest"
)

const programName = "switchgate-agent"

// Each run is a process of its own: the entrypoint replaces itself, and the verifier kills its descendants.
func TestMain(m *testing.M) {
	if os.Args[0] == programName {
		main()
		return
	}
	m.Run()
}

func agent(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	agenttest.Must(t, err)
	base := []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + agenttest.TempDir(t), "OPEN_PILOT_REPO_PATH=/nonexistent"}
	return &exec.Cmd{Path: self, Args: append([]string{programName}, args...), Env: append(base, env...)}
}

func TestLinksNoHostCode(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".").Output()
	agenttest.Must(t, err)
	if !strings.Contains(string(output), "switchgate/internal/agent/verifier") {
		t.Fatalf("the list is incomplete: %s", output)
	}
	const allowed = `switchgate/cmd/switchgate-agent switchgate/internal/command switchgate/internal/output/finding switchgate/internal/system/git
		switchgate/internal/output/rule switchgate/internal/output/printable
		switchgate/internal/system/safefile switchgate/internal/agent/workspace github.com/spf13/pflag golang.org/x/sync/errgroup golang.org/x/sys/unix`
	for path := range strings.FieldsSeq(string(output)) {
		if !strings.HasPrefix(path, "switchgate/internal/agent/") && !slices.Contains(strings.Fields(allowed), path) {
			t.Errorf("the agent links %s", path)
		}
	}
}

func TestEntrypointBecomesTheCommand(t *testing.T) {
	dir, secret := agenttest.TempDir(t), rand.Text()
	agenttest.Write(t, filepath.Join(dir, "API_TOKEN"), secret+"\n")
	process := agent(t, []string{"KEPT=yes"}, "entrypoint", "--secrets", dir, "--mount", dir, "--", "sh", "-c", `echo $$ "$API_TOKEN" $KEPT $0; exit 7`, "--help")
	output, _ := process.CombinedOutput()
	if want := fmt.Sprintln(process.Process.Pid, secret, "yes --help"); string(output) != want || process.ProcessState.ExitCode() != 7 {
		t.Errorf("got %q and %v", output, process.ProcessState)
	}
}

func TestExitStatusAndMessage(t *testing.T) {
	open, secret := agenttest.TempDir(t), rand.Text()
	agenttest.Must(t, os.Chmod(open, 0o777))
	for _, c := range []struct {
		env, args string
		status    int
		says      string
	}{
		{"", "--help", 0, "git push --repository"},
		{"", "verifier --help", 0, "--listen"},
		{"", secret, exitUsage, "the command must be"},
		{"", "entrypoint", exitUsage, "needs a command"},
		{"", "entrypoint --opencode=" + secret + " -- true", exitUsage, "flag"},
		{"", "entrypoint --secrets= -- true", exitUsage, "--secrets needs"},
		{"", "git commit --manifest " + secret, exitUsage, "64 hexadecimal"},
		{"", "git push --repository a/b " + secret, exitUsage, "only flags"},
		{"", "entrypoint -- " + secret, exitRefused, "not an executable"},
		{"", "entrypoint --mount " + open + " -- true", exitRefused, "unsafe mode 0777"},
		{"OPEN_PILOT_WORKTREE_ROOT=" + open, "entrypoint -- true", exitRefused, "unsafe mode 0777"},
		{"OPENCODE_RUNTIME_UID=0", "entrypoint --opencode -- true", exitRefused, "non-root OPENCODE_RUNTIME_UID"},
		{"", "git push --repository a/b -C " + open, exitRefused, "not a managed worktree"},
		{"PATH=" + open, "git push --repository a/b", exitNoVerdict, "Install git"},
	} {
		process := agent(t, strings.Fields(c.env), strings.Fields(c.args)...)
		output, _ := process.CombinedOutput()
		if text := string(output); process.ProcessState.ExitCode() != c.status || !strings.Contains(text, c.says) || strings.Contains(text, secret) {
			t.Errorf("%s: %v\n%s", c.args, process.ProcessState, text)
		}
	}
}
