// Package agenttest builds the workspaces and the Git server that the agent's tests run against.
package agenttest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"switchgate/internal/agent/workspace"
	"switchgate/internal/system/safefile"
)

// Workspace is a valid workspace with one commit, and one managed worktree on the branch "task".
type Workspace struct {
	workspace.Layout
	Worktree string
}

// NewWorkspace commits a README and files, given by relative path.
func NewWorkspace(t testing.TB, files map[string]string) Workspace {
	t.Helper()
	path := filepath.Join(TempDir(t), "workspace")
	root := filepath.Join(path, workspace.WorktreeRootName)
	w := Workspace{workspace.Layout{Path: path, WorktreeRoot: root, Owner: safefile.Self()}, filepath.Join(root, "task")}
	Write(t, filepath.Join(path, "README"), "a project\n")
	for name, content := range files {
		Write(t, filepath.Join(path, name), content)
	}
	Git(t, path, "init", "--initial-branch=main")
	Must(t, os.Chmod(filepath.Join(path, ".git"), 0o700))
	Git(t, path, "add", "--all")
	Git(t, path, "commit", "--message=Start")
	Write(t, filepath.Join(root, workspace.MarkerName), workspace.MarkerContent)
	Git(t, path, "worktree", "add", "-b", "task", w.Worktree)
	return w
}

// TempDir is t.TempDir, private and with no symlink on the way.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	Must(t, err)
	Must(t, os.Chmod(dir, 0o700))
	return dir
}

// PlainGit prepares Git with none of our restraints, and none of the developer's configuration.
func PlainGit(dir string, args ...string) *exec.Cmd {
	command := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	command.Dir = dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	return command
}

// Git runs PlainGit, which must succeed, and returns its output without the final newline.
func Git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	output, err := PlainGit(dir, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("git %q: %v\n%s", args, err, output)
	}
	return strings.TrimSuffix(string(output), "\n")
}

// Write creates a private file and its directories. A script is made executable.
func Write(t testing.TB, path, content string) {
	t.Helper()
	mode := os.FileMode(0o600)
	if strings.HasPrefix(content, "#!") {
		mode = 0o700
	}
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), mode))
}

// Read returns a file's contents.
func Read(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

// Exists does not follow a final symlink.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Refused fails the test unless err says cause.
func Refused(t testing.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want a refusal that says %q", err, cause)
	}
}
