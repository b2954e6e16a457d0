// Package installer changes the host. Install, rollback, uninstall, repair and recovery are one operation:
// observe the host, plan the steps that converge it on a target, and run them under a journal.
package installer

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"switchgate/internal/gate/guard"
	"switchgate/internal/output/finding"
	"switchgate/internal/release"
	"switchgate/internal/state"
	"switchgate/internal/system/docker"
	"switchgate/internal/system/systemd"
	"switchgate/nft"
	"switchgate/ufw"
)

// DefaultTimeout is how long a release may take to become healthy.
const DefaultTimeout = 5 * time.Minute

// Options are the settings that every change shares.
type Options struct {
	DryRun        bool
	Force         bool // replace files and UFW rules that someone has changed, and state that is damaged
	ConfirmWithin time.Duration
	Timeout       time.Duration
	Progress      func(string)
}

// Result is what a command did, or with DryRun would do.
type Result struct {
	Stack      string       `json:"stack,omitempty"`
	Changed    bool         `json:"changed"`
	DryRun     bool         `json:"dry_run"`
	Generation int          `json:"generation"`
	Access     []string     `json:"access"` // what changes for people
	Steps      []string     `json:"steps"`
	Notes      []string     `json:"notes"`
	ConfirmBy  time.Time    `json:"confirm_by,omitzero"`
	Findings   finding.List `json:"-"`
}

// NewResult returns the result of a run that has done nothing.
func NewResult(options Options) *Result {
	return &Result{DryRun: options.DryRun, Access: []string{}, Steps: []string{}, Notes: []string{}}
}

// session is one command's hold on the host.
type session struct {
	Options
	result              *Result
	hostLock, stackLock *os.File
	systemd             systemd.Manager
	guard               guard.Client
	docker              *docker.Client
	nft                 *nft.Conn
	recovered           []string // the stacks that this run has tried to recover
	// readAhead, if set, is a read of the filter table that no change has outdated.
	readAhead func() (ufw.Filter, error)
}

// RequireRoot refuses to go on as anyone else.
func RequireRoot() error {
	if os.Geteuid() != 0 {
		return finding.Refuse("not-root", "this command needs root", "Run it with sudo.")
	}
	return nil
}

// newSession is enough to observe the host.
func newSession(options Options) (*session, error) {
	if options.Progress == nil {
		options.Progress = func(string) {}
	}
	if options.Timeout == 0 {
		options.Timeout = DefaultTimeout
	}
	s := &session{Options: options, result: NewResult(options), docker: docker.New()}
	err := RequireRoot()
	if err == nil {
		s.nft, err = nft.Dial()
	}
	return s, err
}

func (s *session) close() {
	s.guard.Close()
	s.systemd.Close()
	if s.nft != nil {
		s.nft.Close()
	}
	unlock(&s.hostLock)
	unlock(&s.stackLock)
}

// filter returns the IPv4 filter table.
func (s *session) filter(ctx context.Context) (ufw.Filter, error) {
	if s.readAhead != nil {
		return s.readAhead()
	}
	return ufw.ReadFilter(ctx)
}

// readFilterAhead reads the filter table while the caller reads its input.
func (s *session) readFilterAhead(ctx context.Context) {
	read := sync.OnceValues(func() (ufw.Filter, error) { return ufw.ReadFilter(ctx) })
	go func() { _, _ = read() }()
	s.readAhead = read
}

// report adds findings, once each: the same thing may be seen in planning and again in undoing.
func (s *session) report(findings ...finding.Finding) {
	for _, f := range findings {
		if !slices.Contains(s.result.Findings, f) {
			s.result.Findings = append(s.result.Findings, f)
		}
	}
}

func (s *session) warn(rule, message, fix string) {
	s.report(finding.Finding{Rule: rule, Severity: finding.Warning, Message: message, Fix: fix})
}

// fail reports an error that does not stop the run.
func (s *session) fail(rule, message, fix string) {
	s.report(finding.Finding{Rule: rule, Severity: finding.Error, Message: message, Fix: fix})
}

func (s *session) note(format string, args ...any) {
	s.result.Notes = append(s.result.Notes, fmt.Sprintf(format, args...))
}

// stack is one stack within a session.
type stack struct {
	*session
	name  string
	store state.Store
	state state.State
	// damaged means that the history is lost, so that the stack has no generation and yet is not new.
	damaged bool
}

func (s *session) open(name string) (*stack, error) {
	opened := &stack{session: s, name: name, store: state.Store{Root: state.Host, Stack: name}}
	if !state.ValidName(name) {
		return opened, finding.Refuse("stack-name", "a stack's name is 1 to 64 lower-case letters, digits, - and _", "Set another `name:` in the Compose file.")
	}
	var err error
	if opened.state, err = opened.store.Load(); err == nil && s.DryRun && opened.state.Provisional.Expired() {
		opened.state.Ledger, opened.state.Provisional = opened.state.Settled(), nil
	}
	return opened, err
}

func (s *stack) host() release.Host {
	return release.Host{Store: s.store, Docker: s.docker, Progress: s.Progress, Lock: s.stackLock}
}

// Choose returns the installed stack that a command is about: the one named, or the only one.
func Choose(name string) (string, error) {
	installed := state.Host.Stacks()
	switch {
	case len(installed) == 0:
		return "", finding.Refuse("not-installed", "no stack is installed on this host", "Run `sudo install-web-gate` in the stack's folder.")
	case name == "" && len(installed) == 1:
		return installed[0], nil
	case name == "":
		return "", finding.Refuse("stack-ambiguous", "this host has several stacks: "+strings.Join(installed, ", "), "Name one with --stack.")
	case !slices.Contains(installed, name):
		return "", finding.Refuse("not-installed", "no stack of that name is installed; this host has "+strings.Join(installed, ", "), "Name one of them with --stack.")
	}
	return name, nil
}

func (s *session) choose(ctx context.Context, name string) (*stack, error) {
	name, err := Choose(name)
	if err != nil {
		return nil, err
	}
	s.result.Stack = name
	chosen, err := s.take(ctx, name)
	if chosen == nil {
		return nil, err
	}
	if s.result.Generation = chosen.state.Current; err == nil && chosen.state.Current == 0 {
		return nil, finding.Refuse("not-installed", name+" is no longer installed", "Run `sudo install-web-gate` in the stack's folder.")
	}
	return chosen, err
}
