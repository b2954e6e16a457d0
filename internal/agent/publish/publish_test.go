package publish

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/snapshot"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/system/git"
)

func open(t *testing.T, w agenttest.Workspace) *workspace.Worktree {
	t.Helper()
	worktree, err := w.OpenWorktree(t.Context(), w.Worktree)
	agenttest.Must(t, err)
	t.Cleanup(func() { worktree.Dir.Close() })
	return worktree
}

func manifestOf(t *testing.T, w agenttest.Workspace) snapshot.Manifest {
	t.Helper()
	manifest, err := snapshot.Hash(t.Context(), open(t, w).Dir, snapshot.DefaultLimits)
	agenttest.Must(t, err)
	return manifest
}

// plantHooks returns the file that a hook creates when it runs.
func plantHooks(t *testing.T, w agenttest.Workspace) string {
	ran := filepath.Join(agenttest.TempDir(t), "ran")
	for _, name := range []string{"pre-commit", "post-commit", "reference-transaction", "post-index-change", "pre-push"} {
		agenttest.Write(t, filepath.Join(w.Path, ".git/hooks", name), "#!/bin/sh\ntouch "+ran+"\n")
	}
	return ran
}

func TestCommitHoldsExactlyTheVerifiedBytes(t *testing.T) {
	w := agenttest.NewWorkspace(t, map[string]string{"deleted": "a", "kept.log": "old"})
	t.Chdir(w.Worktree)
	start := agenttest.Git(t, ".", "rev-parse", "HEAD")
	agenttest.Git(t, ".", "update-index", "--add", "--cacheinfo", "160000,"+start+",submodule")
	agenttest.Git(t, ".", "commit", "--message=Add a submodule")
	agenttest.Write(t, "staged", "never verified")
	agenttest.Git(t, ".", "add", "staged")
	for _, err := range []error{os.Remove("staged"), os.Remove("deleted"), os.Mkdir("submodule", 0o700)} {
		agenttest.Must(t, err)
	}
	want := map[string]string{
		".gitignore": "*.log", ".gitattributes": "crlf text", "crlf": "a\r\nb", "kept.log": "new", "run": "#!", "deleted/-\"odd\\\n\xff name\r": "a",
	}
	for name, content := range want {
		agenttest.Write(t, name, content)
	}
	agenttest.Write(t, "ignored.log", "a")
	agenttest.Git(t, ".", "config", "commit.gpgSign", "true")
	ran, manifest := plantHooks(t, w), manifestOf(t, w)

	commit, err := Commit(t.Context(), open(t, w), manifest, "Change", environ.Variables{"GIT_AUTHOR_NAME": "bot"})
	agenttest.Must(t, err)
	if again, err := Commit(t.Context(), open(t, w), manifest, "Change", nil); again != commit || agenttest.Exists(ran) {
		t.Errorf("a second run made %s (%v), or a hook ran", again, err)
	}
	for name, content := range want {
		if got := agenttest.Git(t, ".", "cat-file", "blob", "task:"+name); got != content {
			t.Errorf("%q holds %q", name, got)
		}
	}
	const tree = "100644 .gitattributes\n100644 .gitignore\n100644 README\n100644 crlf\n040000 deleted\n100644 kept.log\n100755 run\n160000 submodule"
	if got := agenttest.Git(t, ".", "ls-tree", "--format=%(objectmode) %(path)", commit); got != tree {
		t.Errorf("the tree is\n%s", got)
	}
	if got := agenttest.Git(t, ".", "log", "-1", "--format=%an %B"); got != fmt.Sprintf("bot Change\n\nVerified-Manifest: %s\n", manifest) {
		t.Errorf("the commit is %q", got)
	}
	agenttest.Git(t, ".", "diff", "--cached", "--exit-code")
	agenttest.Git(t, ".", "commit", "--allow-empty", "--no-gpg-sign", "--message=Plain")
	if !agenttest.Exists(ran) {
		t.Error("plain Git should run the hooks")
	}
}

func TestAnyChangeBlocksTheCommit(t *testing.T) {
	for name, change := range map[string]func() error{
		"edit":   func() error { return os.WriteFile("new", []byte("b"), 0o600) },
		"add":    func() error { return os.WriteFile("other", nil, 0o600) },
		"rename": func() error { return os.Rename("new", "other") },
		"remove": func() error { return os.Remove("README") },
		"chmod":  func() error { return os.Chmod("new", 0o700) },
	} {
		w := agenttest.NewWorkspace(t, nil)
		t.Chdir(w.Worktree)
		agenttest.Write(t, "new", "a")
		manifest := manifestOf(t, w)
		agenttest.Must(t, change())
		_, err := Commit(t.Context(), open(t, w), manifest, "Change", nil)
		agenttest.Refused(t, err, "not what was verified")
		if count := agenttest.Git(t, ".", "rev-list", "--count", "HEAD"); count != "1" {
			t.Errorf("%s: there are %s commits", name, count)
		}
	}
}

func newForge(t *testing.T) (forge *agenttest.Forge, caFile string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	agenttest.Must(t, err)
	forge, caFile = agenttest.NewForge(t, listener), filepath.Join(agenttest.TempDir(t), "ca.pem")
	agenttest.Write(t, caFile, forge.Certificate)
	return forge, caFile
}

func TestPush(t *testing.T) {
	forge, caFile := newForge(t)
	other, _ := newForge(t)
	w := agenttest.NewWorkspace(t, nil)
	ran, wrongToken := plantHooks(t, w), rand.Text()
	good := forge.URL + "/team/project.git"
	push := func(origin string, repository git.Repository, caFile string, pairs ...string) error {
		agenttest.Git(t, w.Path, "config", "remote.origin.url", origin)
		env := environ.Parse(append([]string{"OPEN_PILOT_GIT_PUSH_MODE=allow", "GITEA_BASE_URL=" + forge.URL, "GITEA_TOKEN=" + forge.Token}, pairs...))
		_, err := Push(t.Context(), open(t, w), Destination{repository, caFile}, env)
		return err
	}
	t.Setenv("GIT_SSL_NO_VERIFY", "1")

	agenttest.Refused(t, push(good, "team/project", caFile, "OPEN_PILOT_GIT_PUSH_MODE="), "switched off")
	agenttest.Refused(t, push(good, "team/project", caFile, "GITEA_BASE_URL="), "GITEA_BASE_URL is empty")
	agenttest.Refused(t, push(good, "team/other", caFile), "is team/project, not team/other")
	agenttest.Refused(t, push(other.URL+"/team/project.git", "team/project", caFile), "not on the configured host")
	agenttest.Refused(t, push(other.Bare, "team/project", caFile, "GITEA_TOKEN=", "OPEN_PILOT_ALLOW_LOCAL_GIT_REMOTE=true"), "not an https:// URL")
	agenttest.Refused(t, push(strings.Replace(good, "https", "http", 1), "team/project", caFile), "not an https:// URL")
	agenttest.Refused(t, push(good, "team/project", ""), "certificate")
	if requests := forge.Requests.Load() + other.Requests.Load(); requests != 0 {
		t.Errorf("refused pushes made %d requests", requests)
	}
	agenttest.Refused(t, push(forge.URL+"/moved/project.git", "moved/project", caFile), "302")
	agenttest.Refused(t, push(good, "team/project", caFile, "GITEA_TOKEN="+wrongToken), "remote: *** is no good")

	agenttest.Must(t, push(good, "team/project", caFile))
	pushed := "task " + agenttest.Git(t, w.Worktree, "rev-parse", "HEAD")
	if got := forge.Branches(t); got != pushed || agenttest.Exists(ran) {
		t.Errorf("the server has %q, or a hook ran", got)
	}
	agenttest.Git(t, w.Worktree, "commit", "--amend", "--message=Rewritten")
	agenttest.Refused(t, push(good, "team/project", caFile), "rejected")
	if forge.Branches(t) != pushed {
		t.Error("history was overwritten")
	}

	plain := agenttest.PlainGit(w.Worktree, "-c", "http.sslCAInfo="+caFile, "push", strings.Replace(forge.URL, "//", "//a:"+forge.Token+"@", 1)+"/moved/project.git", "HEAD:refs/heads/plain")
	if output, err := plain.CombinedOutput(); err != nil {
		t.Errorf("plain Git should follow the redirect: %s", output)
	}
}

func TestARemoteNamedLikeTheOriginURLIsRefused(t *testing.T) {
	const url = "https://127.0.0.1:1/team/project.git"
	w, elsewhere := agenttest.NewWorkspace(t, nil), agenttest.TempDir(t)
	agenttest.Git(t, elsewhere, "init", "--bare")
	agenttest.Git(t, w.Path, "config", "remote."+url+".url", elsewhere)
	agenttest.Git(t, w.Worktree, "push", url, "task") // plain Git goes elsewhere
	_, err := w.OpenWorktree(t.Context(), w.Worktree)
	agenttest.Refused(t, err, "remote.*.url")
}
