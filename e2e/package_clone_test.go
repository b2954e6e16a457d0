package e2e

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"switchgate/e2e/harness"
	"switchgate/internal/testhost/isolate"
)

// clone is a `git clone` of the working tree as it is now, uncommitted work included.
type clone struct {
	t   *testing.T
	dir string
	// builder is the checkout's owner, whose Go caches are warm. Root must not write to those.
	builder *user.User
}

func newClone(t *testing.T) *clone {
	t.Helper()
	isolate.RequireRoot(t)
	root, err := harness.CheckoutRoot()
	if err != nil {
		t.Fatal(err)
	}
	c := &clone{t: t, dir: "/", builder: ownerOrRoot(t, root)}
	c.dir = c.shell(`mktemp -d`)
	scratch := c.dir
	t.Cleanup(func() { _ = os.RemoveAll(scratch) })
	c.shell(`git init --quiet --bare origin
		git --git-dir=origin --work-tree="$1" add --all
		git --git-dir=origin --work-tree="$1" commit --quiet --message 'The working tree'
		git clone --quiet "file://$PWD/origin" clone`, root)
	c.dir = filepath.Join(scratch, "clone")
	return c
}

func ownerOrRoot(t *testing.T, path string) *user.User {
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	owner, err := user.LookupId(strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Uid)))
	if err != nil {
		return &user.User{Uid: "0", Username: "root"}
	}
	return owner
}

// shell runs a bash script in the clone, on this machine, and returns its standard output.
func (c *clone) shell(script string, args ...string) string {
	c.t.Helper()
	words := []string{"env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL", "-u", "PREFIX", "GIT_CONFIG_GLOBAL=/dev/null",
		"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@localhost", "PATH=" + os.Getenv("PATH"),
		"bash", "-euo", "pipefail", "-c", script, "bash"}
	if c.builder.Uid != "0" {
		words = append([]string{"runuser", "-u", c.builder.Username, "--"}, words...)
	}
	var stderr strings.Builder
	cmd := exec.Command(words[0], append(words[1:], args...)...)
	cmd.Dir, cmd.Stderr = c.dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s%s", script, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func (c *clone) commit() string { return c.shell(`git rev-parse --short HEAD`) }
