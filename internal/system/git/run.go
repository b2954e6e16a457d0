// Package git runs Git on repositories that we do not trust, and validates what such repositories say.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"

	"switchgate/internal/output/printable"
)

// Runner runs Git in one directory. The child inherits none of our environment, reads no system or
// user configuration, and has hooks, signing, helpers, prompts and every transport switched off.
//
// That makes the methods of this package safe in any repository. A verb that reads file contents,
// such as status or diff, can still start a filter that the repository names, so a caller that runs
// one must first see ForbiddenKeys return nothing.
type Runner struct {
	Dir string
	// Env holds further NAME=value pairs, which win over the scrubbed environment.
	Env []string
}

// Restraints returns the NAME=value pairs that switch those things off, for a program that runs Git itself.
// Settings given in this way outrank the repository's, and reach the Git processes that Git starts.
func Restraints() []string {
	pairs := []string{
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1",
		"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GIT_EDITOR=false", "GIT_OPTIONAL_LOCKS=0",
		"GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1",
		// This list outranks protocol.*.allow. It also stops the lazy fetches of a Git too old for the line above.
		"GIT_ALLOW_PROTOCOL=none",
	}
	return append(pairs, "GIT_CONFIG_PARAMETERS='"+strings.Join([]string{
		"core.hooksPath=/dev/null", "core.fsmonitor=false", "core.alternateRefsCommand=false",
		"credential.helper=", "commit.gpgSign=false", "tag.gpgSign=false", "push.gpgSign=false",
		"gpg.program=false", "gpg.x509.program=false", "gpg.ssh.program=false",
		"gc.auto=0", "maintenance.auto=false", "submodule.recurse=false", "diff.ignoreSubmodules=all",
		"http.sslVerify=true", "http.followRedirects=false", "protocol.version=0", "safe.bareRepository=explicit",
	}, "' '")+"'")
}

// Command prepares `git arguments... -- operands...`. Anything that a user or a repository chose is an operand.
func (r Runner) Command(ctx context.Context, arguments []string, operands ...string) *exec.Cmd {
	// Git's owner test exists to stop a repository's config from running code, which we see to ourselves.
	argv := append([]string{"--no-pager", "-c", "safe.directory=*"}, arguments...)
	if len(operands) > 0 {
		argv = append(append(argv, "--"), operands...)
	}
	command := exec.CommandContext(ctx, "git", argv...)
	command.Dir = r.Dir
	command.Env = slices.Concat([]string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/nonexistent", "LC_ALL=C"}, Restraints(), r.Env)
	return command
}

// Output runs Command with input, which may be nil, and returns standard output.
// When Git exits non-zero the error is a *Failure. When Git is not installed it wraps exec.ErrNotFound.
func (r Runner) Output(ctx context.Context, input io.Reader, arguments []string, operands ...string) ([]byte, error) {
	command := r.Command(ctx, arguments, operands...)
	command.Stdin = input
	output, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return output, &Failure{Verb: arguments[0], Status: exit.ExitCode(), stderr: string(exit.Stderr)}
	}
	return output, err
}

// Failure is a Git run that exited non-zero. Its Error holds nothing that Git printed,
// because Git quotes the config values and file lines that it cannot read.
type Failure struct {
	Verb   string
	Status int
	stderr string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("git %s exited with status %d", f.Verb, f.Status)
}

// Explanation is the first lines of Git's standard error, each through Echo: under 2 KiB.
// It hides the secrets that Git was given, which a server can send back.
func (f *Failure) Explanation(secrets ...string) string {
	const mostLines = 4
	text := f.stderr
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, "***")
	}
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" && len(lines) < mostLines {
			lines = append(lines, printable.Masked(line))
		}
	}
	return strings.Join(lines, "; ")
}

func splitRecords(output []byte) []string {
	if len(output) == 0 {
		return nil
	}
	return strings.Split(string(bytes.TrimSuffix(output, []byte{0})), "\x00")
}
