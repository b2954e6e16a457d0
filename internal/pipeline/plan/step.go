package plan

import (
	"strings"

	"switchgate/internal/output/finding"
)

// Plan is the steps that take one stack from what is observed to what is desired.
type Plan struct {
	Stack string
	Steps []Step
	// Findings is what the steps cannot mend. None of it stops them.
	Findings finding.List
	// Drift is where the host differs from the generation because the operator has moved on. No step undoes that.
	Drift finding.List
	Notes []string
}

// Step is one change to the host. It can be run again after an interruption at any point.
type Step struct {
	Action Action
	// Quiet marks housekeeping that goes with other steps. It is not shown, and is no reason to run a plan.
	Quiet     bool
	OnFailure OnFailure
	// UnlessOthers skips the step if another stack has been installed since the plan was made.
	UnlessOthers bool
}

// Action is what a step does. Its text has a line for each change, as people are shown it.
type Action interface {
	String() string
}

// OnFailure says what a step's failure means for the run.
type OnFailure int

const (
	// Stop ends the run, which is then undone.
	Stop OnFailure = iota
	// Report makes it an error finding, and goes on.
	Report
	// Warn makes it a warning, and goes on.
	Warn
	// Ignore goes on.
	Ignore
)

// Lines returns what the step shows.
func (s Step) Lines() []string {
	if s.Quiet {
		return nil
	}
	return strings.Split(s.Action.String(), "\n")
}

// Lines returns what the plan's steps show.
func (p Plan) Lines() []string { return steps(p.Steps).lines() }

// steps is a part of a plan.
type steps []Step

func (s *steps) add(action Action)     { *s = append(*s, Step{Action: action}) }
func (s *steps) quietly(action Action) { *s = append(*s, Step{Action: action, Quiet: true}) }

func (s steps) lines() []string {
	var lines []string
	for _, step := range s {
		lines = append(lines, step.Lines()...)
	}
	return lines
}

func (s steps) shown() bool { return len(s.lines()) > 0 }

// failing returns the steps with another meaning for their failure.
func (s steps) failing(onFailure OnFailure) steps {
	changed := make(steps, len(s))
	for i, step := range s {
		step.OnFailure = onFailure
		changed[i] = step
	}
	return changed
}
