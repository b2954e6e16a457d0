// Package isolate keeps tests that write firewall rules away from the machine's own network.
//
// A package calls Main from TestMain, and each test that touches the kernel calls Require first.
package isolate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// outerVariable tells the re-executed binary which namespaces it must not be in.
const outerVariable = "SWITCHGATE_TEST_OUTER_NAMESPACES"

type namespaces struct{ network, mount string }

// Main runs the package's tests in new network and mount namespaces, with loopback up and an
// empty /run, and exits. Without root it runs them where they are, and Require stops each one.
func Main(m *testing.M) {
	status, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "isolate:", err)
		status = 1
	}
	os.Exit(status)
}

// Require fails the test unless it runs in the namespaces that Main made.
// Without root it behaves as RequireRoot does.
func Require(t testing.TB) {
	t.Helper()
	RequireRoot(t)
	if err := verify(); err != nil {
		t.Fatalf("refusing to touch the kernel: %v", err)
	}
}

func run(m *testing.M) (int, error) {
	if os.Geteuid() != 0 {
		return m.Run(), nil
	}
	if os.Getenv(outerVariable) == "" {
		return reexecute()
	}
	if err := verify(); err != nil {
		return 0, err
	}
	if err := furnish(); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

func reexecute() (int, error) {
	// The parent-death signal follows the thread that started the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	outer, err := namespacesOf("thread-self")
	if err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	child := exec.Command(self, os.Args[1:]...)
	child.Env = append(os.Environ(), outerVariable+"="+outer.network+" "+outer.mount)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	// With Unshareflags, unlike Cloneflags, Go also stops mounts from propagating back.
	child.SysProcAttr = &syscall.SysProcAttr{
		Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS,
		Pdeathsig:    unix.SIGKILL,
	}
	err = child.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode(), nil
	}
	if err != nil {
		return 0, fmt.Errorf("run the tests in new namespaces: %w", err)
	}
	return 0, nil
}

func verify() error {
	var outer namespaces
	if _, err := fmt.Sscan(os.Getenv(outerVariable), &outer.network, &outer.mount); err != nil {
		return errors.New("not isolated: call isolate.Main from this package's TestMain")
	}
	own, err := namespacesOf("thread-self")
	if err != nil {
		return err
	}
	// The variable may be stale, so ask init too. Some sandboxes hide init's namespaces.
	machine, _ := namespacesOf("1")
	for _, other := range []namespaces{outer, machine} {
		if own.network == other.network || own.mount == other.mount {
			return errors.New("not isolated: still in one of the machine's own namespaces")
		}
	}
	return nil
}

// furnish makes the new namespaces usable, once: tests may start this binary again.
func furnish() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return fmt.Errorf("find loopback: %w", err)
	}
	if loopback.Attrs().RawFlags&unix.IFF_UP != 0 {
		return nil
	}
	// /run holds the machine's firewall locks and its systemd and Docker sockets.
	if err := unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=0755"); err != nil {
		return fmt.Errorf("hide /run: %w", err)
	}
	return netlink.LinkSetUp(loopback)
}

func namespacesOf(process string) (namespaces, error) {
	network, networkErr := os.Readlink("/proc/" + process + "/ns/net")
	mount, mountErr := os.Readlink("/proc/" + process + "/ns/mnt")
	return namespaces{network, mount}, errors.Join(networkErr, mountErr)
}
