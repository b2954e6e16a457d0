package testhost

import (
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a command that runs in the background. Any goroutine may use it.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	elapsed        time.Duration
	done           chan struct{}
}

func newProcess(cmd *exec.Cmd) *Process {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	cmd.WaitDelay = time.Second // children that it leaves behind may hold its output open
	return p
}

func (p *Process) start() error {
	began := time.Now()
	if err := p.cmd.Start(); err != nil {
		return err
	}
	// Always reap: a power cut cannot finish while one of the server's processes is a zombie.
	go func() {
		_ = p.cmd.Wait() // Wait reports the status
		p.elapsed = time.Since(began)
		close(p.done)
	}()
	return nil
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Output returns what the process has written so far.
func (p *Process) Output() (stdout, stderr string) { return p.stdout.String(), p.stderr.String() }

// Signal signals the process, if it still runs, and not its children.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process with SIGKILL. Its children run on, as they do after a real crash.
func (p *Process) Kill() Result {
	p.Signal(syscall.SIGKILL)
	return p.Wait()
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	<-p.done
	result := Result{Status: p.cmd.ProcessState.ExitCode(), Elapsed: p.elapsed}
	result.Stdout, result.Stderr = p.Output()
	if status, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		result.Status = 128 + int(status.Signal())
	}
	return result
}

// transcript is output that can be read while it is being written.
type transcript struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return t.text.String()
}
