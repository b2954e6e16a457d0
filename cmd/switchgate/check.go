package main

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/report"
	"switchgate/internal/pipeline/compile"
	"switchgate/preflight"
)

type checkResult struct {
	outcome
	Stack     string              `json:"stack,omitempty"`
	Published []compile.Published `json:"published"`
}

func (a *app) checkCommand() *cobra.Command {
	var input inputFlags
	var sarif bool
	command := &cobra.Command{
		Use:   "production-config-check",
		Short: "Report every problem in the env file and the Compose files",
		Long:  "Report every problem in the env file and the Compose files.\nIt changes nothing, and needs neither root nor a Docker daemon.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if sarif && a.json {
				return usageProblem("--json and --sarif cannot be used together")
			}
			a.check(command.Context(), input.input(), sarif)
			return nil
		},
	}
	input.register(command)
	command.Flags().BoolVar(&sarif, "sarif", false, "print the findings as a SARIF 2.1.0 log")
	return command
}

func (a *app) check(ctx context.Context, input compile.Input, sarif bool) {
	// compose-go makes much garbage and keeps little. Collecting less often saves a quarter of the run.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(128 << 20)

	result := checkResult{Published: []compile.Published{}}
	var ports []policy.Port
	deployment, findings := compile.Load(ctx, input)
	if deployment != nil {
		if !findings.Blocks() {
			ports = deployment.Policy.Ports
		}
		findings = append(findings, preflight.Audit(ctx, deployment)...)
		compile.Sort(findings)
		result.Stack = deployment.Policy.Stack
		result.Published = append(result.Published, deployment.Published...)
	}
	result.outcome = a.conclude(findings, nil)
	if sarif {
		report.SARIF(a.stdout, findings)
		return
	}
	a.show(result, func() {
		report.Findings(a.stdout, findings)
		if len(findings) > 0 {
			fmt.Fprintln(a.stdout)
		}
		report.Ports(a.stdout, ports)
		report.Verdict(a.stdout, findings)
	})
}
