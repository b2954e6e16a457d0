package testhost

import (
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const scratchPrefix = "switchgate-test-"

//go:embed janitor.sh
var janitorScript string

// scratch is the part of a host that the kernel does not clean up: a directory and cgroups.
// A janitor process removes them when this one ends. If both are killed, the lock on the
// directory is free, and the next host to start removes them.
type scratch struct {
	dir      string
	cgroups  []string
	lock     *os.File
	janitor  *exec.Cmd
	lifeline io.Closer // the janitor's standard input
	problems strings.Builder
}

func newScratch() (*scratch, error) {
	hosts, err := cacheSubdirectory("hosts")
	if err != nil {
		return nil, err
	}
	// Without this lock, another process could reap the new directory before it is claimed.
	hostsLock, err := lockDirectory(hosts, unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer hostsLock.Close()
	if err := reapAbandoned(hosts); err != nil {
		return nil, err
	}
	dir := filepath.Join(hosts, scratchPrefix+strings.ToLower(rand.Text()[:12]))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	return claimScratch(dir)
}

func reapAbandoned(hosts string) error {
	entries, err := os.ReadDir(hosts)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		abandoned, err := claimScratch(filepath.Join(hosts, entry.Name()))
		if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, fs.ErrNotExist) {
			continue // in use, or just removed by its owner
		}
		if err == nil {
			err = abandoned.remove()
		}
		if err != nil {
			return fmt.Errorf("remove the abandoned host %s: %w", entry.Name(), err)
		}
	}
	return nil
}

func claimScratch(dir string) (*scratch, error) {
	lock, err := lockDirectory(dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil, err
	}
	s := &scratch{dir: dir, cgroups: cgroupsNamed(filepath.Base(dir)), lock: lock}
	s.janitor = s.janitorFor(dir)
	s.janitor.Stderr = &s.problems
	s.janitor.ExtraFiles = []*os.File{lock} // the claim lasts until the janitor is done
	s.lifeline, err = s.janitor.StdinPipe()
	if err == nil {
		err = s.janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return s, nil
}

func (s *scratch) name() string { return filepath.Base(s.dir) }

func (s *scratch) remove() error {
	defer s.lock.Close()
	if err := errors.Join(s.lifeline.Close(), s.janitor.Wait()); err != nil {
		return fmt.Errorf("%w: %s", err, &s.problems)
	}
	return nil
}

func (s *scratch) removeCgroups() error { return runTool(s.janitorFor("")) }

func (s *scratch) janitorFor(dir string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", janitorScript, "janitor.sh", dir}, s.cgroups...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	return cmd
}

// cgroupsNamed gives nspawn a cgroup of its own in each hierarchy that systemd tracks.
func cgroupsNamed(name string) []string {
	var cgroups []string
	for _, root := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified", "/sys/fs/cgroup/systemd"} {
		if _, err := os.Stat(filepath.Join(root, "cgroup.procs")); err == nil {
			cgroups = append(cgroups, filepath.Join(root, name))
		}
	}
	return cgroups
}

func lockDirectory(dir string, how int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := withDescriptor(file, func(fd int) error { return unix.Flock(fd, how) }); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), file.Close())
	}
	return file, nil
}
