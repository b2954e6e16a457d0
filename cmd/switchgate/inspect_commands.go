package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"switchgate/internal/gate/smoke"
	"switchgate/internal/output/report"
	"switchgate/internal/status"
)

// inspectCommands look at an installed stack.
func (a *app) inspectCommands() []*cobra.Command {
	return []*cobra.Command{a.statusCommand(), a.smokeCommand(), a.historyCommand()}
}

func (a *app) statusCommand() *cobra.Command {
	var stack string
	var prometheus bool
	command := &cobra.Command{
		Use: "status", Args: cobra.NoArgs,
		Short: "Show who can reach what, and every drift, as the kernel has it",
		Long:  "Compares the host with each stack's current generation, and lists published ports that nothing guards.\nIt exits 1 on drift.",
		RunE: func(command *cobra.Command, _ []string) error {
			if prometheus && a.json {
				return usageProblem("--prometheus and --json exclude each other")
			}
			result, err := status.Read(command.Context(), stack)
			verdict := a.conclude(result.Findings, err)
			a.show(struct {
				outcome
				status.Report
			}{verdict, result}, func() {
				if prometheus {
					result.Prometheus(a.stdout, verdict.OK)
				} else {
					result.Print(a.stdout)
				}
				report.Findings(a.stderr, verdict.Findings)
			})
			return nil
		},
	}
	command.Flags().StringVar(&stack, "stack", "", "only the stack of this `name`")
	command.Flags().BoolVar(&prometheus, "prometheus", false, "print metrics for node_exporter's textfile collector")
	return command
}

func (a *app) smokeCommand() *cobra.Command {
	var stack string
	command := &cobra.Command{
		Use: "smoke", Args: cobra.NoArgs,
		Short: "Test an installed stack with real packets",
		Long:  "Sends probes from a temporary network namespace and from the stack's containers.\nWhat cannot be proved from this host is listed as unproven, and is never counted as a pass.",
		Run: func(command *cobra.Command, _ []string) {
			result, err := smoke.Run(command.Context(), stack)
			verdict := a.conclude(result.Findings, err)
			a.show(struct {
				outcome
				smoke.Report
			}{verdict, result}, func() {
				printChecks(a.stdout, result.Checks)
				report.Findings(a.stderr, verdict.Findings)
			})
		},
	}
	stackFlag(command, &stack)
	return command
}

func printChecks(w io.Writer, checks []smoke.Check) {
	if len(checks) == 0 {
		return
	}
	table, count := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0), map[smoke.Result]int{}
	for _, check := range checks {
		count[check.Result]++
		method := strings.TrimSuffix("by "+string(check.Method), "by none")
		fmt.Fprintf(table, "%s\t%s\t%s\n", check.Result, method, strings.TrimSuffix(check.Claim+": "+check.Detail, ": "))
	}
	_ = table.Flush() // a closed pipe leaves nobody to tell
	fmt.Fprintf(w, "%d passed, %d failed, %d cannot be proved from this host.\n", count[smoke.Pass], count[smoke.Fail], count[smoke.Unproven])
}
