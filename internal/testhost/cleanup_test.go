package testhost

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"switchgate/internal/testhost/isolate"
)

const ownerVariable = "SWITCHGATE_TEST_OWN_A_HOST"

func TestNothingIsLeftHoweverTheOwnerEnds(t *testing.T) {
	if os.Getenv(ownerVariable) != "" {
		ownHostUntilTold(t)
		return
	}
	isolate.RequireRoot(t)
	t.Parallel()

	for name, end := range map[string]func(o *owner) error{
		"return": func(o *owner) error { return o.tell("return") },
		"panic":  func(o *owner) error { return o.tell("panic") },
		"Ctrl-C": func(o *owner) error { return syscall.Kill(-o.cmd.Process.Pid, syscall.SIGINT) },
		"kill":   func(o *owner) error { return o.cmd.Process.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := startOwner(t)
			if err := end(o); err != nil {
				t.Fatal(err)
			}
			eventually(t, "nothing is left", func() bool { return len(traces(o.dir)) == 0 })
		})
	}

	t.Run("kill, and the janitor too", func(t *testing.T) {
		t.Parallel()
		o := startOwner(t)
		for _, pid := range []int{-o.janitor, o.cmd.Process.Pid} {
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
		}
		eventually(t, "a later host has reaped it", func() bool {
			later, err := newScratch()
			if err == nil {
				err = later.remove()
			}
			if err != nil {
				t.Fatal(err)
			}
			return len(traces(o.dir)) == 0
		})
	})
}

func TestCacheThatOthersCanWriteIsRefused(t *testing.T) {
	isolate.RequireRoot(t)
	dir := t.TempDir()
	t.Setenv(cacheVariable, dir)
	for mode, accepted := range map[os.FileMode]bool{0o700: true, 0o777: false} {
		if err := os.Chmod(dir, mode); err != nil {
			t.Fatal(err)
		}
		if _, err := cacheSubdirectory("hosts"); (err == nil) != accepted {
			t.Errorf("mode %o: error %v", mode, err)
		}
	}
}

// owner is another process that has a host up.
type owner struct {
	cmd     *exec.Cmd
	stdin   io.Writer
	dir     string
	janitor int
}

func ownHostUntilTold(t *testing.T) {
	h := Up(t)
	h.Run("docker", "run", "--detach", "busybox:local", "sleep", "1000")
	h.Start(Command{Args: []string{"sleep", "1000"}})
	fmt.Printf("%q %d\n", h.scratch.dir, h.scratch.janitor.Process.Pid)
	if order, _ := bufio.NewReader(os.Stdin).ReadString('\n'); order == "panic\n" {
		go panic("no cleanup function runs after a panic in another goroutine")
		select {}
	}
}

func startOwner(t *testing.T) *owner {
	t.Helper()
	o := &owner{cmd: exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestNothingIsLeftHoweverTheOwnerEnds$")}
	o.cmd.Env = append(os.Environ(), ownerVariable+"=1")
	o.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var err error
	if o.stdin, err = o.cmd.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	stdout, err := o.cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := o.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = o.cmd.Wait() })
	if _, err := fmt.Fscanf(stdout, "%q %d\n", &o.dir, &o.janitor); err != nil {
		rest, _ := io.ReadAll(stdout)
		t.Fatalf("the owner did not boot a host: %v\n%s", err, rest)
	}
	if found := traces(o.dir); len(found) < 2 {
		t.Fatalf("a running host should have a directory and a cgroup, and has %v", found)
	}
	return o
}

func (o *owner) tell(order string) error {
	_, err := fmt.Fprintln(o.stdin, order)
	return err
}

// traces lists what a host has on this machine. A cgroup cannot go while a process is left in it.
func traces(dir string) []string {
	var found []string
	name := filepath.Base(dir)
	for _, path := range append(cgroupsNamed(name), dir) {
		if _, err := os.Stat(path); err == nil {
			found = append(found, path)
		}
	}
	if mounts, _ := os.ReadFile("/proc/self/mountinfo"); strings.Contains(string(mounts), name) {
		found = append(found, "a mount")
	}
	return found
}
