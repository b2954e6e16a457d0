package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/report"
)

const (
	exitOK        = 0
	exitRefused   = 1
	exitUsage     = 2
	exitNoVerdict = 125
)

// app is one run of the program.
type app struct {
	stdout, stderr io.Writer
	json           bool
	status         int
}

// outcome is the part of a JSON result that every command has. Results embed it.
type outcome struct {
	OK       bool         `json:"ok"`
	Findings finding.List `json:"findings"`
}

func (a *app) execute(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	// Commands report through conclude, so an error here is always about the command line.
	if command, err := root.ExecuteContextC(ctx); err != nil {
		a.json = a.json || slices.Contains(args, "--json")
		result := a.conclude(nil, usageError(command, err))
		a.show(result, func() { report.Findings(a.stderr, result.Findings) })
		return exitUsage
	}
	return a.status
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "switchgate",
		Short:         "Gate a Docker Compose stack's published ports, then install the stack",
		Version:       cmp.Or(version, "unreleased"),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object on standard output")
	root.AddCommand(slices.Concat(a.configCommands(), a.changeCommands(), a.inspectCommands(), []*cobra.Command{a.unitCommand()})...)
	return root
}

// conclude sets the exit status from a command's findings and error.
func (a *app) conclude(findings finding.List, err error) outcome {
	findings = append(append(finding.List{}, findings...), finding.Of(err)...)
	if _, missing := errors.AsType[*finding.NoVerdict](err); missing {
		a.status = exitNoVerdict
	} else if findings.Blocks() {
		a.status = exitRefused
	}
	return outcome{OK: a.status == exitOK, Findings: findings}
}

// show prints result as JSON, or calls forPeople.
func (a *app) show(result any, forPeople func()) {
	if !a.json {
		forPeople()
		return
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(result) // a closed pipe leaves nobody to tell
}
