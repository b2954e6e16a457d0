package main

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"switchgate/installer"
	"switchgate/internal/output/report"
)

// gcPercent lets a small stack's run end before the first collection.
const gcPercent = 200

// changeCommands are those that change the host.
func (a *app) changeCommands() []*cobra.Command {
	return []*cobra.Command{
		a.upCommand(), a.installGateCommand(), a.installSystemdCommand(), a.rollbackCommand(), a.confirmCommand(), a.repairCommand(),
		a.uninstallSystemdCommand(), a.uninstallCommand(),
	}
}

func (a *app) upCommand() *cobra.Command {
	var input inputFlags
	c := a.newChange("up", "Check the stack, install its gate and deploy it",
		"This is the one command for a routine update. It does what production-config-check, install-web-gate and install-systemd do, in that order.",
		func(ctx context.Context, options installer.Options) (*installer.Result, error) {
			return installer.Up(ctx, input.input(), options)
		})
	input.register(c.Command)
	c.Flags().BoolVar(&c.options.Pull, "pull", false, "pull every image first, and the bases of builds")
	return c.withForce().withConfirm().withTimeout().Command
}

func (a *app) installGateCommand() *cobra.Command {
	var input inputFlags
	c := a.newChange("install-web-gate", "Install the nft gate, the UFW rules and the gate unit, and read them back",
		`Reads the stack's env and Compose files, and makes the kernel admit exactly the peers that they name.
It needs no running Docker and restarts no container. Run it again after any change to who may connect.`,
		func(ctx context.Context, options installer.Options) (*installer.Result, error) {
			return installer.InstallGate(ctx, input.input(), options)
		})
	input.register(c.Command)
	return c.withForce().withConfirm().Command
}

func (a *app) installSystemdCommand() *cobra.Command {
	var input inputFlags
	c := a.newChange("install-systemd", "Behind an active gate, prepare bind mounts, write the units and start the stack",
		`Changes nothing unless the kernel's gate is exactly the one that these files ask for.
A release that does not become healthy is rolled back, under the new gate, unless a new image has run on data.`,
		func(ctx context.Context, options installer.Options) (*installer.Result, error) {
			return installer.InstallRelease(ctx, input.input(), options)
		})
	input.register(c.Command)
	return c.withForce().withConfirm().withTimeout().Command
}

func (a *app) rollbackCommand() *cobra.Command {
	var stack string
	var to int
	c := a.newChange("rollback", "Return to the previous generation, or to another",
		`Restores the gate, the UFW rules, the Compose model and the stored configs of an earlier generation,
and each image that a generation in between has changed.
It neither needs nor edits the env file. Data in volumes and bind mounts is not rolled back.`,
		func(ctx context.Context, options installer.Options) (*installer.Result, error) {
			return installer.Rollback(ctx, stack, to, options)
		})
	c.Flags().IntVar(&to, "to", 0, "the generation's `number`, from history (default: the current one's parent)")
	c.rules = append(c.rules, func() usageProblem {
		if c.Flags().Changed("to") && to < 1 {
			return "--to needs a generation's number, which starts at 1"
		}
		return ""
	})
	stackFlag(c.Command, &stack)
	return c.withForce().withConfirm().withTimeout().Command
}

type stackChange func(context.Context, string, installer.Options) (*installer.Result, error)

func (a *app) newStackChange(use, short, long string, run stackChange) *change {
	var stack string
	c := a.newChange(use, short, long, func(ctx context.Context, options installer.Options) (*installer.Result, error) {
		return run(ctx, stack, options)
	})
	stackFlag(c.Command, &stack)
	return c
}

func (a *app) confirmCommand() *cobra.Command {
	return a.newStackChange("confirm", "Keep a change that was made with --confirm-within",
		"Run it from a new connection, which is what shows that you are not locked out.", installer.Confirm).Command
}

func (a *app) repairCommand() *cobra.Command {
	return a.newStackChange("repair", "Bring the host back to the current generation",
		"Mends every drift that status reports, from what is stored. An image or a file that you have updated stays.\nWithout --stack it repairs every stack.", installer.Repair).withForce().withTimeout().Command
}

func (a *app) uninstallSystemdCommand() *cobra.Command {
	return a.newStackChange("uninstall-systemd", "Hand a stack's containers back to plain Compose",
		"They keep running, behind the gate, and Docker starts them at a boot.", installer.UninstallRelease).withForce().Command
}

func (a *app) uninstallCommand() *cobra.Command {
	c := a.newStackChange("uninstall", "Stop a stack, and remove all that switchgate installed for it",
		"The stack stops first and the gate goes last. Volumes, bind mounts and your own edits stay.", installer.Uninstall)
	c.Flags().BoolVar(&c.options.KeepRunning, "keep-running", false, "stop nothing, which opens the stack's ports to everyone")
	return c.withForce().Command
}

func stackFlag(command *cobra.Command, stack *string) {
	command.Flags().StringVar(stack, "stack", "", "the stack's `name` (default: the one in this folder, or the only one)")
}

// change is a command that changes the host.
type change struct {
	*cobra.Command
	options installer.Options
	rules   []func() usageProblem
}

func (a *app) newChange(use, short, long string, run func(context.Context, installer.Options) (*installer.Result, error)) *change {
	c := &change{}
	c.Command = &cobra.Command{
		Use: use, Short: short, Long: short + ".\n\n" + long, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, broken := range c.rules {
				if problem := broken(); problem != "" {
					return problem
				}
			}
			if !a.json {
				c.options.Progress = func(line string) { fmt.Fprintln(a.stdout, "  "+line) }
			}
			debug.SetGCPercent(gcPercent)
			result, err := run(command.Context(), c.options)
			a.showChange(result, a.conclude(result.Findings, err))
			return nil
		},
	}
	c.Flags().BoolVar(&c.options.DryRun, "dry-run", false, "print the plan, and change nothing")
	return c
}

func (c *change) withForce() *change {
	c.Flags().BoolVar(&c.options.Force, "force", false, "go past a refusal whose fix names this flag; a file or UFW rule that is replaced is kept as a copy")
	return c
}

func (c *change) withConfirm() *change {
	return c.withDuration(&c.options.ConfirmWithin, "confirm-within", 0, "revert after this `duration`, such as 2m, unless confirm follows")
}

func (c *change) withTimeout() *change {
	return c.withDuration(&c.options.Timeout, "timeout", installer.DefaultTimeout, "the `duration` that services may take to become healthy")
}

func (c *change) withDuration(value *time.Duration, name string, preset time.Duration, usage string) *change {
	c.Flags().DurationVar(value, name, preset, usage)
	c.rules = append(c.rules, func() usageProblem {
		if c.Flags().Changed(name) && *value < time.Second {
			return usageProblem("--" + name + " needs at least 1s")
		}
		return ""
	})
	return c
}

func (a *app) showChange(result *installer.Result, verdict outcome) {
	a.show(struct {
		outcome
		*installer.Result
	}{verdict, result}, func() {
		if result.DryRun {
			for _, step := range result.Steps {
				fmt.Fprintln(a.stdout, "  would "+step)
			}
		}
		for _, line := range result.Access {
			fmt.Fprintln(a.stdout, line)
		}
		report.Findings(a.stderr, verdict.Findings)
		if line := headline(result, verdict); line != "" {
			fmt.Fprintln(a.stdout, line)
		}
		for _, note := range result.Notes {
			fmt.Fprintln(a.stdout, note)
		}
		if !result.ConfirmBy.IsZero() {
			fmt.Fprintf(a.stdout, "This reverts at %s, or at the next boot. To keep it, connect again and run: sudo switchgate confirm --stack %s\n",
				result.ConfirmBy.Local().Format(time.TimeOnly), result.Stack)
		}
	})
}

func headline(result *installer.Result, verdict outcome) string {
	switch {
	case result.DryRun && result.Changed:
		return "This was a dry run, and nothing was changed."
	case !result.Changed && verdict.OK && result.Generation != 0:
		return fmt.Sprintf("%s is at generation %d already. Nothing was changed.", result.Stack, result.Generation)
	case !result.Changed && len(result.Notes) == 0:
		return "Nothing was changed."
	case result.Changed && result.Generation != 0:
		return fmt.Sprintf("%s is at generation %d.", result.Stack, result.Generation)
	case result.Changed && verdict.OK && result.Stack != "":
		return result.Stack + " is uninstalled."
	}
	return ""
}
