package release

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/rule"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/run"
	"switchgate/internal/system/safefile"
)

// Host is where one stack is deployed.
type Host struct {
	Store    state.Store
	Docker   *docker.Client
	Progress func(string)
	// Lock is handed down to Compose, so that no recovery starts while a killed run's Compose is still at work.
	Lock *os.File
}

// invocation is what Compose works on.
type invocation struct {
	model []byte
	env   []string
	// doing, if set, names long work, of which the operator then gets news.
	doing string
}

// compose runs Docker Compose for the stack.
func (h Host) compose(ctx context.Context, call invocation, args ...string) error {
	global := []string{"compose", "--project-name", h.Store.Stack, "--project-directory", h.Store.Dir(), "--ansi", "never", "--file", "-"}
	command, err := run.Command(ctx, "docker", append(global, args...)...)
	if err != nil {
		return &finding.NoVerdict{Dependency: "running Docker Compose", Cause: err, Fix: "Install Docker and its Compose plugin."}
	}
	// The last of a repeated variable wins, so the stack's own cannot redirect Docker.
	command.Env = slices.Concat(call.env, command.Env, []string{"DOCKER_HOST=unix://" + docker.Socket, "BUILDX_NO_DEFAULT_ATTESTATIONS=1"})
	var output transcript
	if call.doing != "" {
		defer output.announce(call.doing, h.Progress)()
	}
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(call.model), &output, &output
	if h.Lock != nil {
		command.ExtraFiles = []*os.File{h.Lock}
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = 5 * time.Second
	if err := command.Run(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		// Compose's own words can quote the model, so they go only where root can read them.
		fix := "Remove the cause, and run the command again."
		if log := h.keepLog("docker-compose.out", []byte(output.String())); log != "" {
			fix = "Compose's own output, which may hold secrets, is in " + log + "."
		}
		cause := docker.Explain(output.String(), cmp.Or(call.censor(output.lastError()), err.Error()))
		return rule.ComposeFailed.Refuse(fmt.Sprintf("`docker compose %s` failed: %s", args[0], cause), fix)
	}
	return nil
}

// keepLog returns the path that it wrote, or "" if it could not.
func (h Host) keepLog(name string, text []byte) string {
	path := filepath.Join(h.Store.Dir(), name)
	if safefile.Write(path, text, 0o600) != nil {
		return ""
	}
	return path
}
