package testhost

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const bootTimeout = 2 * time.Minute

//go:embed boot.sh
var bootScript string

// boot is the server from power-on to power cut.
type boot struct {
	network *Network
	nspawn  *os.Process
	ended   chan struct{}
	init    *os.File // a pidfd of the server's systemd
}

func (m *machine) running() (*boot, error) {
	if b := m.power.Load(); b != nil {
		return b, nil
	}
	return nil, errors.New("the server is off")
}

func (m *machine) powerOn() error {
	if m.power.Load() != nil {
		return errors.New("the server is already on")
	}
	network, err := m.wiring.connect(serverCables...)
	if err != nil {
		return err
	}
	b := &boot{network: network, ended: make(chan struct{})}
	err = m.startNspawn(b)
	if err == nil {
		err = b.findInit()
	}
	if err != nil {
		b.kill()
		return m.withConsole(err)
	}
	m.power.Store(b)
	return nil
}

func (m *machine) powerOff() error {
	b := m.power.Swap(nil)
	if b == nil {
		return nil
	}
	// Unplug first: a server without power sends no FIN, and has no time of lapsed rules.
	err := m.wiring.unplug(serverCables...)
	b.kill()
	return errors.Join(err, m.scratch.removeCgroups())
}

func (m *machine) startNspawn(b *boot) error {
	console, err := os.Create(m.consolePath())
	if err != nil {
		return err
	}
	defer console.Close()

	args := []string{"-c", bootScript, "boot.sh", m.scratch.name(), strings.Join(m.layers, ":")}
	cmd := exec.Command("sh", append(args, m.scratch.cgroups...)...)
	cmd.Dir, cmd.Env = m.scratch.dir, []string{searchPath}
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   unix.CLONE_NEWPID,
		Unshareflags: unix.CLONE_NEWNS,
		Setsid:       true,
		Pdeathsig:    unix.SIGKILL,
	}
	failed, started := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(b.ended)
		// The parent-death signal follows the starting thread, so that thread also waits.
		failed <- b.network.Do(func() error {
			if err := cmd.Start(); err != nil {
				return err
			}
			b.nspawn = cmd.Process
			close(started)
			_ = cmd.Wait() // it ends by being killed
			return nil
		})
	}()
	select {
	case <-started:
		return nil
	case err := <-failed:
		return err
	}
}

// findInit waits for nspawn's child to become systemd. By then it has all its namespaces.
func (b *boot) findInit() error {
	return b.await(2*time.Millisecond, func() (bool, error) {
		children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", b.nspawn.Pid))
		if err != nil {
			return false, err
		}
		for child := range strings.FieldsSeq(string(children)) {
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); string(name) == "systemd\n" {
				return true, b.adoptInit(child)
			}
		}
		return false, nil
	})
}

func (b *boot) adoptInit(child string) error {
	pid, err := strconv.Atoi(child)
	if err != nil {
		return err
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return os.NewSyscallError("pidfd_open", err)
	}
	b.init = os.NewFile(uintptr(fd), "init")

	// Every command runs in this process's namespaces, so be sure that they are not the machine's.
	actual, actualErr := os.Stat("/proc/" + child + "/ns/net")
	wanted, wantedErr := b.network.file.Stat()
	if err := errors.Join(actualErr, wantedErr); err != nil {
		return err
	}
	if !os.SameFile(actual, wanted) {
		return errors.New("systemd started outside the server's network namespace")
	}
	return nil
}

func (m *machine) waitBooted() error {
	b, err := m.running()
	if err != nil {
		return err
	}
	// Until systemd listens, systemctl fails at once instead of waiting.
	err = b.await(30*time.Millisecond, func() (bool, error) {
		result, err := m.run(Command{Args: []string{"systemctl", "is-system-running", "--wait"}, Timeout: bootTimeout})
		return result.Stdout == "running\n" || result.Stdout == "degraded\n", err
	})
	if err != nil {
		return m.withConsole(err)
	}
	return nil
}

func (b *boot) await(interval time.Duration, reached func() (bool, error)) error {
	timeout := time.After(bootTimeout)
	for {
		if done, err := reached(); done || err != nil {
			return err
		}
		select {
		case <-b.ended:
			return errors.New("systemd-nspawn exited")
		case <-timeout:
			return fmt.Errorf("not up after %v", bootTimeout)
		case <-time.After(interval):
		}
	}
}

// kill returns when no process of the server is left: nspawn, as PID 1, is reaped last.
func (b *boot) kill() {
	if b.nspawn != nil {
		_ = b.nspawn.Kill() // it may have exited already
		<-b.ended
	}
	if b.init != nil {
		_ = b.init.Close()
	}
	b.network.close()
}

func (m *machine) consolePath() string { return filepath.Join(m.scratch.dir, "console.log") }

func (m *machine) withConsole(err error) error {
	console, _ := os.ReadFile(m.consolePath())
	return fmt.Errorf("%w; the console shows:\n%s", err, console)
}
