package git_test

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"switchgate/internal/agent/agenttest"
	"switchgate/internal/system/git"
)

func TestListingRunsNothingThatTheRepositoryNames(t *testing.T) {
	w := agenttest.NewWorkspace(t, map[string]string{".gitignore": ".env\n:odd\n", "sub/new\nline": ""})
	hook := filepath.Join(agenttest.TempDir(t), "hook")
	agenttest.Write(t, hook, "#!/bin/sh\ntouch $0.ran\n")
	agenttest.Git(t, w.Path, "config", "core.fsmonitor", hook)
	t.Setenv("GIT_DIR", "/nonexistent")

	runner := git.Runner{Dir: w.Path}
	tracked, err := runner.Tracked(t.Context())
	if err != nil || !slices.Equal(tracked, []string{".gitignore", "README", "sub/new\nline"}) {
		t.Errorf("tracked: %q, %v", tracked, err)
	}
	ignored, err := runner.Ignored(t.Context(), ".env", "--help", ":odd", "README", "sub/.env")
	if err != nil || !slices.Equal(ignored, []string{".env", ":odd", "sub/.env"}) {
		t.Errorf("ignored: %q, %v", ignored, err)
	}
	if ignored, err := runner.Ignored(t.Context(), "README"); err != nil || ignored != nil {
		t.Errorf("with nothing ignored: %q, %v", ignored, err)
	}
	if agenttest.Exists(hook + ".ran") {
		t.Error("the repository's program ran")
	}
	agenttest.Git(t, w.Path, "ls-files")
	if !agenttest.Exists(hook + ".ran") {
		t.Error("plain Git should run it")
	}
}

func TestListingOutsideARepository(t *testing.T) {
	dir := agenttest.TempDir(t)
	runner := git.Runner{Dir: dir, Env: []string{"GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}}
	if _, err := runner.Tracked(t.Context()); !errors.Is(err, git.ErrNotRepository) {
		t.Errorf("got %v", err)
	}
}

func TestForbiddenKeys(t *testing.T) {
	const harmless = "[core]\nbare = false\nautocrlf = input\n[user]\nname = a\n[remote \"origin\"]\nurl = /a\nfetch = +a:b\n[branch \"a.b\"]\nremote = origin\n"
	secret := rand.Text()
	for key := range strings.FieldsSeq(`credential.helper url.*.insteadof include.path includeif.*.path protocol.allow gpg.program
		filter.*.clean core.sshcommand core.askpass core.hookspath core.fsmonitor core.gitproxy core.worktree core.attributesfile
		core.pager core.editor core.alternaterefscommand core.bare http.extraheader http.*.sslverify http.*.followredirects
		http.sslcipherlist remote.*.pushurl remote.*.vcs remote.*.promisor remote.*.mirror diff.external diff.*.textconv
		interactive.difffilter merge.*.driver submodule.*.update alias.st pager.status hook.*.command trailer.*.cmd
		extensions.worktreeconfig branch.*.mergeoptions remote.*.url future.key`) {
		dot := strings.LastIndexByte(key, '.')
		header := strings.Replace(strings.ToUpper(key[:dot]), ".*", ` "https://`+secret+`@example.com/"`, 1)
		config, err := git.ParseConfig(t.Context(), []byte(harmless+"["+header+"] "+key[dot+1:]+" = "+secret+"\n"))
		if got := config.ForbiddenKeys(); err != nil || !slices.Equal(got, []string{key}) {
			t.Errorf("%s: got %q, %v", key, got, err)
		}
	}
	if _, err := git.ParseConfig(t.Context(), []byte("["+secret)); err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("for a broken file: %v", err)
	}
}
