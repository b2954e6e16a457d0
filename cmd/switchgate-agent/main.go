// Command switchgate-agent is the container side of a deployment: entrypoint, verifier, commit and push.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"switchgate/internal/agent/environ"
	"switchgate/internal/output/finding"
)

const (
	exitRefused   = 1
	exitUsage     = 2
	exitNoVerdict = 125
)

// subcommand declares its flags on a set, and returns what to run once they are parsed.
type subcommand struct {
	name, usage, summary string
	declare              func(flags *pflag.FlagSet) func(env environ.Variables) error
}

func subcommands() []subcommand {
	return []subcommand{
		{"entrypoint", "[flags] -- COMMAND...", "Check the mounts, export secret files and become COMMAND.", entrypointCommand},
		{"verifier", "[flags]", "Serve POST /verify.", verifierCommand},
		{"git commit", "--manifest SHA [flags]", "Commit a worktree if it is what was verified.", commitCommand},
		{"git push", "--repository OWNER/NAME [flags]", "Push a worktree's branch to its HTTPS origin.", pushCommand},
	}
}

// usageError is a command-line mistake in our own words. pflag's would quote values.
type usageError string

func (e usageError) Error() string { return string(e) }

func main() {
	err := dispatch(os.Args[1:])
	if usage, ok := errors.AsType[usageError](err); ok {
		fmt.Fprintf(os.Stderr, "error: %s\n  fix: Run `switchgate-agent --help`.\n", usage)
		os.Exit(exitUsage)
	}
	for _, f := range finding.Of(err) {
		fmt.Fprintf(os.Stderr, "error: %s [%s]\n  fix: %s\n", f.Message, f.Rule, f.Fix)
	}
	if _, missing := errors.AsType[*finding.NoVerdict](err); missing {
		os.Exit(exitNoVerdict)
	} else if err != nil {
		os.Exit(exitRefused)
	}
}

func dispatch(args []string) error {
	for _, command := range subcommands() {
		if words := strings.Fields(command.name); len(args) >= len(words) && slices.Equal(args[:len(words)], words) {
			return command.run(args[len(words):])
		}
	}
	if !slices.ContainsFunc(args, func(arg string) bool { return arg == "--help" || arg == "-h" || arg == "help" }) {
		return usageError("the command must be entrypoint, verifier, git commit or git push")
	}
	for _, command := range subcommands() {
		flags := command.flagSet()
		command.declare(flags)
		command.help(flags)
	}
	return nil
}

func (c subcommand) flagSet() *pflag.FlagSet {
	flags := pflag.NewFlagSet(c.name, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	return flags
}

func (c subcommand) help(flags *pflag.FlagSet) {
	fmt.Printf("switchgate-agent %s %s\n  %s\n%s\n", c.name, c.usage, c.summary, flags.FlagUsages())
}

func (c subcommand) run(args []string) error {
	flags := c.flagSet()
	execute := c.declare(flags)
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp):
		c.help(flags)
		return nil
	case err != nil:
		return usageError(c.name + " was given a flag that it does not take, or a flag without its value")
	case flags.NArg() > 0 && !strings.Contains(c.usage, "COMMAND"):
		return usageError(c.name + " takes only flags")
	}
	err := execute(environ.Parse(os.Environ()))
	if errors.Is(err, exec.ErrNotFound) {
		return &finding.NoVerdict{Dependency: "Git", Fix: "Install git in the image.", Cause: err}
	}
	return err
}
