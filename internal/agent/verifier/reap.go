package verifier

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const killBudget = 2 * time.Second

var errSurvivors = errors.New("a process of the request could not be killed")

// adoptOrphans makes every orphaned descendant our child, whatever group or session it has moved to.
// Commands run as our user, so it also closes our memory and environment to them.
func adoptOrphans() error {
	return errors.Join(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// killDescendants kills our children, then the orphans that this leaves us, until the kernel says that
// we have no child. Nothing else may start or wait for a process meanwhile.
func killDescendants() error {
	for deadline := time.Now().Add(killBudget); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if !isChild(unix.P_ALL, 0) {
			return nil
		}
		children, err := listChildren()
		if err != nil {
			return fmt.Errorf("%w: %w", errSurvivors, err)
		}
		for _, pid := range children {
			// A child's number cannot pass to another process until we reap it. Nor can that of
			// the group it founded, which holds only its descendants; mostly there is none.
			_ = unix.Kill(-pid, unix.SIGKILL)
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		for _, pid := range children {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG|unix.WALL, nil)
		}
	}
	return errSurvivors
}

// listChildren takes candidates from /proc, but only the kernel's word that they are ours.
func listChildren() ([]int, error) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer proc.Close()
	names, err := proc.Readdirnames(0)
	var children []int
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid > 1 && isChild(unix.P_PID, pid) {
			children = append(children, pid)
		}
	}
	return children, err
}

// isChild reports whether we have such a child, alive or dead. It reaps nothing.
func isChild(kind, pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(kind, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}
