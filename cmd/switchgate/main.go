// Command switchgate installs a host firewall for a Docker Compose stack, and then the stack.
package main

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
)

// version is set by the linker.
var version string

// linkNames are the commands that also run as links to this binary.
var linkNames = []string{"install-web-gate", "install-systemd", "production-config-check"}

func main() { os.Exit(run()) }

func run() int {
	// A dropped SSH connection cancels the run, and its closed pipe must not stop the undo.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	args := os.Args[1:]
	if name := filepath.Base(os.Args[0]); slices.Contains(linkNames, name) {
		args = append([]string{name}, args...)
	}
	return (&app{stdout: os.Stdout, stderr: os.Stderr}).execute(ctx, args)
}
