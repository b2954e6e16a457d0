package testhost

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	searchPath     = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	defaultTimeout = 3 * time.Minute
)

// Command is a program to run on the server, as root. For another user, start Args with sudo -u.
type Command struct {
	Args    []string
	Dir     string   // / if empty
	Env     []string // KEY=value, besides PATH, HOME and LC_ALL
	Stdin   string
	Network *Network      // if set, run the server's program in this network instead
	Timeout time.Duration // for Exec; three minutes if zero
}

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Status         int           // 128 plus the signal, if one ended it
	Elapsed        time.Duration // from start to exit
}

func (r Result) String() string {
	return fmt.Sprintf("exit status %d\nstdout: %s\nstderr: %s", r.Status, r.Stdout, r.Stderr)
}

// Run runs a program that must succeed, and returns its output without the final newlines.
func (h *Host) Run(args ...string) string {
	h.t.Helper()
	stdout, err := h.output(Command{Args: args})
	h.check("run", err)
	return strings.TrimRight(stdout, "\n")
}

// Shell is Run for a bash script, which stops at its first failure. The args become $1, $2 and so on.
func (h *Host) Shell(script string, args ...string) string {
	h.t.Helper()
	return h.Run(append([]string{"bash", "-euo", "pipefail", "-c", script, "bash"}, args...)...)
}

// Try runs a program that may fail.
func (h *Host) Try(args ...string) Result {
	h.t.Helper()
	return h.Exec(Command{Args: args})
}

// Exec runs a command that may fail. Only a timeout fails the test.
func (h *Host) Exec(c Command) Result {
	h.t.Helper()
	result, err := h.run(c)
	h.check("run", err)
	return result
}

// Start runs a command in the background. It dies with the server at the latest.
func (h *Host) Start(c Command) *Process {
	h.t.Helper()
	process, err := h.start(c)
	h.check("start", err)
	return process
}

func (m *machine) output(c Command) (string, error) {
	result, err := m.run(c)
	if err == nil && result.Status != 0 {
		err = fmt.Errorf("%q: %v", c.Args, result)
	}
	return result.Stdout, err
}

func (m *machine) run(c Command) (Result, error) {
	process, err := m.start(c)
	if err != nil {
		return Result{}, err
	}
	timeout := cmp.Or(c.Timeout, defaultTimeout)
	select {
	case <-process.Done():
		return process.Wait(), nil
	case <-time.After(timeout):
		result := process.Kill()
		return result, fmt.Errorf("%q: killed after %v: %v", c.Args, timeout, result)
	}
}

func (m *machine) start(c Command) (*Process, error) {
	// env looks the program up in the server's PATH, then becomes it.
	process := newProcess(&exec.Cmd{
		Path:        "/usr/bin/env",
		Args:        slices.Concat([]string{"env", "--"}, c.Args),
		Dir:         c.Dir,
		Env:         slices.Concat([]string{searchPath, "HOME=/root", "LC_ALL=C.UTF-8"}, c.Env),
		Stdin:       strings.NewReader(c.Stdin),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	})
	err := m.Inside(func() error {
		if c.Network != nil {
			if err := join(c.Network.file, unix.CLONE_NEWNET); err != nil {
				return err
			}
		}
		return process.start()
	})
	if err != nil {
		return nil, fmt.Errorf("%q: %w", c.Args, err)
	}
	return process, nil
}
