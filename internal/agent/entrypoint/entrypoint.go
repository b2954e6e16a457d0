// Package entrypoint checks a container's mounts, exports its secrets and becomes its command.
package entrypoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/opencode"
	"switchgate/internal/agent/secrets"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/safefile"
)

// Options is the entrypoint's command line.
type Options struct {
	SecretsDir string
	Mounts     []string // directories that must be safe for the runtime user
	OpenCode   bool
	ManagedDir string
	Command    []string
}

// Run replaces this process with the command, so it returns only to refuse.
func Run(options Options, env environ.Variables, warnings io.Writer) error {
	program, err := exec.LookPath(options.Command[0])
	if err != nil {
		return rule.Command.Refuse("the command is not an executable in PATH", "Name a program of the image after `--`.")
	}
	if options.OpenCode {
		if err := becomeRuntimeUser(env, opencode.DefaultHome.Volumes()); err != nil {
			return err
		}
	}
	if err := checkMounts(options, workspace.LayoutFrom(env.Lookup)); err != nil {
		return err
	}
	if options.SecretsDir != "" {
		variables, skipped, err := secrets.Load(options.SecretsDir)
		if err != nil {
			return err
		}
		for _, name := range skipped {
			_, _ = fmt.Fprintf(warnings, "warning: the secret file %s is not exported, because its name is not a variable's\n", name)
		}
		maps.Copy(env, variables)
	}
	if options.OpenCode {
		if err := opencode.DefaultHome.Start(env, options.ManagedDir); err != nil {
			return err
		}
	}
	return fmt.Errorf("run %s: %w", printable.Text(program), unix.Exec(program, options.Command, env.Pairs()))
}

func checkMounts(options Options, layout workspace.Layout) error {
	var problems workspace.Problems
	for _, path := range options.Mounts {
		problems = append(problems, workspace.CheckDirectory(path, safefile.Self())...)
	}
	if _, err := os.Lstat(layout.WorktreeRoot); errors.Is(err, fs.ErrNotExist) {
		return problems.Err()
	}
	problems = append(problems, workspace.CheckWorktreeRoot(layout.WorktreeRoot, layout.Owner)...)
	if problems == nil && options.OpenCode && unix.Access(layout.WorktreeRoot, unix.W_OK) != nil {
		return rule.WorktreeRoot.Refuse(printable.Text(layout.WorktreeRoot)+" is read-only, so OpenCode could edit nothing", "Mount it read-write.")
	}
	return problems.Err()
}
