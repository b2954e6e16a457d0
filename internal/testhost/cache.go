package testhost

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	cacheVariable = "SWITCHGATE_TESTHOST_DIR"
	defaultCache  = "/var/tmp/switchgate-testhost"
)

type logger func(format string, args ...any)

func cacheSubdirectory(name string) (string, error) {
	root, err := filepath.Abs(cmp.Or(os.Getenv(cacheVariable), defaultCache))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", err
	}
	// Anyone can create a directory in /var/tmp, and root runs what this one holds.
	var info unix.Stat_t
	if err := unix.Lstat(root, &info); err != nil {
		return "", err
	}
	if info.Uid != 0 || info.Mode&0o022 != 0 {
		return "", fmt.Errorf("%s must be a directory that only root can write; remove it, or set %s", root, cacheVariable)
	}
	dir := filepath.Join(root, name)
	return dir, os.MkdirAll(dir, 0o700)
}

// cached returns the directory that build fills for this recipe. It builds at most once,
// however many processes ask, and never returns a half-built one.
func cached(kind, recipe string, build func(dir string) error) (string, error) {
	parent, err := cacheSubdirectory(kind)
	if err != nil {
		return "", err
	}
	lock, err := lockDirectory(parent, unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer lock.Close()

	dir := filepath.Join(parent, fmt.Sprintf("%.8x", sha256.Sum256([]byte(recipe))))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial := filepath.Join(parent, "partial")
	if err := os.RemoveAll(partial); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := os.Mkdir(partial, 0o755); err != nil {
		return "", err
	}
	if err := build(partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

// runTool runs one of the machine's own programs, and puts its output in the error.
func runTool(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd.Args[0], err, strings.TrimSpace(string(output)))
	}
	return nil
}

// runContained is runTool for a program that mounts and forks: none of that outlives this process.
func runContained(name string, args ...string) error {
	cmd := exec.Command("unshare", append([]string{"--pid", "--kill-child", "--mount-proc", name}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	return onSpareThread(func() error { return runTool(cmd) })
}
