// Package installer holds the commands that change the host. Each says what it desires for a stack,
// and takes the locks under which that is observed, planned and applied.
package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"switchgate/internal/gate/enforce"
	"switchgate/internal/output/finding"
	"switchgate/internal/pipeline/apply"
	"switchgate/internal/pipeline/observe"
	"switchgate/internal/pipeline/plan"
	"switchgate/internal/state"
	"switchgate/ufw"
)

// DefaultTimeout is how long a release may take to become healthy.
const DefaultTimeout = 5 * time.Minute

// Options are the settings that every change shares.
type Options struct {
	DryRun        bool
	Force         bool // Force replaces files and UFW rules that someone has changed, and state that is damaged.
	ConfirmWithin time.Duration
	Timeout       time.Duration
	Pull          bool // Pull fetches newer images for the names in the files.
	KeepRunning   bool // KeepRunning has an uninstall stop nothing.
	Progress      func(string)
}

// Result is what a command did, or with DryRun would do.
type Result struct {
	Stack      string       `json:"stack,omitempty"`
	Changed    bool         `json:"changed"`
	DryRun     bool         `json:"dry_run"`
	Generation int          `json:"generation"`
	Access     []string     `json:"access"` // Access is what changes for people.
	Steps      []string     `json:"steps"`
	Notes      []string     `json:"notes"`
	ConfirmBy  time.Time    `json:"confirm_by,omitzero"`
	Findings   finding.List `json:"-"`
}

// report adds findings once each, since the same thing may be seen in planning and again in undoing.
func (r *Result) report(findings ...finding.Finding) { r.Findings = r.Findings.With(findings...) }

func (r *Result) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, note) {
		r.Notes = append(r.Notes, note)
	}
}

// session is one command's connections to the host, and its locks.
type session struct {
	options  Options
	result   *Result
	observer *observe.Observer
	executor *apply.Executor
	locks    *locks
	// began is the host's uptime before the command read any file.
	began time.Duration
}

// inSession connects, and runs work.
func inSession(options Options, work func(*session) error) (*Result, error) {
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	options.Timeout = cmp.Or(options.Timeout, DefaultTimeout)
	result := &Result{DryRun: options.DryRun, Access: []string{}, Steps: []string{}, Notes: []string{}}
	observer, err := observe.New()
	if err != nil {
		return result, err
	}
	defer observer.Close()
	gate := &enforce.Client{Kernel: observer.Kernel}
	defer gate.Close()
	held := &locks{waiting: func() { options.Progress("waiting for another switchgate run to finish") }}
	defer held.releaseAll()

	executor := &apply.Executor{
		Gate: gate, Systemd: &observer.Systemd, Docker: observer.Docker,
		Timeout: options.Timeout, Progress: options.Progress, Report: result.report, Aside: held.aside,
	}
	return result, work(&session{options, result, observer, executor, held, state.Uptime()})
}

// asOperator is inSession for a command that a person runs. If it is killed, the guard has its work recovered.
func asOperator(ctx context.Context, options Options, work func(*session) error) (*Result, error) {
	return inSession(options, func(s *session) error {
		s.observer.ReadAhead(ctx)
		if !options.DryRun {
			s.executor.Gate.Watch()
		}
		return work(s)
	})
}

// perform lists a plan's steps in the result, and takes them unless this is a dry run.
func (s *session) perform(ctx context.Context, p plan.Plan) error {
	s.result.Steps = append(s.result.Steps, p.Lines()...)
	return s.apply(ctx, p)
}

// apply is perform for work that the command was not asked for, such as an undo.
func (s *session) apply(ctx context.Context, p plan.Plan) error {
	s.result.report(p.Findings...)
	for _, f := range p.Drift {
		f.Severity = finding.Warning
		s.result.report(f)
	}
	for _, note := range p.Notes {
		s.result.note("%s", note)
	}
	if s.options.DryRun {
		return nil
	}
	s.executor.StackLock = s.locks.stack
	return s.executor.Run(ctx, p)
}

// plan observes what the desire depends on, and returns with the host's lock. Docker is asked first, without it.
func (s *session) plan(ctx context.Context, desired plan.Desired, stored state.State) (plan.Plan, error) {
	if desired.Containers != plan.Leave {
		s.locks.releaseHost()
	}
	seen := s.observer.Stack(ctx, stored, desired.Interest())
	host, err := s.observeHost(ctx, ufw.Rules(desired.Policy.Gate()))
	if err != nil {
		return plan.Plan{}, err
	}
	return plan.For(desired, host, seen)
}

// observeHost takes the host's lock first. wanted is the UFW rules that the caller may add.
func (s *session) observeHost(ctx context.Context, wanted []ufw.Rule) (observe.Host, error) {
	if err := s.locks.takeHost(ctx); err != nil {
		return observe.Host{}, err
	}
	return s.observer.Host(ctx, wanted)
}

func storeOf(name string) state.Store { return state.Store{Root: state.Host, Stack: name} }

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }
