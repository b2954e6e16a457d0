package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"switchgate/internal/gate/policy"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/report"
	"switchgate/internal/pipeline/compile"
	"switchgate/internal/pipeline/load/compose"
	"switchgate/internal/scaffold"
)

// creation is the result of a command that only creates files.
type creation struct {
	outcome
	Changed bool     `json:"changed"`
	Created []string `json:"created"`
}

type initResult struct {
	creation
	Generated []string            `json:"generated"`
	Published []compile.Published `json:"published"`
}

func (a *app) initCommand() *cobra.Command {
	var input inputFlags
	var options scaffold.Options
	command := &cobra.Command{
		Use:   "init",
		Short: "Write a switchgate.yaml, and a private .env from the example",
		Long: "List what the stack exposes, and write a switchgate.yaml that closes it, or admits only --allow-from.\n" +
			"With an example env file and no .env, also write a private .env with fresh secrets. Nothing is overwritten.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for i, source := range options.Sources {
				options.Sources[i] = strings.TrimSpace(source)
				if _, problem := compose.ParseSource(options.Sources[i]); problem != "" {
					return usageProblem("--allow-from " + problem)
				}
			}
			done, err := scaffold.Init(command.Context(), input.input(), options)
			result := initResult{
				creation{a.conclude(done.Findings, err), len(done.Created) > 0, append([]string{}, done.Created...)},
				append([]string{}, done.Generated...), append([]compile.Published{}, done.Published...),
			}
			a.show(result, func() { a.printInit(result, done.Exposed, options) })
			return nil
		},
	}
	input.register(command)
	command.Flags().StringSliceVar(&options.Sources, "allow-from", nil, "admit this `address`, CIDR or \"any\" to every exposed port; may be repeated")
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "list what would be written, and write nothing")
	return command
}

func (a *app) printInit(result initResult, exposed []policy.Binding, options scaffold.Options) {
	sources, verb := options.Sources, "Wrote"
	if options.DryRun {
		verb = "Would write"
	}
	if len(exposed) > 0 {
		fmt.Fprintln(a.stdout, "Without the gate, these ports are open to whoever can reach this host, whatever UFW says:")
		for _, b := range exposed {
			fmt.Fprintf(a.stdout, "  %s: %s\n", b.Service, compile.DescribePorts(b.Address, compose.Ports{Range: b.Host, Protocol: b.Protocol}))
		}
	}
	for _, path := range result.Created {
		fmt.Fprintln(a.stdout, verb, printable.Text(path))
	}
	if len(result.Generated) > 0 {
		fmt.Fprintf(a.stdout, "Fresh secrets: %s\nIf the stack already has data, put back the secrets that it was set up with.\n", strings.Join(result.Generated, ", "))
	}
	report.Findings(a.stderr, result.Findings)
	switch {
	case !result.OK:
		return
	case !result.Changed:
		fmt.Fprintln(a.stdout, "Nothing to write.")
	case len(exposed) > 0 && len(sources) == 0:
		fmt.Fprintf(a.stdout, "%s closes them to every other machine. Edit it to admit peers.\n", compose.OverlayName)
	case len(exposed) > 0:
		fmt.Fprintf(a.stdout, "%s admits %s.\n", compose.OverlayName, printable.Text(strings.Join(sources, ", ")))
	}
	if options.DryRun {
		return
	}
	fmt.Fprintln(a.stdout, "Next: switchgate production-config-check, then sudo switchgate install-web-gate and sudo switchgate install-systemd")
}
