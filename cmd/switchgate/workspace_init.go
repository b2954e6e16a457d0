package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"switchgate/internal/agent/workspace"
	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/report"
	"switchgate/internal/pipeline/compile"
	"switchgate/preflight"
)

func (a *app) workspaceInitCommand() *cobra.Command {
	var input inputFlags
	var dryRun bool
	command := &cobra.Command{
		Use:   "workspace-init",
		Short: "Prepare an empty development workspace",
		Long: "Prepare the default workspace " + workspace.DefaultPath + " beside the env file, if it is missing or empty,\n" +
			"and OpenCode's config and data directories. No owner or mode of anything that exists is changed.",
		Args: cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			paths, err := initWorkspace(command.Context(), input.input(), dryRun)
			result := creation{a.conclude(nil, err), len(paths) > 0, append([]string{}, paths...)}
			a.show(result, func() {
				verb := "Created"
				if dryRun {
					verb = "Would create"
				}
				for _, path := range paths {
					fmt.Fprintln(a.stdout, verb, printable.Text(path))
				}
				report.Findings(a.stderr, result.Findings)
				if result.OK && !result.Changed {
					fmt.Fprintln(a.stdout, "The workspace is ready.")
				}
			})
		},
	}
	input.registerEnvFile(command)
	command.Flags().BoolVar(&dryRun, "dry-run", false, "list what would be created, and create nothing")
	return command
}

func initWorkspace(ctx context.Context, input compile.Input, dryRun bool) ([]string, error) {
	_, path, err := input.Locate()
	if err != nil {
		return nil, err
	}
	// In development the file's mode and owner do not matter, so only one that cannot be read is refused.
	env, findings := compile.OpenEnv(path, input.EnvFile == "")
	if env == nil {
		return nil, finding.Refusal(findings)
	}
	checkout, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	if !dryRun {
		return workspace.Init(ctx, checkout, preflight.WorkspacePaths(env))
	}
	steps, err := workspace.PlanInit(ctx, checkout, preflight.WorkspacePaths(env))
	paths := make([]string, len(steps))
	for i, step := range steps {
		paths[i] = step.Path
	}
	return paths, err
}
