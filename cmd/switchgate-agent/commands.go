package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"switchgate/internal/agent/entrypoint"
	"switchgate/internal/agent/environ"
	"switchgate/internal/agent/publish"
	"switchgate/internal/agent/snapshot"
	"switchgate/internal/agent/verifier"
	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/system/git"
)

func entrypointCommand(flags *pflag.FlagSet) func(environ.Variables) error {
	var options entrypoint.Options
	flags.StringVar(&options.SecretsDir, "secrets", "", "export the files in `DIR` as variables")
	flags.StringArrayVar(&options.Mounts, "mount", nil, "refuse unless `DIR` is the runtime user's and only that user can write it (repeatable)")
	flags.BoolVar(&options.OpenCode, "opencode", false, "apply OpenCode's strict startup")
	flags.StringVar(&options.ManagedDir, "managed", "", "with --opencode, take providers, agents and plugins from the read-only `DIR`")
	return func(env environ.Variables) error {
		options.Command = flags.Args()
		switch {
		case len(options.Command) == 0:
			return usageError("entrypoint needs a command after --")
		case flags.Changed("secrets") && options.SecretsDir == "":
			return usageError("--secrets needs a directory")
		case options.ManagedDir != "" && !options.OpenCode:
			return usageError("--managed needs --opencode")
		}
		return entrypoint.Run(options, env, os.Stderr)
	}
}

func verifierCommand(flags *pflag.FlagSet) func(environ.Variables) error {
	address := flags.String("listen", ":8090", "listen on `ADDRESS`")
	cacheDir := flags.String("cache", "", "keep build caches in the absolute `DIR` between requests")
	return func(env environ.Variables) error {
		if *cacheDir != "" && !filepath.IsAbs(*cacheDir) {
			return usageError("--cache needs an absolute path")
		}
		settings, err := verifier.ParseSettings(env.Lookup)
		if err != nil {
			return err
		}
		if _, err := exec.LookPath("git"); err != nil {
			return err
		}
		ctx, stop := untilSignal()
		defer stop()
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
		if err != nil {
			return rule.Listen.Refuse(printable.Text(err.Error()), "Give --listen a free HOST:PORT.")
		}
		fmt.Printf("verifier listening on %s, command policy %s\n", listener.Addr(), settings.Policy.Mode)
		return (&verifier.Server{Settings: settings, CacheDir: *cacheDir}).Serve(ctx, listener)
	}
}

func commitCommand(flags *pflag.FlagSet) func(environ.Variables) error {
	inWorktree := worktreeFlag(flags)
	sum := flags.String("manifest", "", "the `SHA` that the verifier returned")
	message := flags.StringP("message", "m", "Commit verified changes", "the commit message")
	return func(env environ.Variables) error {
		manifest, err := snapshot.ParseManifest(*sum)
		if err != nil {
			return usageError("--manifest " + err.Error())
		} else if strings.TrimSpace(*message) == "" {
			return usageError("--message is empty")
		}
		return inWorktree(env, func(ctx context.Context, worktree *workspace.Worktree) (string, error) {
			return publish.Commit(ctx, worktree, manifest, *message, env)
		})
	}
}

func pushCommand(flags *pflag.FlagSet) func(environ.Variables) error {
	inWorktree := worktreeFlag(flags)
	name := flags.String("repository", "", "the `OWNER/NAME` that the origin must be")
	caFile := flags.String("ca-file", "", "trust the certificates in the absolute `FILE`")
	return func(env environ.Variables) error {
		repository, err := git.ParseRepository(*name)
		if err != nil {
			return usageError("--repository " + err.Error())
		} else if *caFile != "" && !filepath.IsAbs(*caFile) { // Git would look for it in the agent's worktree
			return usageError("--ca-file needs an absolute path")
		}
		return inWorktree(env, func(ctx context.Context, worktree *workspace.Worktree) (string, error) {
			return publish.Push(ctx, worktree, publish.Destination{Repository: repository, CAFile: *caFile}, env)
		})
	}
}

// worktreeAction works on an open worktree, and returns the line to print.
type worktreeAction func(context.Context, *workspace.Worktree) (string, error)

func worktreeFlag(flags *pflag.FlagSet) func(environ.Variables, worktreeAction) error {
	dir := flags.StringP("worktree", "C", ".", "the managed worktree `DIR`")
	return func(env environ.Variables, action worktreeAction) error {
		path, err := filepath.Abs(*dir)
		if err != nil {
			return err
		}
		if _, err := exec.LookPath("git"); err != nil {
			return err
		}
		ctx, stop := untilSignal()
		defer stop()
		worktree, err := workspace.LayoutFrom(env.Lookup).OpenWorktree(ctx, path)
		if err != nil {
			return err
		}
		defer worktree.Dir.Close()
		line, err := action(ctx, worktree)
		if err == nil {
			fmt.Println(line)
		}
		return err
	}
}

func untilSignal() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
}
