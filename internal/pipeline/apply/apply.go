// Package apply takes the steps of a plan. It decides nothing, and is the only code that runs them.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"switchgate/internal/gate/enforce"
	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/systemd"
)

// Executor holds the connections that steps act through.
type Executor struct {
	Gate    *enforce.Client
	Systemd *systemd.Manager
	Docker  *docker.Client

	// Timeout is how long a release may take to become healthy.
	Timeout  time.Duration
	Progress func(string)
	Report   func(...finding.Finding)
	// Aside runs work that waits for Docker, so that the caller can let go of what other stacks need meanwhile.
	Aside func(context.Context, func(context.Context) error) error
	// StackLock is handed down to Compose.
	StackLock *os.File

	// armed is the deadline of the timer that this run has started, which no plan can know.
	armed state.Provisional
}

// Run takes the steps in order, until one stops the run.
func (e *Executor) Run(ctx context.Context, p plan.Plan) error {
	store := state.Store{Root: state.Host, Stack: p.Stack}
	for _, step := range p.Steps {
		if err := cmp.Or(context.Cause(ctx), faultPoint()); err != nil {
			return err
		}
		if step.UnlessOthers && mayHaveOthers(p.Stack) {
			continue
		}
		for _, line := range step.Lines() {
			e.Progress(line)
		}
		if err := e.tolerate(ctx, step, e.do(ctx, store, step.Action)); err != nil {
			return err
		}
	}
	return nil
}

func mayHaveOthers(stack string) bool {
	installed, err := state.Host.Stacks()
	return err != nil || slices.ContainsFunc(installed, func(name string) bool { return name != stack })
}

func (e *Executor) tolerate(ctx context.Context, step plan.Step, err error) error {
	if err == nil || step.OnFailure == plan.Stop || ctx.Err() != nil {
		return err
	}
	for _, f := range finding.Of(err) {
		switch step.OnFailure {
		case plan.Report:
			e.Report(f)
		case plan.Warn:
			f.Severity = finding.Warning
			e.Report(f)
		}
	}
	return nil
}

// errNotMine is how one group of actions passes on another's.
var errNotMine = errors.New("unknown step")

func (e *Executor) do(ctx context.Context, store state.Store, action plan.Action) error {
	for _, group := range []func(context.Context, state.Store, plan.Action) error{e.onGate, e.onRecords, e.onUnits, e.onRelease} {
		if err := group(ctx, store, action); !errors.Is(err, errNotMine) {
			return err
		}
	}
	return fmt.Errorf("%w: %s", errNotMine, action)
}
