package main

import (
	"context"
	"fmt"
	"log"

	"github.com/spf13/cobra"

	"switchgate/installer"
	"switchgate/internal/gate/guard"
	"switchgate/internal/output/report"
	"switchgate/internal/release"
)

// unitCommand holds what the systemd units run. Installed units name these, so they outlive any version.
func (a *app) unitCommand() *cobra.Command {
	options := installer.Options{Progress: func(line string) { fmt.Fprintln(a.stdout, line) }}
	unit := &cobra.Command{Use: "unit", Short: "Entry points for switchgate's own units", Hidden: true}
	add := func(use string, args int, run func(ctx context.Context, args []string) error) {
		unit.AddCommand(&cobra.Command{Use: use, Args: cobra.ExactArgs(args), Run: func(command *cobra.Command, args []string) {
			report.Findings(a.stderr, a.conclude(nil, run(command.Context(), args)).Findings)
		}})
	}
	add("guard", 0, func(ctx context.Context, _ []string) error { return guard.Run(ctx, log.New(a.stderr, "", 0)) })
	add("watch", 0, func(ctx context.Context, _ []string) error { return release.Watch(ctx) })
	add("before-docker", 0, func(ctx context.Context, _ []string) error { return installer.BeforeDocker(ctx, options) })
	add("start STACK", 1, func(ctx context.Context, args []string) error { return installer.StartStack(ctx, args[0], options) })
	add("stop STACK", 1, func(ctx context.Context, args []string) error { return installer.StopStack(ctx, args[0]) })
	addChange := func(use string, run func(context.Context, installer.Options) (*installer.Result, error)) {
		add(use, 0, func(ctx context.Context, _ []string) error {
			result, err := run(ctx, options)
			report.Findings(a.stderr, result.Findings)
			for _, note := range result.Notes {
				options.Progress(note)
			}
			return err
		})
	}
	addChange("recover", installer.Recover)
	addChange("mend", installer.Mend)
	return unit
}
