package verifier

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// run runs process to its end or its timeout, then ends all that it started.
func run(process *exec.Cmd, timeout time.Duration, outputLimit int64) (response, error) {
	// With a pipe of our own, Wait returns when the process exits, even if a daemon holds the pipe open.
	reader, writer, err := os.Pipe()
	if err != nil {
		return response{}, err
	}
	defer reader.Close()
	process.Stdout, process.Stderr = writer, writer
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that its `kill 0` misses us
	err = process.Start()
	_ = writer.Close()
	if errors.Is(err, exec.ErrNotFound) {
		return response{}, fmt.Errorf("%s is not installed in the verifier's image", process.Args[0])
	} else if err != nil {
		return response{}, err
	}

	captured := make(chan response, 1)
	go func() { captured <- capture(reader, outputLimit) }()
	timer := time.AfterFunc(timeout, func() { _ = process.Process.Kill() })
	err = process.Wait()
	if !timer.Stop() {
		err = fmt.Errorf("the command was killed at its time limit of %v", timeout)
	}
	if killErr := killDescendants(); killErr != nil {
		err = killErr
	}
	_ = reader.SetReadDeadline(time.Now().Add(killBudget))
	return <-captured, err
}

// capture keeps the first limit bytes. It drains the rest, so that the command is not blocked.
func capture(output io.Reader, limit int64) response {
	kept, _ := io.ReadAll(io.LimitReader(output, limit))
	dropped, _ := io.Copy(io.Discard, output)
	if dropped > 0 {
		kept = fmt.Appendf(kept, "\n[output truncated: %d more bytes]\n", dropped)
	}
	return response{Output: string(kept), Truncated: dropped > 0}
}
